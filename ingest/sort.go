package ingest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"iter"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Sorted holds the rows of several files in order of pickup, with the halves of
// each ride next to each other. What does not fit in memory is in a temporary
// file that has no name, so nothing is left behind.
type Sorted struct {
	// Files describes each source, in the order of [Inputs.Sources].
	Files []File

	sources []*Source
	joinOn  decode.JoinKey
	byTime  *sorter
	stop    context.CancelFunc
}

// Sort reads every row. The caller must close the result.
func (in *Inputs) Sort(ctx context.Context) (*Sorted, error) {
	return in.sort(ctx, func(*Row) (bool, error) { return true, nil })
}

// SortHalves sorts only the rows that need a partner. It passes the others to whole as they are read.
func (in *Inputs) SortHalves(ctx context.Context, whole func(*event.Ride) error) (*Sorted, error) {
	return in.sort(ctx, func(row *Row) (bool, error) {
		if row.Whole() {
			return false, whole(&row.Ride)
		}
		return true, nil
	})
}

// sort keeps the rows for which keep says so.
func (in *Inputs) sort(ctx context.Context, keep func(*Row) (bool, error)) (*Sorted, error) {
	ctx, stop := context.WithCancel(ctx)
	s := &Sorted{
		Files:   make([]File, len(in.Sources)),
		sources: in.Sources,
		joinOn:  in.options.Mapping.JoinOn,
		byTime:  startSorter(ctx, compareItems),
		stop:    stop,
	}
	var byID *sorter // A fare that is found by its ride's id may not know when that ride began.
	if len(s.joinOn) > 0 {
		byID = startSorter(ctx, compareIDs)
	}

	var packer packer
	err := in.each(ctx, s.Files, func(row *Row) error {
		if kept, err := keep(row); !kept || err != nil {
			return err
		}
		it := packer.pack(row)
		packed := [2]string{it.packed[:packer.tripBytes], it.packed[packer.tripBytes:]}
		s.Files[row.Source].add(row, packed, s.twinsOf(&it, row))
		if row.Trip.RideID != "" {
			return byID.add(it)
		}
		return s.add(it)
	})
	if err != nil {
		stop()
	}
	if byID != nil {
		byID.finish()
	}
	if byID != nil && err == nil {
		err = s.addByRide(byID)
	}
	if err != nil {
		stop()
	}
	s.byTime.finish()
	if err != nil {
		return nil, err
	}
	for i, source := range in.Sources {
		s.Files[i].changes = source.database != nil
		if source.increment != nil {
			source.increment.next.Receipt = s.Files[i].Digests()
		}
	}
	return s, nil
}

// twinsOf counts the rows that an earlier run took from an item's table, and that nothing tells from it.
func (s *Sorted) twinsOf(it *item, row *Row) int {
	if row.Trip.Routing() != "" {
		return 0
	}
	return s.sources[it.source].increment.twinsOf(it.id)
}

func (s *Sorted) add(it item) error {
	s.Files[it.source].addIfAlone(&it)
	return s.byTime.add(it)
}

// addByRide gives all the items of a ride the pickup time of the first, so that they stay together.
func (s *Sorted) addByRide(byID *sorter) error {
	var first item
	for it := range byID.items {
		if it.id != first.id {
			first = it
		}
		it.pickup = first.pickup
		if err := s.add(it); err != nil {
			return err
		}
	}
	return byID.err()
}

// Close frees the sort's memory and disk.
func (s *Sorted) Close() { s.stop() }

// Rows yields each row, once. A row is valid until the next,
// and has a full key: one that came without gets a made-up one.
func (s *Sorted) Rows() iter.Seq2[*Row, error] {
	return ahead(func(yield func(*Row, error) bool) {
		var keys keyMaker
		var row Row
		for it := range s.byTime.items {
			it.unpack(&row)
			if keys.complete(&it, &row, s.twinsOf(&it, &row)); !yield(&row, nil) {
				return
			}
		}
		if err := s.byTime.err(); err != nil {
			yield(nil, err)
		}
	})
}

// item is a row on its way through the sort.
type item struct {
	pickup int64
	id     event.ID // of the key or, if there is none, of the whole row
	halves uint8
	source uint32
	line   uint64
	packed string
}

// The halves that an item may have.
const (
	tripHalf   = 1
	fareHalf   = 2
	bothHalves = tripHalf | fareHalf
)

// compareIDs puts the trips of a ride before its lone fares.
func compareIDs(a, b item) int {
	if order := bytes.Compare(a.id[:], b.id[:]); order != 0 {
		return order
	}
	trips := cmp.Compare(b.halves&tripHalf, a.halves&tripHalf)
	return cmp.Or(trips, cmp.Compare(a.source, b.source), cmp.Compare(a.line, b.line))
}

func compareItems(a, b item) int {
	if a.pickup != b.pickup {
		return cmp.Compare(a.pickup, b.pickup)
	}
	if order := bytes.Compare(a.id[:], b.id[:]); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.halves, b.halves), cmp.Compare(a.source, b.source), cmp.Compare(a.line, b.line))
}

const itemHeader = 8 + 16 + 1 + 4 + 8

func (it item) encode() ([]byte, error) {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, itemHeader+len(it.packed)), uint64(it.pickup))
	b = binary.LittleEndian.AppendUint32(append(append(b, it.id[:]...), it.halves), it.source)
	return append(binary.LittleEndian.AppendUint64(b, it.line), it.packed...), nil
}

func decodeItem(b []byte) (item, error) {
	return item{
		pickup: int64(binary.LittleEndian.Uint64(b)), id: event.ID(b[8:24]), halves: b[24],
		source: binary.LittleEndian.Uint32(b[25:]), line: binary.LittleEndian.Uint64(b[29:]), packed: string(b[itemHeader:]),
	}, nil
}

type packer struct {
	buffer    []byte
	keys      decode.ContentKeys
	tripBytes int // of the last row
}

func (p *packer) pack(row *Row) item {
	it := item{
		pickup: row.Trip.Pickup.Seconds(),
		id:     idOf(row, &p.keys),
		halves: halvesOf(row),
		source: uint32(row.Source),
		line:   uint64(row.Line),
	}
	p.buffer = p.buffer[:0]
	if row.Holds[event.Trips] {
		p.buffer = event.TripColumns.Pack(p.buffer, &row.Trip)
	}
	if p.tripBytes = len(p.buffer); row.Holds[event.Fares] {
		p.buffer = event.FareColumns.Pack(p.buffer, &row.Fare)
	}
	it.packed = string(p.buffer)
	return it
}

func idOf(row *Row, keys *decode.ContentKeys) event.ID {
	if row.Trip.Routing() == "" {
		return keys.Of(row.Ride)
	}
	return row.Trip.ID()
}

func halvesOf(row *Row) (halves uint8) {
	if row.Holds[event.Trips] {
		halves |= tripHalf
	}
	if row.Holds[event.Fares] {
		halves |= fareHalf
	}
	return halves
}

func (it *item) unpack(row *Row) {
	holds := [2]bool{it.halves&tripHalf != 0, it.halves&fareHalf != 0}
	*row = Row{Holds: holds, Source: int(it.source), Line: int(it.line)}
	packed := it.packed
	if row.Holds[event.Trips] {
		packed = event.TripColumns.Unpack(packed, &row.Trip)
	}
	if row.Holds[event.Fares] {
		event.FareColumns.Unpack(packed, &row.Fare)
		row.Trip.Key = row.Fare.Key
	}
	row.due = row.Trip.Pickup
	if row.Trip.RideID != "" {
		row.due = event.Wall(time.Unix(it.pickup, 0).UTC())
	}
}
