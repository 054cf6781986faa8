package operators

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/event"
)

// stage is how far a ride has come. The store holds these numbers.
type stage uint8

const (
	absent  stage = iota // the join knows nothing of the ride
	waiting              // it lacks its trip or its fare
	open                 // it has been predicted, and awaits its tip
	settled              // it is remembered whole, so that later records can be compared with it
	onlyID               // it is remembered just well enough not to be counted again

	stages = iota
)

// rideKey says where a ride is kept.
type rideKey struct {
	id     event.ID
	pickup int64 // seconds on the wall clock
}

// entry is all that the join knows of one ride.
type entry struct {
	rideKey
	stage stage
	// halves are the packed trip and fare, with the changes that later records brought.
	halves [2]string
	// seen is the digests of the records of each half, once that has had more than one.
	seen digests

	// While the ride waits:
	waits   [2]wait
	tipOnly bool // the fare has no amount yet
	final   bool // the fare awaits no tip; also set for an undated id whose ride had one

	// Once it has been predicted:
	since    Millis // in this stage
	score    string // packed [event.ScoreColumns]
	place    string // packed [event.PlaceColumns]
	revision int64
	fromFile bool

	counted share // of the table's usage
}

// wait is what is known of a half while it waits for its partner.
type wait struct {
	at        event.Position
	since     Millis
	replay    event.ReplayID
	merged    []event.Merge
	misplaced bool
}

func (e *entry) has(side event.Side) bool { return e.halves[side] != "" }

// whole reports whether the ride has all that a prediction needs.
func (e *entry) whole() bool { return e.has(event.Trips) && e.has(event.Fares) && !e.tipOnly }

// awaitsTip reports whether a tip would settle the ride, and not revise it.
func (e *entry) awaitsTip() bool { return e.stage == open || e.stage == waiting && !e.final }

// size is about what the entry takes in the store, with its key and its timer, before compression.
func (e *entry) size() int64 {
	const overhead = 56
	return int64(overhead + len(e.halves[0]) + len(e.halves[1]) + len(e.seen) + len(e.score) + len(e.place))
}

// mostRecords bounds what an entry keeps of its records, so that no ride grows without end.
// The latest are kept.
const mostRecords = 64

// noteMerge adds a record to those that a waiting half includes.
func (w *wait) noteMerge(merge event.Merge) {
	latest := w.merged[max(0, len(w.merged)+1-mostRecords):]
	w.merged = append(slices.Clip(latest), merge) // An older copy of the entry may be on its way to the store.
}

// noteRecord lets the ride recognise a record if it comes again. Call it before the half changes.
func (e *entry) noteRecord(side event.Side, identity string) {
	if !e.seen.anyOf(side) {
		e.seen = e.seen.with(side, e.halves[side]) // The half is still its first record.
	}
	e.seen = e.seen.with(side, identity)
}

// hasSeen reports whether a record equals an earlier one.
func (e *entry) hasSeen(side event.Side, identity string) bool {
	return e.seen.has(side, identity) || identity == e.halves[side]
}

// digests is a run of digests of records, oldest first. The lowest bit of each is its side.
type digests string

const digestBytes = 8

func digestOf(side event.Side, packed string) digests {
	return digests(binary.LittleEndian.AppendUint64(nil, xxhash.Sum64String(packed)<<1|uint64(side)))
}

func (d digests) any(match func(digests) bool) bool {
	for ; len(d) >= digestBytes; d = d[digestBytes:] {
		if match(d[:digestBytes]) {
			return true
		}
	}
	return false
}

func (d digests) has(side event.Side, packed string) bool {
	sought := digestOf(side, packed)
	return d.any(func(one digests) bool { return one == sought })
}

func (d digests) anyOf(side event.Side) bool {
	return d.any(func(one digests) bool { return event.Side(one[0]&1) == side })
}

func (d digests) with(side event.Side, packed string) digests {
	if d.has(side, packed) {
		return d
	}
	d += digestOf(side, packed)
	return d[max(0, len(d)-mostRecords*digestBytes):]
}

// without leaves out the records of one side.
func (d digests) without(side event.Side) (rest digests) {
	for ; len(d) >= digestBytes; d = d[digestBytes:] {
		if event.Side(d[0]&1) != side {
			rest += d[:digestBytes]
		}
	}
	return rest
}
