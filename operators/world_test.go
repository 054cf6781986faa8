package operators

import (
	"fmt"
	"iter"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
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

	topic    decode.Topic
	decoders [2]*decode.Decoder
	store    *memoryStore
	outage   map[event.Lane]Outage // that the next fetch ends

	stream   []Output
	snapshot Snapshot
	stored   map[string]string // with the snapshot
	covered  int               // of stream, by snapshot
	starts   int
}

func newWorld(t *testing.T, config Config, partitions int) *world {
	w := &world{t: t, config: config, now: 1_700_000_000_000, logs: map[event.Lane][]*Record{},
		replays: map[event.ReplayID][]event.Position{}, outage: map[event.Lane]Outage{}}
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
	if w.config.OneTopic {
		w.logs[event.Lane{Side: lane.Side.Other(), Partition: lane.Partition}] = w.logs[lane]
	}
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
	batch := Batch{Next: min(from+int64(size), int64(len(log))), Outage: w.outage[lane]}
	delete(w.outage, lane)
	if batch.Behind = batch.Next < int64(len(log)); !batch.Behind {
		batch.CompleteAt = w.now
	}
	for _, r := range log[from:batch.Next] {
		if r != nil {
			if record, mine := w.decode(lane.Side, *r); mine {
				batch.Records = append(batch.Records, record)
			}
		}
	}
	w.next[lane] = batch.Next
	return w.pipeline.Feed(lane, batch)
}

// decode reports whether a record is for a side's lane, as on one topic it may not be.
func (w *world) decode(side event.Side, r Record) (Record, bool) {
	scope := decode.ScopeOf(side)
	if w.config.OneTopic {
		scope = decode.OfRides
	}
	if w.decoders[side] == nil {
		w.decoders[side] = w.topic.NewDecoder(scope)
	}
	read, fault := w.decoders[side].Decode(w.t.Context(), r.Value)
	new(Packer).SetEvent(side, &r, read, fault)
	onlyTrip := fault == nil && !read.Holds[event.Fares]
	return r, !w.config.OneTopic || onlyTrip == (side == event.Trips)
}

// down makes Kafka unreachable for a while.
func (w *world) down(length time.Duration) {
	for _, lane := range w.lanes {
		w.outage[lane] = Outage{w.now, w.now + length.Milliseconds()}
	}
	w.now += length.Milliseconds()
}

// advance takes some steps, and checks the ledger and the memory after each.
func (w *world) advance(steps int) (taken int) {
	for taken < steps && w.pipeline.Advance(1, func(out *Output) { w.stream = append(w.stream, *out) }) == 1 {
		taken++
		j := w.pipeline.join
		// A step can change a ride and its twin.
		if held := len(j.rides.fresh.entries); w.config.Budget > 0 && held > w.config.Budget+1 {
			w.t.Fatalf("%d rides are in memory, over the budget", held)
		}
		for _, side := range event.Sides {
			if a := j.ledger.Side(side); a.Read != a.Joined+a.Settling+a.Revising+a.Rejected()+a.Waiting+a.Skipped {
				w.t.Fatalf("the %s do not balance: %+v", side, *a)
			}
		}
	}
	require.NoError(w.t, w.pipeline.Err())
	return taken
}

// run fetches and advances until nothing moves. size gives each lane's batch.
func (w *world) run(size func(event.Lane) int) {
	for moved := true; moved; {
		moved = false
		for _, lane := range w.lanes {
			if n := size(lane); n > 0 {
				moved = w.fetch(lane, n) || moved
			}
		}
		moved = w.advance(1<<30) > 0 || moved
	}
}

func (w *world) checkpoint() {
	snapshot := w.pipeline.Snapshot()()
	for name, part := range snapshot {
		if part == nil {
			snapshot[name] = w.snapshot[name]
		}
	}
	require.NoError(w.t, w.store.finish())
	w.snapshot, w.stored, w.covered = snapshot, maps.Clone(w.store.values), len(w.stream)
}

// nextModel gives each start another model, as a promotion just before a crash would.
func (w *world) nextModel() *model.Model {
	next := *model.Builtin()
	next.Name, next.FlatRate = fmt.Sprint("start", w.starts), 0.2+0.01*float64(w.starts)
	w.starts++
	return &next
}

// restart loses all but the last checkpoint and the stream.
func (w *world) restart() {
	w.store = newMemoryStore(w.stored)
	w.pipeline, w.next = NewPipeline(w.config, w.store, &atlas.Atlas{}, w.nextModel()), map[event.Lane]int64{}
	if w.snapshot != nil {
		require.NoError(w.t, w.pipeline.Restore(w.snapshot))
	}
	w.pipeline.Recover(func(yield func(event.Receipt, []byte) bool) {
		for _, out := range w.stream[w.covered:] {
			receipt, err := event.ParseReceipt(out.MessageID(), out.Verdict())
			require.NoError(w.t, err)
			var message []byte
			if out.Ride.Model != "" {
				message = out.Ride.AppendJSON(nil)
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

// memoryStore is as slow as a store may be: it does a write only when that is waited for.
type memoryStore struct {
	values  map[string]string
	pending iter.Seq2[[]byte, []byte]
	failure error
}

func newMemoryStore(values map[string]string) *memoryStore {
	s := &memoryStore{values: map[string]string{}}
	maps.Copy(s.values, values)
	return s
}

func (s *memoryStore) Get(key []byte) (string, error) {
	if s.failure != nil {
		return "", s.failure
	}
	return s.values[string(key)], nil
}

func (s *memoryStore) Write(changes iter.Seq2[[]byte, []byte]) func() error {
	if s.pending != nil {
		panic("a write began before the last had ended")
	}
	s.pending = changes
	return s.finish
}

func (s *memoryStore) finish() error {
	if s.pending == nil || s.failure != nil {
		return s.failure
	}
	var last string
	for key, value := range s.pending {
		if string(key) <= last {
			return fmt.Errorf("the key %x follows %x", key, last)
		}
		if last = string(key); len(value) == 0 {
			delete(s.values, last)
		} else {
			s.values[last] = string(value)
		}
	}
	s.pending = nil
	return nil
}
