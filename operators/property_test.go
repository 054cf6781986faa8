package operators

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/report"
)

// sent is one record of a random feed.
type sent struct {
	turn   int
	side   event.Side
	ride   int // -1 for garbage
	fields fields
}

// fields are those of a record beside its key, as JSON values.
type fields map[string]string

func (s sent) value() []byte {
	if s.ride < 0 {
		return []byte("garbage")
	}
	value := fmt.Appendf(nil, `{"medallion":"%d","hack_license":"L","pickup_datetime":%d`, s.ride, 1357016400000+s.ride*1000)
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		value = fmt.Appendf(value, `,%q:%s`, name, s.fields[name])
	}
	return append(value, '}')
}

// plainRecords are what a ride has if nothing is corrected: a trip, and a fare, its tip or both.
func plainRecords(random *rand.Rand, ride int) (trips, fares []fields) {
	if random.IntN(15) > 0 {
		trips = []fields{{}}
	}
	fare := fields{"payment_type": `"CRD"`, "fare_amount": "10"}
	tipped := fields{"payment_type": `"CRD"`, "fare_amount": "10", "tip_amount": fmt.Sprint(ride % 7)}
	switch random.IntN(15) {
	case 0:
	case 1:
		fares = []fields{fare}
	case 2, 3, 4:
		fares = []fields{tipped}
	case 5, 6:
		fares = []fields{fare, {"tip_amount": tipped["tip_amount"]}}
	default:
		fares = []fields{fare, tipped}
	}
	return trips, fares
}

// revisedRecords adds corrections of every kind. Values are few, so some records undo others.
func revisedRecords(random *rand.Rand, ride int) (trips, fares []fields) {
	trips, fares = plainRecords(random, ride)
	few := func() string { return fmt.Sprint(random.IntN(3)) }
	for random.IntN(2) == 0 {
		switch random.IntN(6) {
		case 0:
			trips = append(trips, fields{"trip_distance": few()})
		case 1:
			trips = append(trips, fields{"passenger_count": few(), "pickup_location_id": few(), "trip_distance": few()})
		case 2:
			fares = append(fares, fields{"fare_amount": few()})
		case 3:
			fares = append(fares, fields{"tip_amount": few()})
		case 4:
			fares = append(fares, fields{"fare_amount": "10", "payment_type": `"CSH"`})
		default:
			fares = append(fares, fields{"fare_amount": few(), "payment_type": `"CRD"`, "tip_amount": few()})
		}
	}
	return trips, fares
}

// randomFeed shuffles, delays and repeats the records of some rides.
func randomFeed(
	random *rand.Rand, rides, disorder int, records func(*rand.Rand, int) (trips, fares []fields),
) (feed []sent) {
	for ride := range rides {
		trips, fares := records(random, ride)
		for side, all := range [][]fields{trips, fares} {
			turn := ride
			for _, fields := range all {
				turn += random.IntN(disorder) - disorder/4
				feed = append(feed, sent{turn, event.Side(side), ride, fields})
				if random.IntN(10) == 0 {
					feed = append(feed, sent{turn + random.IntN(3*disorder), event.Side(side), ride, fields})
				}
			}
		}
		if random.IntN(30) == 0 {
			feed = append(feed, sent{turn: ride, side: event.Side(random.IntN(2)), ride: -1})
		}
	}
	slices.SortStableFunc(feed, func(a, b sent) int { return a.turn - b.turn })
	return feed
}

// batchJoin knows nothing of time or of the other topic. It lays each half's records over each other,
// leaving out repeats, and returns the rides that have both halves and the number of lone ones.
func batchJoin(t *testing.T, feed []sent) (rides map[string]string, lone [2]int64) {
	earlier := [2]map[int][]fields{{}, {}}
	halves := [2]map[int]fields{{}, {}}
	for _, s := range feed {
		repeats := func(other fields) bool { return maps.Equal(other, s.fields) }
		if s.ride < 0 || slices.ContainsFunc(earlier[s.side][s.ride], repeats) {
			continue
		}
		earlier[s.side][s.ride] = append(earlier[s.side][s.ride], s.fields)
		if halves[s.side][s.ride] == nil {
			halves[s.side][s.ride] = fields{}
		}
		half := halves[s.side][s.ride]
		tip, overtook := half["tip_amount"], half["fare_amount"] == "" && s.fields["fare_amount"] != ""
		maps.Copy(half, s.fields)
		if overtook && tip != "" && half["tip_amount"] == "0" {
			half["tip_amount"] = tip
		}
	}
	rides = map[string]string{}
	for number, fare := range halves[event.Fares] {
		if trip := halves[event.Trips][number]; trip != nil && fare["fare_amount"] != "" {
			var ride event.Ride
			require.NoError(t, ride.Trip.UnmarshalJSON(sent{ride: number, fields: trip}.value()))
			require.NoError(t, ride.Fare.UnmarshalJSON(sent{ride: number, fields: fare}.value()))
			rides[ride.Trip.Medallion] = revisable(&ride)
		}
	}
	for _, side := range event.Sides {
		lone[side] = int64(len(halves[side]) - len(rides))
	}
	return rides, lone
}

func revisable(r *event.Ride) string {
	return fmt.Sprint(r.Trip.Miles, r.Trip.Passengers, r.Trip.PickupLocationID, r.Fare.Payment, r.Fare.Amount, r.Fare.Tip)
}

// live publishes a feed, keyed or to random partitions, while the pipeline fetches at
// random, checkpoints, and crashes with some of its last outputs not yet stored.
// Then the clock runs on until every half has its outcome.
func (w *world) live(random *rand.Rand, feed []sent, keyed bool, pause time.Duration) {
	for _, s := range feed {
		partition := random.IntN(len(w.lanes) / 2)
		if keyed {
			partition = max(s.ride, 0) % (len(w.lanes) / 2)
		}
		w.publish(event.Lane{Side: s.side, Partition: int32(partition)}, Record{Value: s.value()})
		for random.IntN(3) > 0 {
			w.fetch(w.lanes[random.IntN(len(w.lanes))], 1+random.IntN(8))
		}
		before := len(w.stream)
		w.advance(random.IntN(6))
		if random.IntN(len(feed)/5) == 0 {
			w.checkpoint()
			before = len(w.stream)
		}
		switch random.IntN(max(60, len(feed)/10)) {
		case 1:
			w.stream = w.stream[:before+random.IntN(len(w.stream)-before+1)]
			w.restart()
		case 2:
			w.now += pause.Milliseconds()
		}
	}
	for range feed {
		w.run(func(event.Lane) int { return 8 })
		if ledger := w.pipeline.Progress().Ledger; ledger.Read() == int64(len(feed)) && ledger.Trips.Waiting+ledger.Fares.Waiting == 0 && ledger.Settled == ledger.Predictions {
			return
		}
		w.now += 2 * w.config.Window.Milliseconds()
	}
	w.t.Fatal("the pipeline is stuck")
}

// audit checks that the stream holds each output once, and agrees with the ledger, the reports
// and the accuracy. It returns each ride as it was last published, by medallion.
func (w *world) audit() map[string]*event.Prediction {
	var want Ledger
	seen, rides := map[string]bool{}, map[string]*event.Prediction{}
	for _, out := range w.stream {
		require.False(w.t, seen[out.MessageID()], "%s is in the stream twice", out.MessageID())
		seen[out.MessageID()] = true
		if out.Kind == event.Rejected {
			want.Side(out.At.Side).count(out.Outcome)
			continue
		}
		w.auditChange(rides[out.Ride.Trip.Medallion], &out)
		rides[out.Ride.Trip.Medallion] = &out.Ride
	}

	judge, reports := NewPipeline(w.config, nil, nil, nil), report.NewSet()
	for _, ride := range rides {
		require.True(w.t, ride.Settled.Value)
		if found, err := w.pipeline.Find(ride.ID)(); err == nil {
			require.JSONEq(w.t, asJSON(ride), asJSON(found.Ride), "a ride is remembered as it was last published")
		}
		reports.Add(ride)
		judge.judge(nil, ride)
	}
	got := w.pipeline.Progress()
	want.Predictions, want.Settled = int64(len(rides)), int64(len(rides))
	for _, side := range event.Sides {
		a, counted := want.Side(side), got.Ledger.Side(side)
		a.Read, a.Joined, a.Settling, a.Revising = counted.Read, want.Predictions, counted.Settling, counted.Revising
	}
	require.Equal(w.t, want, got.Ledger)
	require.Equal(w.t, judge.Progress().Accuracy, got.Accuracy)
	require.Equal(w.t, judge.Progress().Recent, got.Recent)
	for _, r := range report.Catalogue {
		require.Equal(w.t, reports.Result(r, 0), w.pipeline.Reports.Result(r, 0), r.Name)
	}
	return rides
}

func asJSON(ride *event.Prediction) string {
	return string(ride.AppendJSON(nil))
}

// auditChange checks one output against the last of its ride.
func (w *world) auditChange(before *event.Prediction, out *Output) {
	ride := &out.Ride
	require.Equal(w.t, before == nil, out.Kind == event.Predicted, "a ride's prediction comes first, and once")
	switch out.Kind {
	case event.Predicted:
		require.Equal(w.t, event.IntOf(0), ride.Revision)
		return
	case event.Settled:
		require.True(w.t, !before.Settled.Value && ride.Settled.Value, "a ride settles once")
		require.Equal(w.t, before.Revision, ride.Revision)
	default:
		require.Equal(w.t, before.Settled, ride.Settled)
		require.Equal(w.t, before.Revision.Value+1, ride.Revision.Value)
	}
	if ride.Settled.Value {
		require.Equal(w.t, event.ScoreColumns.AppendJSON(nil, before), event.ScoreColumns.AppendJSON(nil, ride))
	}
}

func forSeeds(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	seeds := uint64(80)
	if os.Getenv("TIPSTREAM_TEST_LONG") != "" {
		seeds = 5000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

var budgets = []int{10, 1000, 0}

// withBudget has tips come late, and rides leave memory, within a test's feed.
func withBudget(budget int) Config {
	return Config{Window: 24 * time.Hour, TipWait: 90 * time.Second, Remember: 7 * 24 * time.Hour, Budget: budget}
}

func requireBatchJoin(t *testing.T, w *world, feed []sent) {
	want, lone := batchJoin(t, feed)
	got := map[string]string{}
	for medallion, ride := range w.audit() {
		got[medallion] = revisable(&ride.Ride)
	}
	require.Equal(t, want, got, "budget %d", w.config.Budget)
	ledger := w.pipeline.Progress().Ledger
	require.Equal(t, lone, [2]int64{ledger.Trips.Unmatched, ledger.Fares.Unmatched})
}

func TestTheStreamEqualsABatchJoinAtAnyBudget(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		rides := 100
		if random.IntN(30) == 0 {
			rides = 2500 // more than the second budget
		}
		feed := randomFeed(random, rides, 1+random.IntN(30), revisedRecords)
		for _, budget := range budgets {
			w := newWorld(t, withBudget(budget), 1+random.IntN(3))
			w.live(random, feed, true, time.Minute)
			requireBatchJoin(t, w, feed)
		}
	})
}

// Records of one ride in different partitions have no order, which matters only to corrections.
func TestUnkeyedRecordsEqualABatchJoin(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		feed := randomFeed(random, 100, 1+random.IntN(10), plainRecords)
		w := newWorld(t, withBudget(budgets[random.IntN(len(budgets))]), 1+random.IntN(3))
		w.live(random, feed, false, time.Minute)
		requireBatchJoin(t, w, feed)
	})
}

func TestTheBudgetChangesNoOutput(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		feed := randomFeed(random, 100, 1+random.IntN(40), revisedRecords)
		var streams [][]Output
		for _, budget := range []int{1, 10, 0} {
			config := Config{Window: time.Minute, TipWait: 30 * time.Second, Remember: time.Minute, Budget: budget,
				MaxStateBytes: 6000}
			w := newWorld(t, config, 1)
			for _, s := range feed {
				w.now += 1000
				w.publish(event.Lane{Side: s.side}, Record{Value: s.value(), Replay: event.ReplayID(s.ride & 1)})
				w.play()
			}
			streams = append(streams, w.stream)
		}
		require.Equal(t, streams[0], streams[1])
		require.Equal(t, streams[0], streams[2])
	})
}

// With a window that is too short and no keys, which rides join and how they end depends on
// timing. Even so, recovery must never contradict what is in the stream.
func TestRecoveryNeverContradictsTheStream(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		feed := randomFeed(random, 150, 1+random.IntN(40), revisedRecords)
		config := Config{Window: time.Hour, TipWait: 30 * time.Minute, Remember: 1000 * time.Hour, Budget: 3 + random.IntN(30)}
		w := newWorld(t, config, 1+random.IntN(3))
		w.live(random, feed, false, 25*time.Minute)
		rides := w.audit()

		// Each trip and each tip is in its ride or in a reject.
		rejected := [2]map[string]bool{{}, {}}
		for _, out := range w.stream {
			var fare event.Fare
			_ = fare.UnmarshalJSON([]byte(out.Reject.Record)) // Garbage has no medallion.
			if out.Outcome == event.RecordUnmatched && (out.At.Side == event.Trips || fare.Tip.Valid) {
				rejected[out.At.Side][fare.Medallion] = true
			}
		}
		for _, s := range feed {
			name := fmt.Sprint(s.ride)
			if s.ride >= 0 && s.side == event.Trips {
				require.True(t, rides[name] != nil || rejected[s.side][name], "trip %s", name)
			} else if s.fields["tip_amount"] != "" {
				require.True(t, rides[name] != nil && rides[name].Fare.Tip.Valid || rejected[s.side][name], "the tip of %s", name)
			}
		}
	})
}

// Producers send each partition long runs of records, so Kafka's times say little
// about the order of rides.
func TestASmallBudgetLosesNoRideOfABacklog(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		const rides = 600
		partitions, run, lone := 1+random.IntN(4), []int{10, 200, rides}[random.IntN(3)], []int{1000, 30, 5}[random.IntN(3)]
		w := newWorld(t, withBudget(5+random.IntN(100)), partitions)
		tripsFirst := random.IntN(2) == 0
		type chunk struct {
			number int
			lane   event.Lane
		}
		chunks, whole := map[chunk][]sent{}, int64(0)
		for ride := range rides {
			missing := random.IntN(2 * lone)
			for _, side := range event.Sides {
				at := chunk{ride / run, event.Lane{Side: side, Partition: random.Int32N(int32(partitions))}}
				if tripsFirst {
					at.number += rides * int(side)
				}
				if missing != int(side) {
					chunks[at] = append(chunks[at], sent{side: side, ride: ride, fields: fields{"fare_amount": "10"}})
				}
			}
			if missing > 1 {
				whole++
			}
		}
		for number := range 2 * rides {
			for _, lane := range random.Perm(len(w.lanes)) {
				for _, s := range chunks[chunk{number, w.lanes[lane]}] {
					w.publish(w.lanes[lane], Record{Value: s.value(), Replay: 1})
				}
			}
		}
		w.endReplay(1)
		w.run(func(event.Lane) int { return 1 + random.IntN(200) })
		ledger := w.pipeline.Progress().Ledger
		require.Equal(t, [2]int64{whole, 0}, [2]int64{ledger.Predictions, ledger.Trips.Waiting + ledger.Fares.Waiting})
	})
}

func TestNothingIsPublishedOnceTheStoreFails(t *testing.T) {
	w := newWorld(t, withBudget(1), 1)
	w.play("trip 1..10", "fare 1..10 tip=1")
	w.store.failure = errors.New("the disk is on fire")
	w.publishLine("trip 1..10")
	w.publishLine("fare 1..10")
	for _, lane := range w.lanes {
		w.fetch(lane, 100)
	}
	assert.Zero(t, w.pipeline.Advance(100, func(*Output) { t.Error("it took an unreadable ride for a new one") }))
	assert.ErrorIs(t, w.pipeline.Err(), w.store.failure)
}
