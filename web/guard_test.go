package web

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLoopbackRefusesForeignHostsAndOrigins(t *testing.T) {
	r := newRig(t, Config{})
	for _, host := range []string{"localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:8080"} {
		r.expect(http.StatusOK, "GET /healthz", "", "Host", host, "Origin", "http://"+host)
	}
	for _, host := range []string{"example.test", "localhost.example.test", "127.0.0.1.example.test:8080", "192.0.2.1"} {
		r.expect(http.StatusForbidden, "GET /v1/status", "", "Host", host)
	}
	for _, origin := range []string{"http://example.test", "null", "http://127.0.0.1:1"} {
		r.expect(http.StatusForbidden, predict, `{"fare_amount":1}`, "Origin", origin)
	}
	r.expect(http.StatusForbidden, "GET /v1/status", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "image")
	r.expect(http.StatusOK, "GET /healthz", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document")
}

func TestBeyondLoopbackNeedsAKey(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		_, err := Listen(Config{Address: address})
		require.ErrorContains(t, err, "TIPSTREAM_API_KEY")
	}
	_, err := Listen(Config{Address: "127.0.0.1:0", Key: "short"})
	require.ErrorContains(t, err, "at least 16")

	answer := httptest.NewRecorder()
	guard(new(Server).routes(""), false).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://example.test/healthz", nil))
	assert.Equal(t, http.StatusOK, answer.Code, "there any name will do")
}

func TestAKeyGuardsAllData(t *testing.T) {
	const key = "0123456789abcdef"
	r := newRig(t, Config{Key: key}).withWorker()
	const ride = `{"medallion":"M","hack_license":"L","pickup_datetime":"2013-01-01 15:11:48","fare_amount":6.5}`
	id := r.predicted(ride, "Authorization", "Bearer "+key)
	for pattern := range data {
		line := strings.NewReplacer("{name}", "tipped", "{id}", id).Replace(pattern)
		r.expect(http.StatusUnauthorized, line, "")
		r.expect(http.StatusUnauthorized, line, "", "Authorization", "Bearer "+key[:15])
		r.expect(http.StatusOK, line, `{"fare_amount":1}`, "Authorization", "Bearer "+key)
	}
	r.get("/healthz")
}

func TestServesThePageAndNoProfiler(t *testing.T) {
	handler := guard(new(Server).routes("a key that the page itself lacks"), true)
	for path, want := range map[string]int{"/": 200, "/static/dashboard.js": 200, "/openapi.yaml": 200, "/debug/pprof/": 404, "/debug/vars": 404, "/static/": 404} {
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "http://localhost"+path, nil))
		assert.Equal(t, want, answer.Code, path)
		assert.Contains(t, answer.Header().Get("Content-Security-Policy"), "default-src 'self'")
	}
}

func TestAWrongPathOrMethodIsAnErrorLikeAnyOther(t *testing.T) {
	for line, allowed := range map[string]string{"GET /v1/nothing": "", "POST /nothing": "", "GET /v1/predict": "POST", "DELETE /v1/reports/zones": "GET", "POST /": "GET"} {
		method, path, _ := strings.Cut(line, " ")
		answer, want := httptest.NewRecorder(), http.StatusMethodNotAllowed
		if allowed == "" {
			want = http.StatusNotFound
		}
		new(Server).routes("").ServeHTTP(answer, httptest.NewRequest(method, path, nil))
		assert.Equal(t, want, answer.Code, line)
		assert.Equal(t, allowed, answer.Header().Get("Allow"), line)
		assert.Regexp(t, `^{"error":"th.*"}\n$`, answer.Body.String(), line)
	}
}
