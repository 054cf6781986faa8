package rejects

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

func TestACauseHasNothingOfItsRecord(t *testing.T) {
	for detail, want := range map[string]string{
		`not a JSON object: "a \"b\" \\"…`:              "not a JSON object: …",
		`medallion: 300 bytes is over the limit of 256`: "medallion: … bytes is over the limit of 256",
	} {
		assert.Equal(t, want, causeOf(event.Malformed, detail))
	}
	for detail, want := range map[string]string{
		"ride " + event.ID{0xab}.String() + " already has its fare": "ride … already has its fare",
		"tip_amount -2.50, dropoff_datetime 2013-01-01 15:11:48":    "tip_amount …, dropoff_datetime …",
		"no fare came within the window of 24h0m0s; use murmur2":    "no fare came within the window of 24h0m0s; use murmur2",
	} {
		assert.Equal(t, want, causeOf(event.Unmatched, detail))
	}
}

func TestASummaryIsBounded(t *testing.T) {
	const total = 10 * mostCauses
	summary, err := Summarize(func(yield func(Entry, error) bool) {
		for i := range total {
			yield(Entry{Reject: event.Reject{Reason: event.Malformed, Detail: fmt.Sprint("cause", i)}}, nil)
		}
	}, 1)
	require.NoError(t, err)
	assert.Len(t, summary.Causes, mostCauses+1)
	assert.Equal(t, Cause{Reason: event.Malformed, Cause: otherCauses, Count: total - mostCauses}, *summary.Causes[0])
	assert.Len(t, summary.Latest, 1)
}

func publish(t *testing.T, output *broker.NATS, subject string, receipt event.Receipt, data []byte) {
	message := &nats.Msg{Subject: subject, Data: data}
	origin := broker.Origin{Receipt: receipt}
	origin.SetIn(message)
	_, err := output.JetStream.PublishMsg(t.Context(), message)
	require.NoError(t, err)
}

func TestReadingLeavesOutNewRejectsAndStrangersMessages(t *testing.T) {
	output := testbed.Output(t)
	subject := output.Subject(broker.Rejects)
	reject := func() { publish(t, output, subject, event.Receipt{Kind: event.Rejected}, []byte("{}")) }
	reject()
	reject()
	_, err := output.JetStream.Publish(t.Context(), subject, []byte("{}"))
	require.NoError(t, err)
	_, err = output.JetStream.Publish(t.Context(), output.Subject(broker.Hourly), nil)
	require.NoError(t, err)
	read := 0
	for _, err := range FromStream(t.Context(), output, Filter{}) {
		require.NoError(t, err)
		read++
		reject()
	}
	assert.Equal(t, 2, read)
}

func TestHistoriesAreFoundForFewCabsAndForMany(t *testing.T) {
	output := testbed.Output(t)
	keys := []event.Key{{Medallion: "a.b"}, {Medallion: event.MadeUpPrefix + "1"}}
	for i, medallion := range []string{"a.b", ""} {
		ride := event.Prediction{ID: keys[i].ID()}
		for feed, kind := range map[broker.Feed]event.OutputKind{
			broker.Predictions: event.Predicted, broker.Revised: event.Revised,
		} {
			data := event.PredictionColumns.AppendJSON(nil, &ride)
			publish(t, output, output.RideSubject(feed, medallion), event.RideReceipt(kind, &ride), data)
		}
	}
	for _, others := range []int{1, fewCabs} {
		for i := range others {
			keys = append(keys, event.Key{Medallion: fmt.Sprint(i)})
		}
		histories, err := readHistories(t.Context(), output, keys, 3)
		require.NoError(t, err)
		for i, want := range []int{2, 1, 0} {
			assert.Len(t, histories[keys[i].ID()], want, keys[i].Medallion)
		}
	}
}

func TestARecordMustNotUndoALaterChange(t *testing.T) {
	inFull := strings.NewReplacer("fare", `"fare_amount"`, "tip", `"tip_amount"`, "total", `"total_amount"`)
	rideOf := func(fields string) (ride event.Ride) {
		fields = inFull.Replace(fields)
		require.NoError(t, event.RideColumns.ParseJSON([]byte("{"+fields+"}"), &ride))
		return ride
	}
	rejected := time.Unix(1000, 0)
	for name, c := range map[string]struct {
		before, record, after string
		want                  Why
	}{
		"a ride that never joined":        {"", "fare:10", "", ""},
		"a ride that joined with it":      {"", "fare:10", "fare:10,tip:2", Known},
		"a ride that joined with another": {"", "fare:10", "fare:12", Superseded},
		"a correction":                    {"fare:10", "fare:12", "", ""},
		"a correction, and then a tip":    {"fare:10", "fare:12", "fare:10,tip:2", ""},
		"a correction, and then another":  {"fare:10", "fare:12", "fare:15", Superseded},
		"a correction that has been made": {"fare:10", "fare:12", "fare:12", Known},
		"a tip, which raises the total":   {"", "tip:2,total:12", "fare:10,total:10", ""},
		"a tip of nothing":                {"fare:10", "tip:0", "", ""},
		"a tip, and then an adjusted tip": {"fare:10", "tip:2", "fare:10,tip:3", Superseded},
		"a repeat of what the ride has":   {"fare:10", "fare:10", "", Known},
	} {
		var h history
		for i, fields := range []string{c.before, c.after} {
			if ride := rideOf(fields); fields != "" {
				published := rejected.Add(time.Duration(2*i-1) * time.Second)
				h = append(h, version{published: published, packed: packRide(&ride)})
			}
		}
		why, _ := h.objection(new(rideOf(c.record)), rejected)
		assert.Equal(t, c.want, why, name)
	}
}

func TestARideThatMayBeForgottenIsNotSentAgain(t *testing.T) {
	retry := Retry{Remember: 24 * time.Hour}
	packed := packRide(&event.Ride{})
	ago := func(hours time.Duration, settled bool) version {
		return version{published: time.Now().Add(-hours * time.Hour), packed: packed, settled: settled, numbered: true}
	}
	unnumbered := ago(1, true)
	unnumbered.numbered = false
	for name, c := range map[string]struct {
		reason event.Reason
		ride   history
		want   Why
	}{
		"it never joined":             {event.Unmatched, nil, ""},
		"the stream has dropped it":   {event.Duplicate, nil, Forgotten},
		"it is still open":            {event.Duplicate, history{ago(30, false)}, ""},
		"it settled lately":           {event.Duplicate, history{ago(30, false), ago(20, true)}, ""},
		"only its revision is recent": {event.Malformed, history{ago(30, true), ago(20, true)}, Forgotten},
		"an older release settled it": {event.Duplicate, history{unnumbered}, Forgotten},
	} {
		fare := candidate{
			entry:   Entry{Time: time.Now(), Reject: event.Reject{Reason: c.reason}, Side: event.Fares},
			offered: packRide(&event.Ride{Fare: event.Fare{Amount: event.Dollars(12)}}),
		}
		why, _ := retry.objection(&fare, c.ride)
		assert.Equal(t, c.want, why, name)
	}
}

func TestRecordsGoInTheOrderOfTheirPartitions(t *testing.T) {
	var batch []candidate
	for _, at := range [][2]int{{1, 9}, {0, 5}, {1, 3}, {0, 6}} {
		batch = append(batch, candidate{entry: Entry{Reject: event.Reject{Partition: at[0], Offset: int64(at[1])}}})
	}
	restoreOrder(batch)
	var places []string
	for _, c := range batch {
		places = append(places, c.entry.Place())
	}
	assert.Equal(t, []string{"[1]@3", "[0]@5", "[1]@9", "[0]@6"}, places)
}

func TestAFileMayBeEditedInSeveralWays(t *testing.T) {
	read := func(text string) (records []string, failure error) {
		for entry, err := range FromFile(strings.NewReader(text), [2]string{"t", "f"}, Filter{}) {
			if failure = cmp.Or(failure, err); err == nil {
				records = append(records, entry.Topic+" "+string(entry.Value()))
			}
		}
		return records, failure
	}
	const good = "\ufeff" + `{"topic":"t","record":"{\"a\":1}"}` + "\r\n\n" + `{
		"topic": "fares",
		"record": {"a": 2}
	}
	{"topic":"f","record":"","record_base64":"eA=="}
	{"topic":"f","record":"mended","record_base64":"eA=="}
	`
	records, err := read(good)
	require.NoError(t, err)
	assert.Equal(t, []string{`t {"a":1}`, `f {"a":2}`, "f x", "f mended"}, records)

	for bad, want := range map[string]string{
		`{"medallion":"7A21"}`:           `no "record"`,
		`{"topic":"other","record":"x"}`: "the pipeline reads t and f",
		`{"topic":"t","record":7}`:       "cannot unmarshal",
		`{"topic":"t"`:                   "unexpected EOF",
	} {
		records, err := read(good + bad)
		assert.Empty(t, records)
		require.ErrorContains(t, err, "reject 5 of the file")
		require.ErrorContains(t, err, want)
	}
}

func TestARideThatOnlyTheLakeHasIsNeitherUndoneNorCountedTwice(t *testing.T) {
	now := time.Now()
	rejected, longAgo := now.Add(-time.Hour), now.AddDate(0, -1, 0)
	before, after := rejected.Add(-time.Second), rejected.Add(time.Second)
	for name, c := range map[string]struct {
		ride droppedRide
		fare float64
		want Why
	}{
		"it has the record's values":     {droppedRide{pickup: now, finalBy: after}, 10, Known},
		"it may have changed since":      {droppedRide{pickup: now, finalBy: after}, 12, Superseded},
		"nothing says when it changed":   {droppedRide{pickup: now}, 12, Superseded},
		"it was dropped before":          {droppedRide{pickup: now, finalBy: before}, 12, ""},
		"the join may have forgotten it": {droppedRide{pickup: longAgo, finalBy: before}, 12, Forgotten},
		"the join keeps a file's id":     {droppedRide{pickup: longAgo, finalBy: before, fromFile: true}, 12, ""},
		"it is still open":               {droppedRide{pickup: longAgo, finalBy: before, open: true}, 12, ""},
	} {
		c.ride.packed = packRide(&event.Ride{Fare: event.Fare{Amount: event.Dollars(10)}})
		fare := candidate{
			entry:   Entry{Time: rejected, Reject: event.Reject{Reason: event.Malformed}, Side: event.Fares},
			offered: packRide(&event.Ride{Fare: event.Fare{Amount: event.Dollars(c.fare)}}),
		}
		why, _ := c.ride.objection(&fare, now.AddDate(0, 0, -7))
		assert.Equal(t, c.want, why, name)
	}
}
