package web

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/reference"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// rig is a server. Every answer that a test gets from it is held to the OpenAPI file.
type rig struct {
	*Server
	t      *testing.T
	spec   *openapi3.T
	router routers.Router
	worker *stream.Worker
}

func newRig(t *testing.T, config Config) *rig {
	t.Parallel()
	r := &rig{t: t}
	source, err := files.ReadFile("openapi.yaml")
	require.NoError(t, err)
	r.spec, err = openapi3.NewLoader().LoadFromData(source)
	require.NoError(t, err)
	r.router, err = legacy.NewRouter(r.spec) // which validates it
	require.NoError(t, err)
	config.Address, config.Log = "127.0.0.1:0", slog.New(slog.NewTextHandler(t.Output(), nil))
	r.Server, err = Listen(config)
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

// withWorker returns when the server is ready.
func (r *rig) withWorker() *rig {
	config := stream.Defaults()
	config.Brokers, config.Lake = testbed.Brokers(r.t), r.t.TempDir()
	var err error
	config.Atlas, err = reference.Load(r.t.Context(), fixture.Reference(r.t))
	require.NoError(r.t, err)
	r.worker, err = stream.NewWorker(r.t.Context(), config)
	require.NoError(r.t, err)
	require.NoError(r.t, Reply(r.worker))
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() { defer close(stopped); _ = r.worker.Run(ctx) }() // One test takes its broker away.
	r.t.Cleanup(func() { cancel(); <-stopped; r.worker.Close() })
	r.Show(ctx, r.worker)
	testbed.Eventually(r.t, "readiness", func() bool { status, _ := r.call("GET /readyz", ""); return status == http.StatusOK })
	return r
}

// call takes a request such as "GET /healthz", and headers as names and values.
func (r *rig) call(line, body string, headers ...string) (status int, answer string) {
	r.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.URL()+path, strings.NewReader(body))
	require.NoError(r.t, err)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		} else if headers[i] == "Transfer-Encoding" {
			request.ContentLength = -1
		}
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(r.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(r.t, err)

	route, parameters, err := r.router.FindRoute(request)
	require.NoError(r.t, err, line)
	check := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, PathParams: parameters, Route: route},
		Status:                 response.StatusCode, Header: response.Header, Options: &openapi3filter.Options{IncludeResponseStatus: true},
	}
	require.NoError(r.t, openapi3filter.ValidateResponse(r.t.Context(), check.SetBodyBytes(text)), line)
	return response.StatusCode, string(text)
}

func (r *rig) expect(status int, line, body string, headers ...string) string {
	r.t.Helper()
	got, answer := r.call(line, body, headers...)
	require.Equal(r.t, status, got, "%s: %s", line, answer)
	return answer
}

func (r *rig) get(path string) string { r.t.Helper(); return r.expect(http.StatusOK, "GET "+path, "") }

// publish sends each text as both a trip and a fare.
func (r *rig) publish(rides ...string) {
	publisher, err := broker.NewPublisher(r.t.Context(), r.worker.Kafka.Config)
	require.NoError(r.t, err)
	defer publisher.Close()
	var records []broker.Record
	for _, ride := range rides {
		records = append(records, broker.Record{Side: event.Trips, JSON: []byte(ride)}, broker.Record{Side: event.Fares, JSON: []byte(ride)})
	}
	require.NoError(r.t, publisher.Publish(r.t.Context(), records))
}

// predicted publishes a ride, and returns its id once it has joined.
func (r *rig) predicted(ride string, headers ...string) string {
	key, err := event.ParseKey(event.Trips, []byte(ride))
	require.NoError(r.t, err)
	r.publish(ride)
	testbed.Eventually(r.t, "the ride", func() bool {
		_, answer := r.call("GET /v1/rides/"+key.ID().String(), "", headers...)
		return strings.Contains(answer, `"ride":`)
	})
	return key.ID().String()
}
