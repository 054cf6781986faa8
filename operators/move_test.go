package operators

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

const fleetPartitions = 6

// partitionOf places a medallion of [sent], which is the number of its ride.
func partitionOf(routing string) int32 {
	ride, _ := strconv.Atoi(routing)
	return int32(ride % fleetPartitions)
}

// shardedWorld is one Kafka and one clock, and a world for each shard.
type shardedWorld struct {
	*world  // only publishes
	shards  []*world
	earlier []Output // of the shards before the last move
}

func newShardedWorld(t *testing.T, config Config, shards int) *shardedWorld {
	s := &shardedWorld{world: newWorld(t, config, fleetPartitions)}
	s.shards = s.newShards(shards)
	s.restartAll()
	return s
}

func (s *shardedWorld) newShards(count int) (shards []*world) {
	config := s.config
	config.Shards = count
	for shard := range count {
		w := newWorld(s.t, config, 0)
		w.logs, w.replays = s.logs, s.replays
		for _, lane := range s.lanes {
			if int(lane.Partition)%count == shard {
				w.lanes = append(w.lanes, lane)
			}
		}
		shards = append(shards, w)
	}
	return shards
}

func (s *shardedWorld) restartAll() {
	for _, w := range s.shards {
		w.restart()
		w.pipeline.Model = model.Builtin()
	}
}

func (s *shardedWorld) send(side event.Side, partition int32, ride int, fields fields, replay event.ReplayID) {
	value := sent{ride: ride, fields: fields}.value()
	s.publish(event.Lane{Side: side, Partition: partition}, Record{Value: value, Replay: replay})
}

// drain has every shard read all there is, after some time.
func (s *shardedWorld) drain(after time.Duration) {
	s.now += after.Milliseconds()
	for _, w := range s.shards {
		w.now = s.now
		w.run(func(event.Lane) int { return 1000 })
	}
}

// move stops the shards, and starts others from checkpoints of what a move gave them.
func (s *shardedWorld) move(count int, forget DriversRides) Moved {
	move := Move{Partition: partitionOf, Forget: forget}
	for _, w := range s.shards {
		w.checkpoint()
		w.restart()
		s.earlier = append(s.earlier, w.stream...)
		move.From = append(move.From, w.pipeline)
	}
	s.shards = s.newShards(count)
	for _, w := range s.shards {
		w.pipeline = NewPipeline(w.config, w.store, &atlas.Atlas{}, nil)
		move.To = append(move.To, w.pipeline)
	}
	moved, err := move.Run(s.t.Context())
	require.NoError(s.t, err)
	for _, w := range s.shards {
		w.checkpoint()
	}
	s.restartAll()
	return moved
}

// outcome is all that a user sees of some shards.
type outcome struct {
	Outputs    map[string][]string // by message id
	Ledger     Ledger
	Accuracy   Accuracies
	Recent     Accuracy
	Remembered int64
	Tallies    map[event.ReplayID]Tally
	Replaying  map[event.ReplayID]int
	Reports    map[string]report.Result
}

func (s *shardedWorld) outcome() outcome {
	o := outcome{
		Outputs: map[string][]string{}, Tallies: map[event.ReplayID]Tally{}, Replaying: map[event.ReplayID]int{},
		Reports: map[string]report.Result{},
	}
	outputs, sums := s.earlier, report.NewSet()
	for _, w := range s.shards {
		outputs = slices.Concat(outputs, w.stream)
		require.NoError(s.t, sums.Merge(w.pipeline.Reports.Append(nil)))
		progress := w.pipeline.Progress()
		o.Ledger.Add(progress.Ledger)
		o.Recent.Add(progress.Recent)
		o.Remembered += progress.Remembered.Rides
		for _, accuracy := range progress.Accuracy {
			o.Accuracy.Add(accuracy)
		}
		for _, tally := range progress.Tallies {
			tally.Add(o.Tallies[tally.Replay])
			o.Tallies[tally.Replay] = tally
		}
		for replay, halves := range progress.Replaying {
			o.Replaying[replay] += halves
		}
		for _, row := range w.pipeline.Reports.Result(mustFind(s.t, report.Hourly), -1<<62).Rows {
			require.GreaterOrEqual(s.t, row[2], int64(0), "a shard has taken away a ride that another had counted")
		}
	}
	for _, out := range outputs {
		content := out.Verdict() + out.Reject.Record
		if out.Kind != event.Rejected {
			content = asJSON(&out.Ride)
		}
		o.Outputs[out.MessageID()] = append(o.Outputs[out.MessageID()], content)
	}
	for _, r := range report.Catalogue {
		o.Reports[r.Name] = sums.Result(r, 0)
	}
	return o
}

func mustFind(t *testing.T, name string) *report.Report {
	r, err := report.Find(name)
	require.NoError(t, err)
	return r
}

// The waits are short, so that halves are given up, tips come late, and rides and files are forgotten.
func TestReshardingChangesNoOutcome(t *testing.T) {
	forSeeds(t, func(t *testing.T, random *rand.Rand) {
		config := Config{Window: time.Minute, TipWait: 20 * time.Second, Remember: 30 * time.Second}
		config.Budget = 1 + random.IntN(30)
		anyCount := func() int { return 1 + random.IntN(fleetPartitions) }
		steady, changing := newShardedWorld(t, config, 1), newShardedWorld(t, config, anyCount())
		feed := randomFeed(random, 40, 1+random.IntN(30), revisedRecords)
		for _, s := range feed {
			replay := event.ReplayID(max(0, s.ride%5-2))
			for _, w := range []*shardedWorld{steady, changing} {
				w.send(s.side, partitionOf(fmt.Sprint(max(s.ride, 0))), s.ride, s.fields, replay)
			}
			moves := random.IntN(30) == 0
			if moves { // with a record unread
				assert.Zero(t, changing.move(anyCount(), DriversRides{}).Misplaced)
			}
			for _, w := range []*shardedWorld{steady, changing} {
				w.drain(0) // A record that is read late takes the time of its shard's latest.
				w.drain(time.Second)
			}
			if moves {
				require.Equal(t, steady.outcome(), changing.outcome())
			}
		}
		steady.drain(time.Hour)
		changing.drain(time.Hour)
		require.Equal(t, steady.outcome(), changing.outcome())
	})
}

var (
	untipped = fields{"payment_type": `"CRD"`, "fare_amount": "10"}
	aTip     = fields{"tip_amount": "2"}
)

func TestHalvesThatCameOnAnyPartitionGoToTheShardOfTheirKey(t *testing.T) {
	s := newShardedWorld(t, withBudget(2), 1)
	for ride := range 12 {
		s.send(event.Trips, 0, ride, nil, 0)
	}
	s.drain(0)
	s.move(3, DriversRides{})
	for ride := range 6 {
		s.send(event.Fares, int32(ride), ride, untipped, 0)
	}
	s.drain(0)
	assert.EqualValues(t, 6, s.outcome().Ledger.Predictions)

	// The others are given up by shards that do not read their partition, and a crash must not repeat that.
	s.drain(48 * time.Hour)
	before := s.outcome()
	assert.EqualValues(t, 6, before.Ledger.Trips.Unmatched)
	s.restartAll()
	s.drain(0)
	assert.Equal(t, before, s.outcome())
}

func TestMisplacedHalvesMeetOrEndAsTheyWould(t *testing.T) {
	s := newShardedWorld(t, withBudget(1), 2)
	s.send(event.Trips, 0, 8, nil, 0) // waits alone, and is older than the rest
	s.send(event.Trips, 0, 1, nil, 0) // is parted from its fare
	s.send(event.Fares, 1, 1, untipped, 0)
	for partition := range int32(2) {
		s.send(event.Trips, partition, 2, nil, 0) // comes twice
		s.send(event.Trips, partition, 3, nil, 0) // is predicted twice
		s.send(event.Fares, partition, 3, untipped, 0)
	}
	s.drain(0)
	s.move(1, DriversRides{})
	s.move(1, DriversRides{})
	s.drain(0)
	assert.EqualValues(t, 3, s.outcome().Ledger.Predictions, "the parted halves join with no further record")
	s.restartAll()
	s.send(event.Fares, 0, 2, untipped, 0)
	s.drain(0)
	s.drain(48 * time.Hour)
	assert.Equal(t, Ledger{
		Trips: Account{Read: 6, Joined: 4, Unmatched: 2}, Fares: Account{Read: 4, Joined: 4}, Predictions: 4, Settled: 4,
	}, s.outcome().Ledger)
}

func TestAMoveCountsTheRidesThatAnotherPartitionerPlaced(t *testing.T) {
	s := newShardedWorld(t, withBudget(0), 2)
	for _, side := range event.Sides {
		s.send(side, 0, 1, untipped, 0)
	}
	s.drain(0)
	assert.Zero(t, s.move(2, DriversRides{}).Misplaced)
	assert.EqualValues(t, 1, s.move(3, DriversRides{}).Misplaced)
}

func TestIDsAreCopiedOnlyToShardsThatMayNeedThem(t *testing.T) {
	s := newShardedWorld(t, withBudget(0), 2)
	for _, side := range event.Sides {
		s.send(side, 1, 1, untipped, 7)
	}
	s.drain(0)
	s.drain(30 * 24 * time.Hour)
	assert.EqualValues(t, 2, s.move(6, DriversRides{}).CopiedIDs)
	assert.Zero(t, s.move(1, DriversRides{}).CopiedIDs)
	assert.EqualValues(t, 1, s.shards[0].pipeline.Progress().Remembered.IDs)
}

func TestAForgottenDriverLeavesOnlySums(t *testing.T) {
	const cab = 987654
	for _, driver := range []event.Driver{{Medallion: fmt.Sprint(cab)}, {License: "SOMEONE"}} {
		s := newShardedWorld(t, withBudget(2), 2)
		send := func(side event.Side, minute int, more string, replay event.ReplayID) {
			const record = `{"medallion":"%d","hack_license":"SOMEONE","pickup_datetime":"2013-01-01 10:%02d:00"%s}`
			s.publish(event.Lane{Side: side}, Record{Value: fmt.Appendf(nil, record, cab, minute, more), Replay: replay})
		}
		for _, side := range event.Sides {
			send(side, 1, `,"fare_amount":5,"payment_type":"CRD","tip_amount":1`, 0)
			send(side, 2, `,"fare_amount":5`, 0)
			send(side, 3, `,"fare_amount":5`, 7)
			s.send(side, 0, 6, untipped, 0)
		}
		send(event.Trips, 4, "", 7)
		s.drain(0)
		before := s.outcome()

		known, held := DriversRides{Driver: driver, IDs: map[event.ID]bool{}}, Held{}
		for _, w := range s.shards {
			require.NoError(t, w.pipeline.Gather(t.Context(), &known, &held))
		}
		assert.Equal(t, Held{Rides: 3, Halves: 1}, held)
		s.move(2, known)
		stored := fmt.Sprintf("%s %s", s.shards[0].stored, s.shards[0].snapshot)
		assert.NotContains(t, stored, fmt.Sprint(cab))
		assert.NotContains(t, stored, "SOMEONE")

		after := s.outcome()
		assert.Equal(t, [][]any{{"6", int64(1)}}, after.Reports["busy-medallions"].Rows)
		assert.Equal(t, [][]any{{int64(2013), int64(1), int64(4), int64(1)}}, after.Reports["medallions-by-month"].Rows)
		assert.Equal(t, before.Reports[report.Hourly], after.Reports[report.Hourly])
		assert.Equal(t, before.Accuracy, after.Accuracy)
		assert.Empty(t, after.Replaying)

		// The other ride still takes its tip, and the file's is not counted again.
		s.send(event.Fares, 0, 6, aTip, 0)
		send(event.Trips, 3, `,"fare_amount":5`, 8)
		s.drain(0)
		s.drain(48 * time.Hour)
		assert.Equal(t, Ledger{
			Trips: Account{Read: 6, Joined: 4, Duplicate: 1, Skipped: 1}, Fares: Account{Read: 5, Joined: 4, Settling: 1},
			Predictions: 4, Settled: 4,
		}, s.outcome().Ledger)
		assert.Len(t, s.outcome().Outputs, len(before.Outputs)+2)
	}
}
