package web

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/stream/broker"
)

func parsed[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func namesOf[T any](columns event.Columns[T]) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}

func TestOpenAPIListsEveryRouteAndField(t *testing.T) {
	r := newRig(t, Config{})
	var listed []string
	for path, item := range r.spec.Paths.Map() {
		for method := range item.Operations() {
			listed = append(listed, method+" "+path)
		}
	}
	assert.ElementsMatch(t, slices.Concat(slices.Collect(maps.Keys(data)), slices.Collect(maps.Keys(probes)), []string{"GET /healthz"}), listed)
	schemas := r.spec.Components.Schemas
	assert.ElementsMatch(t, append(namesOf(slices.Concat(event.PredictionColumns, event.OwnPredictionColumns)), "explanation"),
		slices.Collect(maps.Keys(schemas["Prediction"].Value.Properties)))
	assert.ElementsMatch(t, namesOf(event.RideColumns), slices.Collect(maps.Keys(schemas["Ride"].Value.Properties)))
}

func TestAServerWithNoWorkerIsAliveButNotReady(t *testing.T) {
	r := newRig(t, Config{})
	r.get("/healthz")
	r.expect(http.StatusServiceUnavailable, "GET /readyz", "")
	r.expect(http.StatusServiceUnavailable, "GET /v1/status", "")
}

func TestShowsThePipeline(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	assert.JSONEq(t, "[]", r.get("/v1/rides"))
	assert.JSONEq(t, "[]", r.get("/v1/rejects"))

	const medallion = "=1+1 <b>.*"
	r.publish(`{"medallion":"`+medallion+`","hack_license":"L","pickup_datetime":"2013-01-01 10:00:00","pickup_longitude":-73.991,"pickup_latitude":40.749,`+
		`"fare_amount":10,"tip_amount":2,"payment_type":"CRD"}`, "garbage"+strings.Repeat("é", 5000))
	testbed.Eventually(t, "the ride and its latency", func() bool {
		history := r.get("/v1/history")
		return regexp.MustCompile(`"latency_p50_ms":\d`).MatchString(history) && strings.Contains(history, `"predictions":1,"settled":1,"rejects":2`)
	})
	assert.Contains(t, r.get("/v1/status"), `"predictions":1,`)
	assert.Contains(t, r.get("/v1/history?after=99999999999999"), `"samples":[]`)

	rides := parsed[[]event.Prediction](t, r.get("/v1/rides?medallion="+url.QueryEscape(medallion)))
	require.Len(t, rides, 1)
	assert.Equal(t, "Midtown", rides[0].From.Zone.Name)
	assert.JSONEq(t, "[]", r.get("/v1/rides?medallion=*"))
	testbed.Eventually(t, "the rejects", func() bool { return len(parsed[[]event.Reject](t, r.get("/v1/rejects"))) == 2 })
	reject := parsed[[]event.Reject](t, r.get("/v1/rejects"))[0]
	assert.Equal(t, [3]any{event.Malformed, 999, true}, [3]any{reject.Reason, len(reject.Record), reject.Truncated})
	assert.Contains(t, r.get("/v1/zones"), `{"location_id":2,"path":"M1690,-7770 3380,-7770 2535,-9990 1690,-7770 Z","zone":"Park"}`)

	assert.Len(t, parsed[[]any](t, r.get("/v1/reports")), len(report.Catalogue))
	for _, each := range report.Catalogue {
		assert.Len(t, parsed[report.Result](t, r.get("/v1/reports/"+each.Name+"?min=0")).Rows, 1, each.Name)
	}
	assert.Contains(t, r.get("/v1/reports/grid"), `"rows":[[-73.99,40.75,1,10,1,10,2,0.2]]`)
	assert.Contains(t, r.get("/v1/reports/busy-medallions"), `"rows":[]`)
	assert.Equal(t, "medallion,trips\n'"+medallion+",1\n", r.get("/v1/reports/busy-medallions?min=0&format=csv"))
	assert.Contains(t, r.expect(http.StatusNotFound, "GET /v1/reports/nothing", ""), "choose from")
	r.expect(http.StatusBadRequest, "GET /v1/reports/tipped?min=-1", "")
	r.expect(http.StatusBadRequest, "GET /v1/reports/tipped?format=xml", "")

	metrics := regexp.MustCompile(`pipeline="[^"]*",?|,pipeline="[^"]*"`).ReplaceAllString(r.get("/metrics"), "")
	for _, line := range []string{
		`tipstream_predictions_total{} 1`, `tipstream_records_total{outcome="malformed",topic="fares"} 1`, `tipstream_latency_seconds_count{} 1`,
		`tipstream_judged_rides_total{model="builtin"} 1`, `tipstream_shard_owned{shard="0"} 1`, `tipstream_lag_records{} 0`,
		`tipstream_records_total{outcome="revising",topic="trips"} 0`,
	} {
		assert.Contains(t, metrics, line+"\n")
	}
	assert.NotContains(t, metrics, "1+1")
	for _, file := range []string{"deploy/alerts.yaml", "docs/monitoring.md"} {
		text, err := os.ReadFile(filepath.Join(fixture.Root(), file))
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(`tipstream_\w+`).FindAllString(string(text), -1) {
			assert.Contains(t, metrics, "\n"+name, file)
		}
	}
}

func TestARevisedRideIsListedOnceAsItLastStands(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	r.publish(`{"medallion":"7A21","hack_license":"L","pickup_datetime":"2013-01-01 10:00:00","fare_amount":10}`)
	var rides []event.Prediction
	testbed.Eventually(t, "the ride", func() bool {
		rides = parsed[[]event.Prediction](t, r.get("/v1/rides"))
		return len(rides) == 1
	})
	ride := rides[0]
	for revision := range int64(2) {
		ride.Revision, ride.Fare.Amount = event.IntOf(revision+1), event.Cents(1100+revision)
		message := &nats.Msg{Subject: r.worker.NATS.RideSubject(broker.Revised, "7A21")}
		message.Data = event.PredictionColumns.AppendJSON(nil, &ride)
		origin := broker.Origin{Receipt: event.RideReceipt(event.Revised, &ride)}
		origin.SetIn(message)
		_, err := r.worker.NATS.JetStream.PublishMsg(t.Context(), message)
		require.NoError(t, err)
	}
	assert.Equal(t, []event.Prediction{ride}, parsed[[]event.Prediction](t, r.get("/v1/rides?medallion=7A21")))
}

func TestLosingABrokerEndsReadiness(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	r.worker.NATS.Close()
	assert.Contains(t, r.expect(http.StatusServiceUnavailable, "GET /v1/status", ""), "NATS")
	testbed.Eventually(t, "unreadiness", func() bool { status, _ := r.call("GET /readyz", ""); return status == http.StatusServiceUnavailable })
	testbed.Eventually(t, "the metric", func() bool { return regexp.MustCompile(`tipstream_brokers_up\S+ 0\n`).MatchString(r.get("/metrics")) })
	r.get("/healthz")
	r.expect(http.StatusOK, "POST /v1/predict", `{"fare_amount":10}`)
}

func TestARideIsLookedUpByItsID(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	const ride = `{"medallion":"M","hack_license":"L","pickup_datetime":"2013-01-01 15:11:48","fare_amount":6.5}`
	assert.Contains(t, r.get("/v1/rides/"+r.predicted(ride)), `"stage":"open"`)

	tipAlone := strings.NewReplacer(`"M"`, `"N"`, "fare_amount", "tip_amount").Replace(ride)
	r.publish(tipAlone)
	key, err := event.ParseKey(event.Trips, []byte(tipAlone))
	require.NoError(t, err)
	testbed.Eventually(t, "both halves", func() bool {
		_, answer := r.call("GET /v1/rides/"+key.ID().String(), "")
		return strings.Count(answer, `"half":`) == 2
	})
	r.expect(http.StatusNotFound, "GET /v1/rides/"+strings.Repeat("0", 32), "")
	r.expect(http.StatusBadRequest, "GET /v1/rides/M", "")
}
