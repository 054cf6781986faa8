package broker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fakeIssuer grants tokens of an hour with no network, so that the clock can be simulated.
type fakeIssuer struct {
	requests int
	down     bool
}

func (f *fakeIssuer) RoundTrip(*http.Request) (*http.Response, error) {
	f.requests++
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	if f.down {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else {
		fmt.Fprintf(w, `{"access_token":"token%d","expires_in":3600}`, f.requests)
	}
	return w.Result(), nil
}

func TestTheLifeOfAToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoint, err := newTokenEndpoint(OAuth{URL: "http://127.0.0.1", Client: "fleet", ClientSecret: "hunter2"})
		require.NoError(t, err)
		issuer := &fakeIssuer{}
		endpoint.http.Transport = issuer
		after := func(wait time.Duration) string {
			time.Sleep(wait)
			granted, err := endpoint.token(t.Context())
			if err != nil {
				return err.Error()
			}
			return string(granted.text)
		}
		assert.Equal(t, "token1", after(0))
		assert.Equal(t, "token1", after(29*time.Minute))
		assert.Equal(t, "token2", after(2*time.Minute))

		endpoint.refused()
		assert.Equal(t, "token2", after(0), "the issuer is asked once a second")
		assert.Equal(t, "token3", after(time.Second))

		issuer.down = true
		assert.Equal(t, "token3", after(59*time.Minute))
		assert.Contains(t, after(2*time.Minute), "127.0.0.1 answered 503")
		issuer.down = false
		assert.Equal(t, "token6", after(time.Second))
	})
}
