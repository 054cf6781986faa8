package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
)

// Every secret in these tests has this in it.
const telltale = "hunter"

// refused checks that a worker fails with one line, which has no secret.
func (s *shell) refused(want string, flags ...string) {
	s.t.Helper()
	complaint := s.fails(1, append([]string{"run", "--kafka-listen=127.0.0.1:0", "--nats-listen=127.0.0.1:0"}, flags...)...)
	assert.Contains(s.t, complaint, want, flags)
	assert.Regexp(s.t, `^(no --reference.*\n)?tipstream: .*\n$`, complaint)
	assert.NotContains(s.t, complaint, telltale)
}

// admitted checks that files go through a worker.
func (s *shell) admitted(flags ...string) {
	s.t.Helper()
	s.write("tlc.csv", tlcRows)
	p := s.ends(0, s.start(append([]string{"run", "tlc.csv", "--out=out.jsonl"}, flags...)...))
	assert.Equal(s.t, 4, totalsOf(s.t, s.read("out.jsonl")).ids, flags)
	assert.NotContains(s.t, p.stdout.String()+p.stderr.String(), telltale)
	assert.NotContains(s.t, p.stderr.String(), "WARN")
}

// startNATS starts a server with more lines of configuration, and returns the flag for it.
func (s *shell) startNATS(settings string) string {
	s.write("nats.conf", fmt.Sprintf("listen: '127.0.0.1:-1'\njetstream {store_dir: %q}\n%s", s.path("nats"), settings))
	options, err := server.ProcessConfigFile(s.path("nats.conf"))
	require.NoError(s.t, err)
	options.NoSigs = true
	nats, err := server.NewServer(options)
	require.NoError(s.t, err)
	nats.Start()
	s.t.Cleanup(func() { nats.Shutdown(); nats.WaitForShutdown() })
	require.True(s.t, nats.ReadyForConnections(time.Minute))
	return "--nats=nats://" + nats.Addr().String()
}

func TestNATSWithTLSAndAToken(t *testing.T) {
	s := newShell(t)
	own, authority := fixture.Certificate(t, "nats")
	client, clientAuthority := fixture.Certificate(t, "worker")
	nats := s.startNATS(fmt.Sprintf("tls {cert_file: %[1]q, key_file: %[1]q, ca_file: %q, verify: true}\nauthorization {token: hunter2}", own, clientAuthority))
	s.write("right", "hunter2\n")
	s.write("wrong", "hunter3")
	s.refused("is not trusted", nats, "--nats-cert", client, "--nats-token-file=right")
	s.refused("--nats-cert", nats, "--nats-ca", authority, "--nats-token-file=right")
	s.refused("refused the credentials", nats, "--nats-ca", authority, "--nats-cert", client, "--nats-token-file=wrong")
	s.refused("refused the credentials", strings.Replace(nats, "//", "//hunter3@", 1), "--nats-ca", authority, "--nats-cert", client)
	assert.NotContains(t, s.fails(2, "status", nats, "--nats-token-file=hunter2"), telltale)
	s.admitted(nats, "--nats-ca", authority, "--nats-cert", client, "--nats-token-file=right")
}

func newKey(t *testing.T, create func() (nkeys.KeyPair, error)) (pair nkeys.KeyPair, public string, seed []byte) {
	pair, err := create()
	require.NoError(t, err)
	public, _ = pair.PublicKey()
	seed, _ = pair.Seed()
	return pair, public, seed
}

func TestNATSWithAnNKeyAndTheDocumentedPermissions(t *testing.T) {
	s := newShell(t)
	_, public, seed := newKey(t, nkeys.CreateUser)
	_, _, other := newKey(t, nkeys.CreateUser)
	s.write("right.nk", string(seed))
	s.write("wrong.nk", string(other))
	nats := s.startNATS(`authorization {users: [{nkey: ` + public + `, permissions: {
		publish: ["taxi.>", "_tipstream.taxi.>", "$KV.TAXI_STATE.>", "$KV.TAXI_REPLAYS.>", "$KV.TAXI_MODELS.>",
			"$O.TAXI_MODELS.>", "$JS.API.>", "$JS.FC.>", "_INBOX.>"]
		subscribe: ["_INBOX.>", "_tipstream.taxi.>", "taxi.predict"]}}]}`)
	s.refused("refused the credentials", nats, "--nats-nkey=wrong.nk")
	s.admitted(nats, "--nats-nkey=right.nk")
	s.serve("run", nats, "--nats-nkey=right.nk")
	assert.Contains(t, s.ok("report", "trips-by-cab-type", nats, "--nats-nkey=right.nk"), `"trips":4`)
}

func TestNATSWithACredentialsFile(t *testing.T) {
	s := newShell(t)
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		require.NoError(t, err)
		return token
	}
	operator, operatorID, _ := newKey(t, nkeys.CreateOperator)
	_, systemID, _ := newKey(t, nkeys.CreateAccount)
	account, accountID, _ := newKey(t, nkeys.CreateAccount)
	stranger, _, _ := newKey(t, nkeys.CreateAccount)
	_, userID, seed := newKey(t, nkeys.CreateUser)
	for name, issuer := range map[string]nkeys.KeyPair{"right.creds": account, "wrong.creds": stranger} {
		credentials, err := jwt.FormatUserConfig(sign(jwt.NewUserClaims(userID), issuer), seed)
		require.NoError(t, err)
		s.write(name, string(credentials))
	}
	fleet := jwt.NewAccountClaims(accountID)
	fleet.Limits.DiskStorage, fleet.Limits.MemoryStorage = jwt.NoLimit, jwt.NoLimit
	nats := s.startNATS(fmt.Sprintf("operator: %q\nsystem_account: %s\nresolver: MEMORY\nresolver_preload: {%[2]s: %q, %s: %q}",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator), accountID, sign(fleet, operator)))
	s.refused("refused the credentials", nats, "--nats-creds=wrong.creds")
	s.admitted(nats, "--nats-creds=right.creds")
}

func TestEmbeddedBrokersRequireTheirLogins(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_KAFKA_USER=fleet", "TIPSTREAM_KAFKA_PASSWORD=hunter2", "TIPSTREAM_NATS_TOKEN=hunter2")
	s.write("wrong", "hunter3")
	s.interrupt(0, s.serve("run", "--data=d", "--kafka-password-file=wrong")) // A password can be changed.
	assert.NoFileExists(t, s.path("d/kafka/sasl.json"))
	s.serve("run", "--data=d")
	assert.NoFileExists(t, s.path("d/kafka/sasl.json"))
	assert.Contains(t, s.fails(1, "status", "--data=d", "--nats-password-file=wrong"), "needs --nats-user")
	assert.Contains(t, s.fails(2, "run", "--out=out.csv", "--max-stream-size=1GB"), "cannot go with")
	assert.NotContains(t, s.ok("status", "--data=d")+s.ok("run", "--help"), telltale)
	assert.Contains(t, s.fails(1, "status", "--data=d", "--nats-token-file=wrong"), "refused the credentials")
	assert.Contains(t, s.fails(1, "status", "--data=d", "--kafka-password-file=wrong"), "refused the")
}
