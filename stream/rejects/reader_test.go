package rejects

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

const twoTopics, oneTopic = false, true

// inCents has a fare_amount that must not be read twice.
var inCents = decode.Mapping{
	JoinOn: decode.JoinKey{"ride_id"},
	Keep:   []string{"fleet"},
	Fields: map[string]decode.Formula{
		"ride_id": {Inputs: []string{"trip"}},
		"fare_amount": {
			Inputs:   []string{"fare_amount"},
			Evaluate: func(inputs []string) (string, error) { return inputs[0] + "e-2", nil },
		},
	},
}

// examine returns the candidate that a record of fares makes, or nil and what was counted.
func examine(
	t *testing.T, whole bool, topic decode.Topic, reason event.Reason, record string,
) (*candidate, *Result, error) {
	retry := Retry{Reader: NewReader([2]decode.Topic{topic, topic}, whole), Duplicates: true}
	result := newResult(true)
	entry := Entry{Reject: event.Reject{Reason: reason, Record: record}, Side: event.Fares}
	c, err := retry.examine(t.Context(), entry, result)
	return c, result, err
}

func TestWhatIsSentNeedsNoMapping(t *testing.T) {
	const ours = `{"fare_amount":12.50,"ride_id":"R1","attributes":{"fleet":"F"}}`
	const theirs = `{"trip":"R1","fare_amount":1250,"fleet":"F"}`
	mapped := decode.Topic{Mapping: inCents}
	asCSV := decode.Topic{Mapping: inCents, Format: decode.CSV, Columns: []string{"trip", "fare_amount", "fleet"}}
	for name, c := range map[string]struct {
		topic  decode.Topic
		reason event.Reason
		record string
	}{
		"malformed":          {mapped, event.Malformed, theirs},
		"with no reason":     {mapped, "", theirs},
		"unmatched":          {mapped, event.Unmatched, ours},
		"duplicate":          {asCSV, event.Duplicate, ours},
		"CSV":                {asCSV, event.Malformed, "R1,1250,F"},
		"CSV mended as JSON": {asCSV, event.Malformed, theirs},
	} {
		got, result, err := examine(t, twoTopics, c.topic, c.reason, c.record)
		require.NoError(t, err)
		require.Empty(t, result.LeftOut, name)
		assert.Equal(t, ours, string(got.record.JSON), name)
		assert.Equal(t, "R1", got.record.Medallion, name)
	}
}

func TestWithNoMappingARecordIsSentAsItIs(t *testing.T) {
	const record = `{"Medallion":"A","hack_license":"D","pickup_datetime":"2013-01-01 15:11:48","fare":5,"note":1}`
	for _, reason := range []event.Reason{event.Malformed, event.Unmatched} {
		got, _, err := examine(t, twoTopics, decode.Topic{}, reason, record)
		require.NoError(t, err)
		assert.Equal(t, record, string(got.record.JSON))
		assert.Equal(t, "A", got.record.Medallion)
	}
}

func TestAWholeRideIsSentAsItsHalves(t *testing.T) {
	const record = `{"trip":"R1","pickup":"2013-01-01 15:11:48","distance":2,"rate_code":2.3,"fare_amount":500}`
	got, _, err := examine(t, oneTopic, decode.Topic{Mapping: inCents}, event.Malformed, record)
	require.NoError(t, err)
	const key = `"ride_id":"R1","pickup_datetime":"2013-01-01 15:11:48"`
	assert.True(t, got.record.Whole)
	assert.JSONEq(t, `{`+key+`,"trip_distance":2,"unreadable":"rate_code","fare_amount":5}`, string(got.record.JSON))

	const loneFare = `{` + key + `,"fare_amount":5,"attributes":{"fleet":"F"}}`
	got, _, err = examine(t, oneTopic, decode.Topic{Mapping: inCents}, event.Unmatched, loneFare)
	require.NoError(t, err)
	assert.False(t, got.record.Whole, "no trip is made up for it")
	assert.JSONEq(t, loneFare, string(got.record.JSON))

	for _, name := range []string{"rides", "trips", "fares"} {
		side, err := sideOf(name, [2]string{"rides", "rides"})
		require.NoError(t, err)
		assert.Equal(t, event.Fares, side)
	}
}

type registryThatIsDown struct{}

func (registryThatIsDown) Read(context.Context, []byte, *decode.Record) error {
	return decode.ErrUnavailable
}

func TestARecordIsMalformedOnlyByItsOwnFault(t *testing.T) {
	avro := decode.Topic{Schemas: registryThatIsDown{}}
	_, result, err := examine(t, twoTopics, avro, event.Malformed, "\x00\x00\x00\x00\x01x")
	require.ErrorIs(t, err, decode.ErrUnavailable)
	assert.Empty(t, result.LeftOut)

	_, result, err = examine(t, twoTopics, decode.Topic{}, event.Malformed, `{"op":"d","before":{"a":1}}`)
	require.NoError(t, err)
	assert.EqualValues(t, 1, result.Count(Known))
}

func TestAttributesAndCabsAreComparedWithTheRide(t *testing.T) {
	rideOf := func(medallion, attributes string) *event.Ride {
		return &event.Ride{Trip: event.Trip{
			Key:        event.Key{RideID: "R1", Medallion: medallion},
			Attributes: event.Attributes(attributes),
		}}
	}
	rejected := time.Unix(1000, 0)
	ride := history{
		{published: rejected.Add(-time.Second), packed: packRide(rideOf("A", `{"fleet":"F","shift":"day"}`))},
		{published: rejected.Add(time.Second), packed: packRide(rideOf("B", `{"fleet":"F","shift":"night"}`))},
	}
	for _, c := range []struct {
		record *event.Ride
		why    Why
		cause  string
	}{
		{rideOf("B", `{"fleet":"F"}`), Known, "its ride has all its values already"},
		{rideOf("B", `{"fleet":"G"}`), "", ""},
		{rideOf("", `{"new":"1"}`), "", ""},
		{rideOf("B", `{"shift":"day"}`), Superseded, "its ride has been given another attributes.shift since"},
		{rideOf("A", ""), Superseded, "its ride has been given another medallion since"},
	} {
		why, cause := ride.objection(offeredBy(&decode.Event{Ride: *c.record, Holds: [2]bool{true, false}}), rejected)
		assert.Equal(t, c.why, why, c.record.Trip)
		assert.Equal(t, c.cause, cause)
	}
}

func TestARideWithAnIDIsFoundUnderEveryMedallion(t *testing.T) {
	output := testbed.Output(t)
	key := event.Key{RideID: "R1"}
	for _, medallion := range []string{"A", "B"} {
		ride := event.Prediction{ID: key.ID()}
		ride.Trip.RideID, ride.Trip.Medallion = key.RideID, medallion
		kind := event.Predicted
		if medallion == "B" {
			kind = event.Revised
		}
		subject := output.RideSubject(broker.Revised, medallion)
		publish(t, output, subject, event.RideReceipt(kind, &ride), ride.AppendJSON(nil))
	}
	histories, err := readHistories(t.Context(), output, []event.Key{key}, 2)
	require.NoError(t, err)
	require.Len(t, histories[key.ID()], 2)
	assert.Equal(t, event.Key{RideID: "R1", Medallion: "B"}, unpackRide(histories[key.ID()][1].packed).Trip.Key)
}

func TestAKeyOfSeveralFieldsIsMadeOnlyOnce(t *testing.T) {
	topic := decode.Topic{Mapping: decode.Mapping{JoinOn: decode.JoinKey{"ride_id", "medallion"}}}
	first, _, err := examine(t, twoTopics, topic, event.Malformed, `{"ride_id":"7","medallion":"A","fare_amount":5}`)
	require.NoError(t, err)
	again, _, err := examine(t, twoTopics, topic, event.Unmatched, string(first.record.JSON))
	require.NoError(t, err)
	assert.Equal(t, []string{"7|A", "7|A"}, []string{first.key.RideID, again.key.RideID})
}
