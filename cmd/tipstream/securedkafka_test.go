//go:build integration

package main

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
)

func freePorts(t *testing.T, count int) (ports []any) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// The users have only the permissions that docs/production.md lists.
func TestSecuredApacheKafka(t *testing.T) {
	s := newShell(t)
	own, authority := fixture.Certificate(t, "kafka")
	client, clientAuthority := fixture.Certificate(t, "fleet")
	ports := freePorts(t, 4)
	const listeners = "PLAINTEXT://127.0.0.1:%[1]d,SASL_SSL://127.0.0.1:%[2]d,SSL://127.0.0.1:%[3]d"
	settings := fmt.Sprintf("listeners="+listeners+",CONTROLLER://127.0.0.1:%[4]d\nadvertised.listeners="+listeners+`
controller.quorum.voters=1@127.0.0.1:%[4]d
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL
ssl.keystore.type=PEM
ssl.keystore.location=%[5]s
ssl.truststore.type=PEM
ssl.truststore.location=%[6]s
listener.name.ssl.ssl.client.auth=required
ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\
  org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="kafka";
listener.name.sasl_ssl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_fleet="hunter2";
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS`, append(ports, own, clientAuthority)...)
	script := func(action string) {
		cmd := exec.Command(filepath.Join(fixture.Root(), "deploy/brokers.sh"), action)
		cmd.Env = append(os.Environ(), "BROKERS=kafka", "BROKERS_DATA="+s.path("brokers"), fmt.Sprint("KAFKA_PORT=", ports[0]), "KAFKA_SETTINGS="+settings)
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	t.Cleanup(func() { script("kill") })
	script("start")

	kafka, err := kgo.NewClient(kgo.SeedBrokers(fmt.Sprint("127.0.0.1:", ports[0])))
	require.NoError(t, err)
	defer kafka.Close()
	admin := kadm.NewClient(kafka)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "fleet", Mechanism: mechanism, Iterations: 4096, Password: "hunter2"}})
		require.NoError(t, err)
		require.NoError(t, altered.Error())
	}
	for _, permission := range []*kadm.ACLBuilder{
		kadm.NewACLs().Topics("taxi").Operations(kadm.OpRead, kadm.OpCreate, kadm.OpWrite, kadm.OpDescribeConfigs),
		kadm.NewACLs().Groups("taxi").Operations(kadm.OpRead),
		kadm.NewACLs().Topics("unseen").Groups("unseen").Operations(kadm.OpRead),
		kadm.NewACLs().Topics("unseen").Operations(kadm.OpCreate),
	} {
		_, err := admin.CreateACLs(t.Context(), permission.ResourcePatternType(kadm.ACLPatternPrefixed).Allow("User:fleet"))
		require.NoError(t, err)
	}

	sasl, mutual, trust := fmt.Sprint("--kafka=127.0.0.1:", ports[1]), fmt.Sprint("--kafka=127.0.0.1:", ports[2]), "--kafka-ca="+authority
	s.write("right", "hunter2")
	s.write("wrong", "hunter3")
	s.refused("is not trusted", sasl, "--kafka-tls", "--kafka-user=fleet", "--kafka-password-file=right")
	s.refused("--kafka-tls", sasl, "--kafka-user=fleet", "--kafka-password-file=right")
	s.refused("--kafka-cert", mutual, trust)
	s.refused("permissions", mutual, trust, "--kafka-cert", client, "--name=forbidden")
	s.refused("allow DescribeConfigs", mutual, trust, "--kafka-cert", client, "--name=unseen")
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		login := []string{sasl, trust, "--kafka-user=fleet", "--kafka-sasl", mechanism, "--name=taxi-" + mechanism}
		s.refused("refused the credentials", append(login, "--kafka-password-file=wrong")...)
		s.admitted(append(login, "--kafka-password-file=right")...)
	}
	s.admitted(mutual, trust, "--kafka-cert", client)

	s.write("expired", unsignedToken(-time.Hour))
	s.refused("refused the credentials", sasl, trust, "--kafka-sasl=oauthbearer", "--kafka-token-file=expired")
	s.write("token", unsignedToken(time.Hour))
	s.admitted(sasl, trust, "--kafka-sasl=oauthbearer", "--kafka-token-file=token",
		"--name=taxi-token", "--data=token-data")
	s.outlivesItsTokens(sasl, trust, "--name=taxi-oauth", "--data=oauth-data")
}

// unsignedToken returns a token that Kafka's own validator for tests takes.
func unsignedToken(life time.Duration) string {
	claims := fmt.Sprintf(`{"sub":"fleet","exp":%d}`, time.Now().Add(life).Unix())
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"none"}`)) + "." + encode([]byte(claims)) + "."
}

// outlivesItsTokens checks a worker on a Kafka that ends each connection when its token expires.
func (s *shell) outlivesItsTokens(flags ...string) {
	var granted atomic.Int64
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		granted.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q}`, unsignedToken(8*time.Second))
	}))
	defer issuer.Close()
	flags = append(flags, "--kafka-oauth-url", issuer.URL,
		"--kafka-oauth-client=fleet", "--kafka-oauth-secret-file=right")
	worker := s.serve(append([]string{"run"}, flags...)...)
	testbed.Eventually(s.t, "a third token", func() bool { return granted.Load() >= 3 })
	s.ends(0, s.pipe(aTrip, append([]string{"publish", "trips"}, flags...)...))
	s.ends(0, s.pipe(aFare, append([]string{"publish", "fares"}, flags...)...))
	testbed.Eventually(s.t, "a prediction", func() bool { return s.status(flags...).Predictions == 1 })
	s.interrupt(0, worker)
}
