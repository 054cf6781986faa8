package operators

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// send publishes records, runs the pipeline, and describes what it has published.
func (w *world) send(side event.Side, records ...string) string {
	for _, record := range records {
		w.publish(event.Lane{Side: side}, Record{Value: []byte(record)})
	}
	return w.runAndPrint(nil)
}

func TestAJoinOnRideIDs(t *testing.T) {
	w := newWorld(t, withBudget(1), 1)
	w.topic.JoinOn, w.topic.Keep = decode.JoinKey{"ride_id"}, []string{"fleet", "card"}
	w.send(event.Fares, `{"ride_id":1,"fare_amount":10,"card":"visa","hack_license":"L"}`)
	assert.Equal(t, "predicted A, bad_rate_code",
		w.send(event.Trips, `{"ride_id":"1","medallion":"A","pickup_datetime":"2019-11-03 01:30:00","fleet":"x","rate_code":1.5}`))
	ride := w.stream[0].Ride
	assert.Equal(t, event.Key{RideID: "1"}.ID(), ride.ID)
	assert.Equal(t, []any{"L", "2019-11-03 01:30:00", event.Attributes(`{"card":"visa","fleet":"x"}`)},
		[]any{ride.Trip.HackLicense, ride.Trip.Pickup.String(), ride.Trip.Attributes})

	w.restart()
	assert.Equal(t, "settled A, tip 2.00, bad_rate_code", w.send(event.Fares, `{"ride_id":1,"tip_amount":2}`))
	assert.Equal(t, "revised B, revision 1 by start0, tip 2.00",
		w.send(event.Trips, `{"ride_id":1,"medallion":"B","pickup_datetime":"2020-01-01 00:00:00","rate_code":1}`))
	last := w.stream[2].Ride
	assert.Equal(t, []any{ride.Trip.Pickup, ride.Trip.Attributes}, []any{last.Trip.Pickup, last.Trip.Attributes})
}

func row(ride int, more string) string {
	return fmt.Sprintf(`{"medallion":"%d","hack_license":"L","pickup_datetime":"2019-03-14 08:05:10"%s}`, ride, more)
}

func update(place int, row string) string {
	return fmt.Sprintf(`{"op":"u","source":{"lsn":%d},"after":%s}`, place, row)
}

func TestOneTopicOfWholeRides(t *testing.T) {
	config := withBudget(1)
	config.OneTopic = true
	w := newWorld(t, config, 1)
	send := func(records ...string) string { return w.send(event.Fares, records...) }
	done := row(1, `,"trip_distance":2,"fare_amount":10`)
	assert.Equal(t, "nothing", send(row(1, `,"trip_distance":1`)))
	assert.Equal(t, "predicted 1, 2 miles", send(done))
	assert.Equal(t, "settled 1, 2 miles, tip 1.00", send(row(1, `,"trip_distance":2,"fare_amount":10,"tip_amount":1`)))
	assert.Equal(t, "revised 1, revision 1 by start0, 3 miles, amount 11.00, tip 1.00",
		send(row(1, `,"trip_distance":3,"fare_amount":11`)))
	assert.Contains(t, send(done), "taken for a retry: trip_distance is 3, not 2, fare_amount is 11.00, not 10.00")
	assert.Regexp(t, `^malformed [^\n]*$`, send("garbage"))
	assert.Equal(t, "nothing", send(row(2, `,"trip_distance":1,"payment_type":"CSH"`)))
	assert.Equal(t, "predicted 2, 1 miles, CSH, tip null", send(row(2, `,"fare_amount":10`)))
	assert.Equal(t, "nothing", send(`{"op":"d","before":{"id":1},"after":null}`))

	ledger := w.pipeline.Progress().Ledger
	assert.Equal(t, Account{Read: 2, Joined: 2}, ledger.Trips)
	assert.Equal(t, Account{Read: 8, Joined: 2, Settling: 2, Revising: 1, Duplicate: 1, Malformed: 1, Skipped: 1}, ledger.Fares)
}

func TestADatabaseMayUndoItsUpdate(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.send(event.Trips, row(1, ""))
	changes := []string{
		update(1, row(1, `,"fare_amount":10`)), update(2, row(1, `,"fare_amount":12`)), update(3, row(1, `,"fare_amount":10`)),
	}
	assert.Equal(t, "predicted 1\nrevised 1, revision 1 by start0, amount 12.00\nrevised 1, revision 2 by start0",
		w.send(event.Fares, changes...))
	w.send(event.Fares, changes[:2]...) // The connector has restarted.
	assert.EqualValues(t, 2, w.pipeline.Progress().Ledger.Fares.Duplicate)
}

// Each ride is a row that is inserted, and then updated a few times, sometimes to values that it has had.
func TestRidesFollowATableThroughCrashes(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		config := withBudget(budgets[random.IntN(len(budgets))])
		config.OneTopic = true
		w := newWorld(t, config, 1)
		want := map[string]string{}
		for place := range 300 {
			ride, miles, amount := random.IntN(40), 1+random.IntN(3), 1+random.IntN(3)
			values := fmt.Sprintf(`,"trip_distance":%d`, miles)
			if _, priced := want[fmt.Sprint(ride)]; priced || random.IntN(2) == 0 {
				values += fmt.Sprintf(`,"fare_amount":%d`, amount)
				want[fmt.Sprint(ride)] = fmt.Sprint(miles, amount)
			}
			w.publish(event.Lane{Side: event.Fares}, Record{Value: []byte(update(place, row(ride, values)))})
			w.fetch(w.lanes[random.IntN(2)], 1+random.IntN(8))
			w.advance(random.IntN(6))
			switch random.IntN(40) {
			case 0:
				w.checkpoint()
			case 1:
				w.restart()
			}
		}
		w.play()
		w.now += (48 * time.Hour).Milliseconds()
		w.play()
		got := map[string]string{}
		for medallion, ride := range w.audit() {
			got[medallion] = fmt.Sprint(ride.Trip.Miles.Value, ride.Fare.Amount.Dollars())
		}
		require.Equal(t, want, got)
	})
}
