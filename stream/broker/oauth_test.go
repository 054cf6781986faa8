package broker_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

// oauthKafka takes any token that has no "bad" in it.
type oauthKafka struct {
	t       *testing.T
	cluster *kfake.Cluster

	mu     sync.Mutex
	logins []string
}

func newOAuthKafka(t *testing.T) *oauthKafka {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "taxi.trips", "taxi.fares"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	k := &oauthKafka{t: t, cluster: cluster}
	cluster.ControlKey(kmsg.SASLHandshake.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		assert.Equal(t, "OAUTHBEARER", request.(*kmsg.SASLHandshakeRequest).Mechanism)
		return request.ResponseKind(), nil, true
	})
	cluster.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		login := string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes)
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		if strings.Contains(login, "bad") {
			response.SASLAuthBytes = []byte(`{"status":"invalid_token"}`)
		}
		k.mu.Lock()
		defer k.mu.Unlock()
		k.logins = append(k.logins, login)
		return response, nil, true
	})
	return k
}

func (k *oauthKafka) dial(security broker.KafkaSecurity) (*broker.Kafka, error) {
	config := broker.Config{Kafka: k.cluster.ListenAddrs(), KafkaSecurity: security}
	kafka, err := broker.DialKafka(k.t.Context(), config)
	if err == nil {
		k.t.Cleanup(kafka.Close)
	}
	return kafka, err
}

func (k *oauthKafka) seen() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.logins)
}

// workUntilShown makes requests of both client libraries, none of which may fail.
func (k *oauthKafka) workUntilShown(kafka *broker.Kafka, token string) {
	testbed.Eventually(k.t, token, func() bool {
		_, err := kafka.Ends(k.t.Context())
		require.NoError(k.t, err)
		_, err = kafka.Fetch(k.t.Context(), event.Position{}, 1000, 0)
		require.NoError(k.t, err)
		return strings.Contains(strings.Join(k.seen(), ""), token)
	})
}

func TestATokenFileIsReadAgainBeforeItsTokenExpires(t *testing.T) {
	k := newOAuthKafka(t)
	claims := fmt.Appendf(nil, `{"exp":%d}`, time.Now().Unix()+6)
	first := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".hunter1"
	file := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(file, []byte(first+"\n"), 0o600))
	oauth := broker.OAuth{TokenFile: file, Extensions: []string{"logicalCluster=lkc-1"}}
	kafka, err := k.dial(broker.KafkaSecurity{OAuth: oauth})
	require.NoError(t, err)
	k.workUntilShown(kafka, first)
	assert.Equal(t, "n,,\x01auth=Bearer "+first+"\x01logicalCluster=lkc-1\x01\x01", k.seen()[0])

	require.NoError(t, os.WriteFile(file+".new", []byte("hunter2"), 0o600))
	require.NoError(t, os.Rename(file+".new", file))
	k.workUntilShown(kafka, "hunter2")
}

// tokenServer answers the client fleet with what grant returns for the nth request.
func tokenServer(t *testing.T, grant func(n int64) string) (broker.OAuth, *atomic.Int64) {
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		assert.Equal(t, "client_credentials", r.FormValue("grant_type"))
		assert.Equal(t, "kafka read", r.FormValue("scope"))
		if client, secret, _ := r.BasicAuth(); client != "fleet" || secret != "hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client","error_description":"hunter3 is wrong"}`)
			return
		}
		fmt.Fprint(w, grant(requests.Add(1)))
	}))
	t.Cleanup(server.Close)
	return broker.OAuth{URL: server.URL, Client: "fleet", ClientSecret: "hunter2", Scope: "kafka read"}, &requests
}

func TestATokenIsSharedAndRenewed(t *testing.T) {
	k := newOAuthKafka(t)
	oauth, requests := tokenServer(t, func(n int64) string {
		return fmt.Sprintf(`{"access_token":"token%d","expires_in":%d}`, n, []int{5, 3600}[min(n-1, 1)])
	})
	kafka, err := k.dial(broker.KafkaSecurity{SASL: broker.OAuthBearer, OAuth: oauth})
	require.NoError(t, err)
	k.workUntilShown(kafka, "token2")
	assert.EqualValues(t, 2, requests.Load())
	assert.Greater(t, len(k.seen()), 2)
}

func TestRefusedLoginsShowNoSecret(t *testing.T) {
	k := newOAuthKafka(t)
	oauth, _ := tokenServer(t, func(int64) string { return "" })
	wrongSecret, noClient, loginInURL := oauth, oauth, oauth
	wrongSecret.ClientSecret, noClient.Client = "hunter3", ""
	loginInURL.URL = strings.Replace(oauth.URL, "//", "//fleet:hunter2@", 1)
	for want, security := range map[string]broker.KafkaSecurity{
		"refused the credentials":     {OAuth: broker.OAuth{Token: "bad-hunter"}},
		"not a single word":           {OAuth: broker.OAuth{Token: "hunter\x01two"}},
		"--kafka-token-file: no such": {OAuth: broker.OAuth{TokenFile: "hunter2"}},
		"answered 401 invalid_client": {OAuth: wrongSecret},
		"--kafka-oauth-client":        {OAuth: noClient},
		"with no login in it":         {OAuth: loginInURL},
		"either --kafka-token-file":   {SASL: broker.OAuthBearer},
		"not both":                    {User: "fleet", Password: "hunter2", OAuth: oauth},
		"--kafka-oauth-extension":     {OAuth: broker.OAuth{Token: "hunter2", Extensions: []string{"auth=hunter"}}},
	} {
		_, err := k.dial(security)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter")
	}
}
