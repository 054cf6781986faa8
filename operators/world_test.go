package operators

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

// world stands in for Kafka, the output stream, the checkpoint store and the clock.
type world struct {
	t        *testing.T
	config   Config
	now      Millis
	lanes    []event.Lane
	logs     map[event.Lane][]*Record // nil where a transaction left a gap
	replays  map[event.ReplayID][]event.Position
	pipeline *Pipeline
	next     map[event.Lane]int64 // to fetch

	stream   []Output
	snapshot Snapshot
	covered  int // of stream, by snapshot
	peak     int // of the largest table
	starts   int
}

func newWorld(t *testing.T, config Config, partitions int) *world {
	w := &world{t: t, config: config, now: 1_700_000_000_000, logs: map[event.Lane][]*Record{},
		replays: map[event.ReplayID][]event.Position{}}
	for _, side := range event.Sides {
		for partition := range int32(partitions) {
			w.lanes = append(w.lanes, event.Lane{Side: side, Partition: partition})
		}
	}
	w.restart()
	return w
}

func (w *world) publish(lane event.Lane, r Record) {
	w.now++
	r.Offset, r.Time, r.Arrived = int64(len(w.logs[lane])), w.now, w.now
	w.logs[lane] = append(w.logs[lane], &r)
}

func (w *world) endReplay(id event.ReplayID) {
	for _, lane := range w.lanes {
		w.replays[id] = append(w.replays[id], event.Position{Lane: lane, Offset: int64(len(w.logs[lane]))})
	}
	w.pipeline.EndReplay(id, w.replays[id])
}

// fetch feeds a lane at most size records, if it wants any, and reports whether
// that took it further.
func (w *world) fetch(lane event.Lane, size int) bool {
	if !w.pipeline.Wants(lane) {
		return false
	}
	log, from := w.logs[lane], w.next[lane]
	batch := Batch{Next: min(from+int64(size), int64(len(log)))}
	if batch.Behind = batch.Next < int64(len(log)); !batch.Behind {
		batch.CompleteAt = w.now
	}
	for _, r := range log[from:batch.Next] {
		if r != nil {
			batch.Records = append(batch.Records, *r)
			new(Decoder).Decode(lane.Side, &batch.Records[len(batch.Records)-1])
		}
	}
	w.next[lane] = batch.Next
	return w.pipeline.Feed(lane, batch)
}

// advance takes some steps, and checks the ledger after each.
func (w *world) advance(steps int) (taken int) {
	for taken < steps && w.pipeline.Advance(1, func(out *Output) { w.stream = append(w.stream, *out) }) == 1 {
		taken++
		j := w.pipeline.join
		w.peak = max(w.peak, j.waiting[0].len(), j.waiting[1].len(), j.open.len()-1, j.settled.len())
		for _, side := range event.Sides {
			if a := j.ledger.Side(side); a.Read != a.Joined+a.Settling+a.Malformed+a.Duplicate+a.Unmatched+int64(j.waiting[side].len()) {
				w.t.Fatalf("the %s do not balance: %+v with %d waiting", side, *a, j.waiting[side].len())
			}
		}
	}
	return taken
}

// run fetches and advances until nothing moves. size gives each lane's batch.
func (w *world) run(size func(event.Lane) int) {
	// A round that moves nothing may still have made a lane want more.
	for idle := 0; idle < 2; idle++ {
		moved := false
		for _, lane := range w.lanes {
			if n := size(lane); n > 0 {
				moved = w.fetch(lane, n) || moved
			}
		}
		if w.advance(1<<30) > 0 || moved {
			idle = -1
		}
	}
}

func (w *world) checkpoint() { w.snapshot, w.covered = w.pipeline.Snapshot(), len(w.stream) }

// nextModel gives each start another model, as a promotion just before a crash would.
func (w *world) nextModel() *model.Model {
	next := *model.Builtin()
	next.Name, next.FlatRate = fmt.Sprint("start", w.starts), 0.2+0.01*float64(w.starts)
	w.starts++
	return &next
}

// restart loses all but the last checkpoint and the stream.
func (w *world) restart() {
	w.pipeline, w.next = NewPipeline(w.config, &atlas.Atlas{}, w.nextModel()), map[event.Lane]int64{}
	if w.snapshot != nil {
		require.NoError(w.t, w.pipeline.Restore(w.snapshot))
	}
	w.pipeline.Recover(func(yield func(event.Receipt, []byte) bool) {
		for _, out := range w.stream[w.covered:] {
			receipt, err := event.ParseReceipt(out.MessageID(), out.Verdict())
			require.NoError(w.t, err)
			var message []byte
			if out.Ride.Model != "" {
				message = event.PredictionColumns.AppendJSON(nil, &out.Ride)
			}
			yield(receipt, message)
		}
	})
	for _, lane := range w.lanes {
		w.next[lane] = w.pipeline.AddLane(event.Position{Lane: lane})
	}
	for id, ends := range w.replays {
		w.pipeline.EndReplay(id, ends)
	}
}
