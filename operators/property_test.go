package operators

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/report"
)

// sent is one record of a random feed.
type sent struct {
	turn int
	side event.Side
	ride int // -1 for garbage
	tip  bool
}

func (s sent) value() []byte {
	if s.ride < 0 {
		return []byte("garbage")
	}
	tip := "null"
	if s.tip {
		tip = fmt.Sprint(s.ride % 7)
	}
	return fmt.Appendf(nil, `{"medallion":"%d","hack_license":"L","pickup_datetime":%d,"payment_type":1,"fare_amount":10,"tip_amount":%s}`, s.ride, 1357016400000+s.ride*1000, tip)
}

// randomFeed delays, repeats and drops the halves of some rides.
func randomFeed(random *rand.Rand, rides, disorder int, repeats bool) (feed []sent) {
	for ride := range rides {
		add := func(after int, side event.Side, tip bool) int {
			turn := after + random.IntN(disorder)
			if feed = append(feed, sent{turn, side, ride, tip}); repeats && random.IntN(10) == 0 {
				feed = append(feed, sent{turn + random.IntN(disorder), side, ride, tip})
			}
			return turn
		}
		if random.IntN(15) > 0 {
			add(ride, event.Trips, false)
		}
		switch random.IntN(15) {
		case 0:
		case 1:
			add(ride, event.Fares, false)
		case 2, 3, 4:
			add(ride, event.Fares, true)
		default:
			add(add(ride, event.Fares, false)+1, event.Fares, true)
		}
		if random.IntN(30) == 0 {
			feed = append(feed, sent{ride, event.Side(random.IntN(2)), -1, false})
		}
	}
	slices.SortStableFunc(feed, func(a, b sent) int { return a.turn - b.turn })
	return feed
}

// live publishes a feed to random partitions while the pipeline fetches at
// random, checkpoints, and crashes with some of its last outputs not yet stored.
// Then the clock runs on until every half has its outcome.
func (w *world) live(random *rand.Rand, feed []sent, pause time.Duration) {
	for _, s := range feed {
		w.publish(event.Lane{Side: s.side, Partition: random.Int32N(int32(len(w.lanes) / 2))}, Record{Value: s.value()})
		for random.IntN(3) > 0 {
			w.fetch(w.lanes[random.IntN(len(w.lanes))], 1+random.IntN(8))
		}
		before := len(w.stream)
		w.advance(random.IntN(6))
		switch random.IntN(60) {
		case 0:
			w.checkpoint()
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

// audit checks that the stream holds each output once, and agrees with the
// ledger. It returns the tip with which each ride settled.
func (w *world) audit() map[string]event.Money {
	var want Ledger
	judge := NewPipeline(w.config, nil, nil)
	scores := map[event.ID]string{}
	reports := report.NewSet()
	seen, tips := map[string]bool{}, map[string]event.Money{}
	for _, out := range w.stream {
		require.False(w.t, seen[out.MessageID()], "%s is in the stream twice", out.MessageID())
		seen[out.MessageID()] = true
		if out.Kind == event.Rejected {
			want.Side(out.At.Side).count(out.Outcome)
			continue
		}
		if out.Kind == event.Predicted {
			want.Predictions++
		}
		score := string(event.ScoreColumns.AppendJSON(nil, &out.Ride))
		require.Equal(w.t, cmp.Or(scores[out.ID], score), score, "a settlement contradicts its prediction")
		scores[out.ID] = score
		if ride := &out.Ride; ride.Settled.Value {
			require.NotContains(w.t, tips, ride.Trip.Medallion, "a ride settled twice")
			tips[ride.Trip.Medallion] = ride.Fare.Tip
			reports.Add(ride)
			judge.judge(ride)
			want.Settled++
		}
	}
	got := w.pipeline.Progress()
	want.Trips.Joined, want.Fares.Joined = want.Predictions, want.Predictions
	want.Trips.Read, want.Fares.Read, want.Fares.Settling = got.Ledger.Trips.Read, got.Ledger.Fares.Read, got.Ledger.Fares.Settling
	require.Equal(w.t, want, got.Ledger)
	require.Equal(w.t, judge.Progress().Accuracy, got.Accuracy)
	require.Equal(w.t, judge.Progress().Recent, got.Recent)
	for _, r := range report.Catalogue {
		require.Equal(w.t, reports.Result(r, 0), w.pipeline.Reports.Result(r, 0), r.Name)
	}
	return tips
}

func forSeeds(t *testing.T, test func(t *testing.T, random *rand.Rand)) {
	seeds := uint64(150)
	if os.Getenv("TIPSTREAM_TEST_LONG") != "" {
		seeds = 20_000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func TestTheStreamEqualsABatchJoin(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		feed := randomFeed(random, 300, 1+random.IntN(10), true)
		w := newWorld(t, Config{Window: 24 * time.Hour, TipWait: 2 * time.Hour, Budget: 300}, 1+random.IntN(3))
		w.live(random, feed, time.Minute)

		var has [2][300]bool
		var tipped [300]bool
		var malformed, lone [2]int64
		for _, s := range feed {
			if s.ride < 0 {
				malformed[s.side]++
			} else {
				has[s.side][s.ride], tipped[s.ride] = true, tipped[s.ride] || s.tip
			}
		}
		want := map[string]event.Money{}
		for ride := range 300 {
			switch trip, fare := has[event.Trips][ride], has[event.Fares][ride]; {
			case trip && fare && tipped[ride]:
				want[fmt.Sprint(ride)] = event.Cents(int64(ride % 7 * 100))
			case trip && fare:
				want[fmt.Sprint(ride)] = event.Money{}
			case trip:
				lone[event.Trips]++
			case fare:
				lone[event.Fares]++
			}
		}
		require.Equal(t, want, w.audit())
		ledger := w.pipeline.Progress().Ledger
		require.Equal(t, malformed, [2]int64{ledger.Trips.Malformed, ledger.Fares.Malformed})
		require.Equal(t, lone, [2]int64{ledger.Trips.Unmatched, ledger.Fares.Unmatched})
	})
}

// With a budget and a window that are too small, which rides join depends on
// timing. Even so, recovery must never contradict what is in the stream.
func TestRecoveryNeverContradictsTheStream(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		feed := randomFeed(random, 300, 1+random.IntN(40), false)
		w := newWorld(t, Config{Window: time.Hour, TipWait: 30 * time.Minute, Budget: 3 + random.IntN(30)}, 1+random.IntN(3))
		w.live(random, feed, 25*time.Minute)
		tips := w.audit()

		// Each trip has exactly one outcome, and each tip that was not rejected arrived.
		outcomes, rejected := map[string]int{}, map[string]bool{}
		for _, out := range w.stream {
			var fare event.Fare
			_ = fare.UnmarshalJSON([]byte(out.Reject.Record)) // Garbage has no medallion.
			switch {
			case out.Kind == event.Predicted:
				outcomes[out.Ride.Trip.Medallion]++
			case out.Kind == event.Rejected && out.At.Side == event.Trips && out.Outcome == event.RecordUnmatched:
				key, err := event.ParseKey(event.Trips, []byte(out.Reject.Record))
				require.NoError(t, err)
				outcomes[key.Medallion]++
			case out.Kind == event.Rejected && fare.Tip.Valid:
				rejected[fare.Medallion] = true
			}
		}
		for _, s := range feed {
			name := fmt.Sprint(s.ride)
			if s.ride >= 0 && s.side == event.Trips {
				require.Equal(t, 1, outcomes[name], "trip %s", name)
			} else if s.tip {
				require.NotEqual(t, rejected[name], tips[name].Valid, "the tip of %s", name)
			}
		}
	})
}

// Producers send each partition long runs of records, so Kafka's times say little
// about the order of rides. Lone halves fill the budget many times over.
func TestASmallBudgetLosesNoRideOfABacklog(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		const rides = 1500
		partitions, run, lone := 1+random.IntN(4), []int{10, 500, rides}[random.IntN(3)], []int{1000, 30, 5}[random.IntN(3)]
		w := newWorld(t, Config{Window: 24 * time.Hour, TipWait: time.Hour, Budget: 40 + random.IntN(100)}, partitions)
		alike, tripsFirst := random.IntN(2) == 0, random.IntN(2) == 0
		type chunk struct {
			number int
			lane   event.Lane
		}
		chunks, whole := map[chunk][]sent{}, int64(0)
		for ride := range rides {
			missing, partition := random.IntN(2*lone), random.IntN(partitions)
			for _, side := range event.Sides {
				if !alike {
					partition = random.IntN(partitions)
				}
				at := chunk{ride / run, event.Lane{Side: side, Partition: int32(partition)}}
				if tripsFirst {
					at.number += rides * int(side)
				}
				if missing != int(side) {
					chunks[at] = append(chunks[at], sent{side: side, ride: ride, tip: true})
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
		require.Equal(t, [2]int64{whole, 0}, [2]int64{ledger.Predictions, ledger.Trips.Waiting + ledger.Fares.Waiting},
			"partitions %d, run %d, lone %d, alike %t, trips first %t, budget %d", partitions, run, lone, alike, tripsFirst, w.config.Budget)
		require.LessOrEqual(t, w.peak, w.config.Budget)
	})
}
