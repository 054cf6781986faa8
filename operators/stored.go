package operators

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// The store has two kinds of key, which its first byte tells apart:
//
//	<1 + queue> <number>      a page of timers
//	'r' <pickup> <ride id>    an entry
//
// An entry starts with its stage. What is stored in another way takes a new number there.
const ridePrefix = 'r'

var errMissingPage = fmt.Errorf("%w: a page of timers is missing", ErrDamaged)

func (k pageKey) appendTo(b []byte) []byte {
	return binary.BigEndian.AppendUint64(append(b, 1+byte(k.queue)), uint64(k.number))
}

func appendRideKey(b []byte, key rideKey) []byte {
	const sign = 1 << 63 // With it flipped, times before 1970 sort first.
	b = binary.BigEndian.AppendUint64(append(b, ridePrefix), uint64(key.pickup)^sign)
	return append(b, key.id[:]...)
}

// writePage writes each timer's times as differences from the one before.
func writePage(w *codec.Writer, timers []timer) {
	var before timer
	for _, t := range timers {
		w.Raw(t.id[:])
		w.Int(t.pickup - before.pickup)
		w.Int(t.since - before.since)
		before = t
	}
}

func loadPage(store Store, key pageKey) ([]timer, error) {
	value, err := store.Get(key.appendTo(nil))
	if err != nil {
		return nil, err
	}
	return readPage(value)
}

func readPage(value string) (timers []timer, err error) {
	r := codec.NewReader([]byte(value))
	var t timer
	for r.More() {
		t.id = readID(r)
		t.pickup += r.Int()
		t.since += r.Int()
		timers = append(timers, t)
	}
	return timers, r.Err()
}

// write writes nothing for an entry that is absent.
func (e *entry) write(w *codec.Writer) {
	if e.stage == absent {
		return
	}
	w.Int(int64(e.stage))
	w.Text(string(e.seen))
	w.Bool(e.final)
	trip, fare := e.halves[event.Trips], e.halves[event.Fares]
	shared := sharedPrefix(trip, fare) // Both start with the ride's key.
	w.Text(trip)
	w.Count(shared)
	w.Text(fare[shared:])
	if e.stage != waiting {
		w.Int(e.since)
		w.Text(e.score)
		w.Text(e.place)
		w.Int(e.revision)
		w.Bool(e.fromFile)
		return
	}
	w.Bool(e.tipOnly)
	for _, side := range event.Sides {
		if e.has(side) {
			e.waits[side].write(w)
		}
	}
}

func sharedPrefix(a, b string) (bytes int) {
	for bytes < min(len(a), len(b)) && a[bytes] == b[bytes] {
		bytes++
	}
	return bytes
}

// loadEntry reads the entry of a ride, given its key in both forms.
func loadEntry(store Store, key rideKey, encodedKey []byte) (entry, error) {
	value, err := store.Get(encodedKey)
	if value == "" {
		return entry{}, err
	}
	e := entry{rideKey: key}
	r := codec.NewReader([]byte(value))
	e.read(r)
	if err := r.End(); err != nil {
		return entry{}, fmt.Errorf("ride %s: %w", key.id, err)
	}
	e.counted = share{e.stage, e.size()}
	return e, nil
}

func (e *entry) read(r *codec.Reader) {
	number := r.Int()
	if number <= int64(absent) || number >= stages {
		r.UnknownTag("ride", number)
	}
	e.stage, e.seen, e.final = stage(number), digests(r.Text()), r.Bool()
	trip := r.Block()
	shared := int(r.UpTo(int64(len(trip))))
	fare := slices.Concat(trip[:shared], r.Block())
	e.halves[event.Trips] = checked(r, trip, event.TripColumns.CheckPacked)
	e.halves[event.Fares] = checked(r, fare, event.FareColumns.CheckPacked)
	if e.stage != waiting {
		e.since = r.Int()
		e.score = checked(r, r.Block(), event.ScoreColumns.CheckPacked)
		e.place = checked(r, r.Block(), event.PlaceColumns.CheckPacked)
		e.revision, e.fromFile = r.Int(), r.Bool()
		if e.stage != onlyID && (!e.whole() || e.score == "" || e.place == "") {
			r.Damaged("a predicted ride lacks a part")
		}
		return
	}
	e.tipOnly = r.Bool()
	for _, side := range event.Sides {
		if e.has(side) {
			e.waits[side].read(r, side)
		}
	}
}

// checked returns a packed event, or "" for none, which the join may trust from then on.
func checked(r *codec.Reader, packed []byte, check func([]byte) error) string {
	if len(packed) > 0 {
		r.Fail(check(packed))
	}
	return string(packed)
}

func (h *wait) write(w *codec.Writer) {
	writePosition(w, h.at)
	w.Int(h.since)
	w.Int(int64(h.replay))
	w.Bool(h.misplaced)
	w.Count(len(h.merged))
	for _, merge := range h.merged {
		writePosition(w, merge.At)
		w.Int(int64(merge.Outcome))
	}
}

func (h *wait) read(r *codec.Reader, side event.Side) {
	h.at, h.since, h.replay, h.misplaced = readPosition(r), r.Int(), event.ReplayID(r.Int()), r.Bool()
	if h.at.Side != side {
		r.Damaged("a half is of the other topic")
	}
	for range r.Entries() {
		h.merged = append(h.merged, event.Merge{At: readPosition(r), Outcome: readOutcome(r)})
	}
}

func readID(r *codec.Reader) (id event.ID) {
	copy(id[:], r.Raw(len(id)))
	return id
}

func readOutcome(r *codec.Reader) event.Outcome {
	return event.Outcome(r.UpTo(int64(event.LastOutcome)))
}

func writePosition(w *codec.Writer, at event.Position) {
	w.Int(int64(at.Side))
	w.Int(int64(at.Partition))
	w.Int(at.Offset)
}

func readPosition(r *codec.Reader) (at event.Position) {
	at.Side = event.Side(r.UpTo(int64(event.Fares)))
	at.Partition = int32(r.UpTo(math.MaxInt32))
	at.Offset = r.Int()
	return at
}
