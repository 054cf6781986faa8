package stream_test

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

func TestPublicProducersEventsArePredicted(t *testing.T) {
	table, err := os.ReadFile(fixture.Shared(t, "cases/expected.csv"))
	require.NoError(t, err)
	cases, err := csv.NewReader(strings.NewReader(string(table))).ReadAll()
	require.NoError(t, err)
	also := map[string][]string{
		"zoomcamp_csv_row": {`"cab_type":"green"`, `"pickup_location_id":74`},
		"tlc_names_with_key": {
			`"vendor_id":"VTS"`, `"rate_code":2`, `"pickup_location_id":74`, `"surcharge":0.50`,
			`"dropoff_datetime":"2019-03-14 08:17:10"`,
		},
		"python_nan":             {`"passenger_count":null`, `"airport_fee":null`},
		"python_nan_string_code": {`"payment_type":null`, `"store_and_fwd_flag":null`},
		"float_vs_int_key":       {`"medallion":"2019000002"`},
		"azure":                  {`"trip_distance":2.1`, `"pickup_longitude":-73.98`, `"trip_time_in_secs":720`},
	}
	for _, c := range cases {
		name, isEvent := strings.CutPrefix(strings.TrimSuffix(c[0], ".jsonl"), "events/")
		if !isEvent {
			continue
		}
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			for _, side := range event.Sides {
				r.config.Topics[side].Times = decode.Times(strings.TrimPrefix(c[1], "--times "))
			}
			if strings.Contains(c[6], "format: csv") {
				r.config.Topics[fares].Format = decode.CSV
			}
			if strings.Contains(c[6], "one topic") {
				r.config.Brokers.FaresTopic = r.config.Brokers.TripsTopic
			}
			w := r.start()
			r.sendCase(fixture.Shared(t, "cases/"+c[0]))
			r.drained(w, 2)
			predictions := stored[event.Prediction](r, broker.Predictions)
			require.Len(t, predictions, 1)
			p := predictions[0]
			assert.Equal(t, c[3:6], []string{p.Fare.Amount.String(), p.Fare.Tip.String(), p.Trip.Pickup.String()})
			for _, field := range also[name] {
				assert.Contains(t, string(p.AppendJSON(nil)), field)
			}
		})
	}
}

func (r *rig) sendCase(path string) {
	lines, err := os.ReadFile(path)
	require.NoError(r.t, err)
	for line := range strings.Lines(string(lines)) {
		var record struct {
			Topic, Value string
			Bytes        []byte `json:"value_base64"`
		}
		require.NoError(r.t, json.Unmarshal([]byte(line), &record))
		side := fares
		if record.Topic == "taxi.trips" {
			side = trips
		}
		r.send(r.raw(side, 0, record.Value+string(record.Bytes)))
	}
}

func TestOurOwnRecordsWorkOnAMappedTopic(t *testing.T) {
	r := newRig(t)
	r.config.Topics[fares].Times = decode.UTC
	r.config.Topics[fares].Fields = map[string]decode.Formula{"fare_amount": {
		Inputs: []string{"fare_amount"}, Evaluate: func(in []string) (string, error) { return in[0] + "e-1", nil },
	}}
	w := r.start()
	r.ridesWith(`,"tip_amount":1,"attributes":{"secret":"x"}`, 0, 1)
	r.drained(w, 2)
	r.send(r.half(trips, 0, 1, `,"shade":"red"`), r.half(fares, 0, 1, ""))
	status := r.await(w, func(s *stream.Status) bool { return s.Read() == 4 && len(s.Unused.Trips) == 4 })
	predictions := stored[event.Prediction](r, broker.Predictions)
	assert.Equal(t, []event.Money{event.Cents(1000), event.Cents(100)},
		[]event.Money{predictions[0].Fare.Amount, predictions[1].Fare.Amount})
	assert.Equal(t, []string{"attributes.secret", "fare_amount", "shade", "tip_amount"}, status.Unused.Trips)
	assert.Empty(t, predictions[0].Trip.Attributes)

	require.NoError(t, w.stop())
	r.config.MappingDigest = "other"
	assert.Contains(t, r.refused(stream.ChangedSettings), "the mapping other")
}

func TestOneTopicTakesWholeRidesAndOurHalves(t *testing.T) {
	r := newRig(t)
	r.config.Brokers.FaresTopic, r.config.Shards = r.config.Brokers.TripsTopic, 2
	w := r.start()
	r.send(r.halves(fares, 100)...)
	r.rides(100, 200)
	r.send(&kgo.Record{Topic: r.config.Brokers.TripsTopic, Key: []byte("deleted")}, r.raw(trips, 0, "garbage"))
	r.drained(w, 402)
	require.NoError(t, w.stop())

	w = r.start()
	r.send(r.half(fares, 0, 0, `,"trip_distance":1,"tip_amount":2`))
	status := r.drained(w, 403)
	status.Trips.Misplaced, status.Fares.Misplaced = 0, 0
	assert.Equal(t, operators.Account{Read: 200, Joined: 200}, status.Trips)
	assert.Equal(t, operators.Account{Read: 203, Joined: 200, Revising: 1, Malformed: 1, Skipped: 1}, status.Fares)
	assert.Len(t, stored[event.Prediction](r, broker.Revised), 1)
	r.requireOnce(200)
}

// downRegistry reads JSON once it is up.
type downRegistry struct{ up atomic.Bool }

func (d *downRegistry) Read(_ context.Context, value []byte, into *decode.Record) error {
	if !d.up.Load() {
		return fmt.Errorf("%w: connection refused", decode.ErrUnavailable)
	}
	return into.SetJSON(value)
}

func TestARegistryThatIsDownIsWaitedFor(t *testing.T) {
	r := newRig(t)
	registry := &downRegistry{}
	r.config.Topics[fares] = decode.Topic{Format: decode.Avro, Schemas: registry}
	w := r.start()
	r.send(r.half(trips, 0, 1, ""), r.half(fares, 0, 1, ""))
	paused := r.await(w, func(s *stream.Status) bool { return s.Shards[0].Paused != "" })
	assert.Contains(t, paused.Shards[0].Paused, "the schema registry does not answer: connection refused")
	require.NoError(t, w.stop())

	w = r.start()
	registry.up.Store(true)
	assert.Equal(t, operators.Account{Read: 1, Joined: 1}, r.drained(w, 2).Fares)
}
