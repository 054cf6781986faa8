package web

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
)

const predict = "POST /v1/predict"

func listOf(n int) string {
	return "[" + strings.Repeat(`{"fare_amount":10},`, n-1) + `{"fare_amount":99}]`
}

func TestPredicts(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	one := parsed[map[string]any](t, r.expect(http.StatusOK, predict, `{"fare_amount": "99"}`))
	assert.Nil(t, one["id"])
	assert.EqualValues(t, 0, one["revision"])
	assert.InDelta(t, 17, one["predicted_tip"], 10)
	list := parsed[[]map[string]any](t, r.expect(http.StatusOK, predict, " \n"+listOf(3)))
	require.Len(t, list, 3)
	assert.Equal(t, one, list[2])
	assert.Less(t, list[0]["predicted_tip"], one["predicted_tip"])
	assert.JSONEq(t, "[]", r.expect(http.StatusOK, predict, "[]"))
	assert.Contains(t, r.get("/v1/status"), `"predictions":0,`)
}

func TestRefusesBadRequestsAlikeOverHTTPAndNATS(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	conn := r.worker.NATS.JetStream.Conn()
	for body, want := range map[string]string{
		``:                         "empty record",
		`{"trip_distance":1}`:      "fare_amount is missing",
		`{"tip_amount":1}`:         "fare_amount is missing",
		`{"fare_amount":"ten"}`:    "fare_amount: ",
		`{"fare_amount":1}{}`:      "more follows",
		`[{"fare_amount":1},null]`: "ride 2 of 2: not a JSON object",
		`[{"fare_amount":1}`:       "not a JSON list",
		`[{"fare_amount":1},{"fare_amount":1,"pickup_datetime":"noon"}]`: "ride 2 of 2: pickup_datetime: ",
	} {
		answer := r.expect(http.StatusBadRequest, predict, body)
		assert.Contains(t, answer, want)
		reply, err := conn.Request(r.worker.NATS.PredictSubject(), []byte(body), time.Minute)
		require.NoError(t, err)
		assert.JSONEq(t, answer, string(reply.Data))
		assert.Equal(t, "400", reply.Header.Get(micro.ErrorCodeHeader))
	}

	full := `{"fare_amount":10}` + strings.Repeat(" ", MaxBodyBytes-len(`{"fare_amount":10}`))
	r.expect(http.StatusOK, predict, full)
	r.expect(http.StatusRequestEntityTooLarge, predict, full+" ")
	r.expect(http.StatusRequestEntityTooLarge, predict, full+" ", "Transfer-Encoding", "chunked")
	reply, err := conn.Request(r.worker.NATS.PredictSubject(), []byte(listOf(1000)), time.Minute)
	require.NoError(t, err)
	assert.Equal(t, "413", reply.Header.Get(micro.ErrorCodeHeader))
}

func TestASlowClientTimesOut(t *testing.T) {
	r := newRig(t, Config{Patience: time.Second}).withWorker()
	conn, err := net.Dial("tcp", r.address.String())
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "POST /v1/predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n{")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	require.NoError(t, err)
	defer response.Body.Close()
	assert.Equal(t, http.StatusRequestTimeout, response.StatusCode)
}

func TestAReplyCannotBeAimedAtThePipeline(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	output := r.worker.NATS
	conn, ride := output.JetStream.Conn(), []byte(`{"fare_amount":10}`)
	targets := []string{output.RideSubject(broker.Predictions, "cab"), "$KV." + output.Stream() + "_STATE.forged", "_tipstream." + output.Name + ".forged"}
	heard := make(chan *nats.Msg, len(targets))
	for _, target := range targets {
		_, err := conn.ChanSubscribe(target, heard)
		require.NoError(t, err)
		require.NoError(t, conn.PublishRequest(output.PredictSubject(), target, ride))
	}
	_, err := conn.Request(output.PredictSubject(), ride, time.Minute) // It is answered after them.
	require.NoError(t, err)
	assert.Empty(t, heard)
}

func TestExplains(t *testing.T) {
	r := newRig(t, Config{}).withWorker()
	const rides = `[{"fare_amount":70,"rate_code":2,"vendor_id":1,"trip_distance":17},{"fare_amount":9,"payment_type":"CSH"}]`
	explained := parsed[[]struct{ Explanation []model.Reason }](t, r.expect(http.StatusOK, predict+"?explain=true", rides))
	assert.Greater(t, len(explained[0].Explanation), 1)
	assert.Equal(t, "payment_type", explained[1].Explanation[0].Feature)
	assert.NotContains(t, r.expect(http.StatusOK, predict+"?explain=false", rides), "explanation")
	assert.Contains(t, r.expect(http.StatusBadRequest, predict+"?explain=why", rides), "explain must be true or false")
}
