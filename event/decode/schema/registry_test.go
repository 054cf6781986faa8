package schema

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
)

// fakeRegistry answers with no network, so that tests can run on a simulated clock.
type fakeRegistry struct {
	mu       sync.Mutex
	answers  map[string]answer // by path
	fault    http.HandlerFunc
	requests int
}

var cabAvro = recordOf("fleet.Cab", "id", `"string"`)

func newFakeRegistry(t testing.TB) (*fakeRegistry, *Reader) {
	fake := &fakeRegistry{answers: map[string]answer{"/schemas/ids/1": {Schema: cabAvro}}}
	registry, err := NewRegistry(Access{URL: "http://fleet:hunter2@127.0.0.1/"})
	require.NoError(t, err)
	registry.client.http.Transport = fake
	return fake, &Reader{Registry: registry}
}

func (f *fakeRegistry) set(path string, schema answer) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answers[path] = schema
}

func (f *fakeRegistry) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	f.ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}

func (f *fakeRegistry) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	f.requests++
	schema, known := f.answers[r.URL.RequestURI()]
	fault := f.fault
	f.mu.Unlock()
	switch {
	case fault != nil:
		fault(w, r)
	case known:
		_ = json.NewEncoder(w).Encode(schema)
	case strings.HasPrefix(r.URL.Path, "/schemas/ids/"):
		reply(404, `{"error_code":40403,"message":"Schema not found"}`)(w, r)
	default:
		reply(404, `{"error_code":40401,"message":"Subject not found"}`)(w, r)
	}
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func aCab(id uint32) []byte { return prefixed(id, avro("7A21")) }

func TestSchemasOfEachTypeWithReferences(t *testing.T) {
	fake, reader := newFakeRegistry(t)
	fake.set("/subjects/cab/versions/3?deleted=true",
		answer{Schema: cabAvro, References: []reference{{"fleet.Cab", "cab", 3}}})
	fake.set("/schemas/ids/2", answer{
		Schema: recordOf("fleet.Ride", "cab", `"Cab"`), References: []reference{{"fleet.Cab", "cab", 3}},
	})
	fake.set("/subjects/fleet%2Fcab.proto/versions/1?deleted=true",
		answer{Schema: `message Cab { optional string id = 1; }`})
	fake.set("/schemas/ids/3", answer{
		SchemaType: "PROTOBUF", Schema: `import "fleet/cab.proto"; message Ride { optional Cab cab = 1; }`,
		References: []reference{{"fleet/cab.proto", "fleet/cab.proto", 1}},
	})
	fake.set("/schemas/ids/4", answer{SchemaType: "JSON", Schema: `{}`, References: []reference{{"cab", "gone", 1}}})
	bodies := map[uint32]string{2: "\x087A21", 3: "\x00\x0a\x06\x0a\x047A21", 4: `{"cab":{"id":"7A21"}}`}
	for range 3 {
		for id, body := range bodies {
			assert.Equal(t, map[string]string{"cab.id": "7A21"}, fieldsOf(t, reader, prefixed(id, []byte(body))))
		}
	}
	assert.Equal(t, 5, fake.requests)
}

func TestWhatMakesARecordMalformed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, reader := newFakeRegistry(t)
		fake.set("/schemas/ids/2", answer{Schema: `"string"`})
		fake.set("/schemas/ids/3", answer{SchemaType: "XSD", Schema: "<a/>"})
		for want, value := range map[string][]byte{
			"at http://127.0.0.1 has no schema 9": aCab(9),
			"4294967295 is no schema's id":        aCab(1<<32 - 1),
			"schema 2 cannot be read":             aCab(2),
			`its type "XSD"`:                      aCab(3),
			"with schema 1: not Avro":             prefixed(1, avro(9)),
			"no Schema Registry's prefix":         avro("7A21"),
		} {
			err := errorOf(t, reader, value)
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, decode.ErrUnavailable)
		}
	})
}

func TestARegistryInTroubleIsWaitedFor(t *testing.T) {
	for want, fault := range map[string]http.HandlerFunc{
		"500 Internal Server Error, error 50001": reply(500, `{"error_code":50001}`),
		"503 Service Unavailable":                reply(503, `{"error_code":40403}`),
		"429 Too Many Requests":                  reply(429, ``),
		"401 Unauthorized: check the":            reply(401, `{"error_code":401,"message":"hunter2 is wrong"}`),
		"403 Forbidden, error 40301":             reply(403, `{"error_code":40301}`),
		"404 Not Found: check the path":          reply(404, `<html>`),
		"check the path":                         reply(404, `{"error_code":404}`),
		"is no schema":                           reply(200, `<html>Log in</html>`),
		"what it sent":                           reply(200, `{}`),
		`version 1 of the subject "gone"`: func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, "/subjects/") {
				reply(404, `{"error_code":40403}`)(w, r)
				return
			}
			reply(200, `{"schema":"{}","references":[{"subject":"gone","version":1}]}`)(w, r)
		},
		"deadline exceeded": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		synctest.Test(t, func(t *testing.T) {
			fake, reader := newFakeRegistry(t)
			fake.set("/schemas/ids/2", answer{Schema: cabAvro})
			fieldsOf(t, reader, aCab(1))
			fake.fault = fault
			err := errorOf(t, reader, aCab(2))
			assert.ErrorIs(t, err, decode.ErrUnavailable)
			assert.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "hunter")
			fieldsOf(t, reader, aCab(1))

			fake.fault = nil
			time.Sleep(retryAfter)
			assert.Equal(t, "7A21", fieldsOf(t, reader, aCab(2))["id"])
		})
	}
}

func TestASlowRegistryHoldsUpOnlyThoseWhoNeedIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, reader := newFakeRegistry(t)
		fieldsOf(t, reader, aCab(1))
		answered := make(chan struct{})
		fake.fault = func(w http.ResponseWriter, r *http.Request) {
			<-answered
			reply(200, fmt.Sprintf(`{"schema":%q}`, cabAvro))(w, r)
		}
		ctx, giveUp := context.WithCancel(t.Context())
		first, second := make(chan error), make(chan error)
		go func() { first <- reader.Read(ctx, aCab(2), &decode.Record{}) }()
		synctest.Wait()
		go func() { second <- reader.Read(t.Context(), aCab(2), &decode.Record{}) }()
		synctest.Wait()
		fieldsOf(t, reader, aCab(1))
		giveUp()
		assert.ErrorIs(t, <-first, decode.ErrUnavailable)
		close(answered)
		assert.NoError(t, <-second)
		assert.Equal(t, 2, fake.requests)
	})
}

func TestGarbageIDsNeitherFloodNorStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, reader := newFakeRegistry(t)
		began := time.Now() // of the simulated clock
		for i := range uint32(1000) {
			require.NotErrorIs(t, errorOf(t, reader, aCab(1<<20+i)), decode.ErrUnavailable)
			fieldsOf(t, reader, aCab(1))
		}
		assert.LessOrEqual(t, time.Since(began), 16*time.Second)
		assert.LessOrEqual(t, float64(fake.requests), requestsPerSecond*(1+time.Since(began).Seconds()))

		// A replica that lags is still waited for.
		time.AfterFunc(2*time.Second, func() { fake.set("/schemas/ids/2", answer{Schema: cabAvro}) })
		assert.Equal(t, "7A21", fieldsOf(t, reader, aCab(2))["id"])
	})
}

func TestAMissingSchemaIsSeldomAskedForAndFoundWhenItComes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fake, reader := newFakeRegistry(t)
		for range 6000 {
			require.ErrorContains(t, errorOf(t, reader, aCab(2)), "has no schema 2")
			time.Sleep(100 * time.Millisecond)
		}
		assert.Less(t, fake.requests, 30)
		fake.set("/schemas/ids/2", answer{Schema: cabAvro})
		time.Sleep(mostRecheck)
		assert.Equal(t, "7A21", fieldsOf(t, reader, aCab(2))["id"])
	})
}

func TestWithARegistryAFileIsForBareRecords(t *testing.T) {
	fake, reader := newFakeRegistry(t)
	reader.File = readerOf(t, decode.Avro, recordOf("R", "old", `"string"`)).File
	assert.Contains(t, fieldsOf(t, reader, aCab(1)), "id")
	assert.Contains(t, fieldsOf(t, reader, avro("7A21")), "old")
	fake.fault = reply(503, "")
	assert.ErrorIs(t, errorOf(t, reader, aCab(2)), decode.ErrUnavailable)
}

func TestLoginsAndTLS(t *testing.T) {
	fake, _ := newFakeRegistry(t)
	shown := make(chan string, 1)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		shown <- r.Header.Get("Authorization")
		fake.ServeHTTP(w, r)
	})
	server := httptest.NewUnstartedServer(http.StripPrefix("/api", handler))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(server.Certificate())
	open := func(access Access) *Reader {
		registry, err := NewRegistry(access)
		require.NoError(t, err)
		return &Reader{Registry: registry}
	}
	address := server.URL + "/api"
	withLogin := strings.Replace(address, "//", "//fleet:hunter2@", 1)
	for _, c := range []struct {
		access Access
		want   string
	}{
		{Access{URL: address, TLS: trust, User: "fleet", Password: "hunter2"}, "Basic ZmxlZXQ6aHVudGVyMg=="},
		{Access{URL: withLogin, TLS: trust}, "Basic ZmxlZXQ6aHVudGVyMg=="},
		{Access{URL: address, TLS: trust, Token: func() (string, error) { return "hunter2", nil }}, "Bearer hunter2"},
	} {
		fieldsOf(t, open(c.access), aCab(1))
		assert.Equal(t, c.want, <-shown)
	}

	unavailable := func(want string, access Access) {
		err := errorOf(t, open(access), aCab(1))
		assert.ErrorIs(t, err, decode.ErrUnavailable)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter")
	}
	unavailable("--schema-registry-ca", Access{URL: withLogin})
	unavailable("no token", Access{URL: address, Token: func() (string, error) { return "", errors.New("no token") }})
	unavailable("header", Access{URL: address, Token: func() (string, error) { return "hunter\n2", nil }})
	server.Close()
	unavailable("refused", Access{URL: withLogin, TLS: trust})
}

func TestMistakenURLsAreNotShown(t *testing.T) {
	for _, address := range []string{
		"fleet:hunter2@registry:8081", "http://fleet:hunter%2@registry", "http://fleet:12/hunter@registry",
		"http://fleet:12#hunter@registry", "http://registry?key=hunter2", "http://one,two", "ftp://hunter",
	} {
		_, err := NewRegistry(Access{URL: address})
		assert.EqualError(t, err, "it must be one URL such as https://registry.example.com:8081", address)
	}
}
