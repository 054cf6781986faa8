package main

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/stream/embedded"
)

// dashboard returns the address that a processor has announced.
func (p *process) dashboard() string {
	return regexp.MustCompile(`the dashboard is at ([^\s"]+)`).FindStringSubmatch(p.stderr.String())[1]
}

func TestEveryWayGivesTheSamePrediction(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data", "TIPSTREAM_REFERENCE="+fixture.Reference(t))
	s.ok("generate", "--rides=300", "--out=.")
	s.ok("train", "trip_data.csv", "trip_fare.csv", "--kind=linear", "--all-payments", "--out=model.json")
	rides := s.ok("convert", "trip_data.csv", "trip_fare.csv")
	rides += `{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-11-03T01:30:00-05:00","trip_type":1,"fare_amount":-3,"tip_amount":0,"cab_type":"green"}` + "\n"
	s.write("rides.jsonl", rides)
	server := s.serve("run", "--model=model.json")
	byID := func(predictions []map[string]any) map[any]map[string]any {
		all := map[any]map[string]any{}
		for _, p := range predictions {
			all[p["id"]], p["replay"] = p, nil // Only "score" takes them for history.
		}
		return all
	}
	fromList := func(text []byte, err error) map[any]map[string]any {
		var list []map[string]any
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &list), "%s", text)
		return byID(list)
	}

	s.ends(0, s.pipe(rides, "publish", "trips"))
	s.ends(0, s.pipe(rides, "publish", "fares"))
	streamed := byID(decodeLines[map[string]any](t, s.ok("subscribe", "--count=301")))
	require.Len(t, streamed, 301)
	assert.Equal(t, streamed, byID(decodeLines[map[string]any](t, s.ok("score", "rides.jsonl", "--model=model.json"))), "score")

	list := "[" + strings.ReplaceAll(strings.TrimSpace(rides), "\n", ",") + "]"
	response, err := http.Post(server.dashboard()+"/v1/predict", "application/json", strings.NewReader(list))
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, streamed, fromList(io.ReadAll(response.Body)), "HTTP")

	addresses, _ := embedded.Running(s.path("data"))
	conn, err := nats.Connect(addresses.NATS)
	require.NoError(t, err)
	defer conn.Close()
	reply, err := conn.Request("taxi.predict", []byte(list), time.Minute)
	require.NoError(t, err)
	assert.Equal(t, streamed, fromList(reply.Data, nil), "NATS")
}

func TestHTTPFlagsAndJSONLogs(t *testing.T) {
	s := newShell(t)
	assert.Contains(t, s.fails(2, "run", "--http=0.0.0.0:0"), "TIPSTREAM_API_KEY")
	assert.NoDirExists(t, s.path("tipstream-data"))

	const key = "0123456789abcdef"
	s.write("key", key+"\n")
	server := s.serve("run", "--api-key-file=key", "--log-format=json")
	response, err := http.Get(server.dashboard() + "/v1/status")
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusUnauthorized, response.StatusCode)
	taken := decodeLines[map[string]any](t, s.fails(1, "run", "--data=other", "--log-format=json", "--http="+strings.TrimPrefix(server.dashboard(), "http://")))
	assert.Equal(t, "ERROR", taken[0]["level"])
	assert.Contains(t, taken[0]["msg"], "choose another with --http")

	log := s.interrupt(0, server).stderr.String()
	assert.NotEmpty(t, decodeLines[map[string]any](t, log))
	assert.NotContains(t, log, key)
	assert.NotContains(t, s.interrupt(0, s.serve("run", "--http=off")).stderr.String(), "dashboard")
}
