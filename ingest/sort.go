package ingest

import (
	"context"
	"iter"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Sorted holds the rows of several files in order of pickup, with the halves of
// each ride next to each other. What does not fit in memory is in a temporary
// file that has no name, so nothing is left behind.
type Sorted struct {
	// Files describes each source, in the order of [Inputs.Sources].
	Files []File

	ctx     context.Context
	sources []*Source
	joinOn  decode.JoinKey
	byTime  *sorter
}

// Sort reads every row. The caller must close the result, to which the context applies until then.
func (in *Inputs) Sort(ctx context.Context) (*Sorted, error) { return in.SortHalves(ctx, nil) }

// SortHalves sorts only the rows that need a partner. It passes the others to whole, one at a time
// and in the order of their files. If that is nil, it sorts them too.
func (in *Inputs) SortHalves(ctx context.Context, whole func(*event.Ride) error) (*Sorted, error) {
	s := &Sorted{
		Files:   make([]File, len(in.Sources)),
		ctx:     ctx,
		sources: in.Sources,
		joinOn:  in.options.Mapping.JoinOn,
		byTime:  newSorter(byTime),
	}
	if err := s.fill(in, whole); err != nil {
		s.Close()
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

func (s *Sorted) fill(in *Inputs, whole func(*event.Ride) error) error {
	byRide := newSorter(byID) // A fare that is found by its ride's id may not know when that ride began.
	defer byRide.close()
	atOnce := in.passesAtOnce()
	if whole != nil {
		atOnce = 1
	}
	err := in.each(s.ctx, s.Files, atOnce, func() visitor {
		var keys decode.ContentKeys
		var packed packer
		return func(row *Row) error {
			if whole != nil && row.Whole() {
				return whole(&row.Ride)
			}
			it := itemOf(row, &keys)
			packed.pack(row)
			s.Files[row.Source].add(row, packed.halves, s.twinsOf(&it, row))
			if row.Trip.RideID != "" {
				return byRide.add(&it, packed.both)
			}
			return s.add(&it, packed.both)
		}
	})
	if err != nil {
		return err
	}
	if err := s.addByRide(byRide); err != nil {
		return err
	}
	return s.byTime.finish()
}

// twinsOf counts the rows that an earlier run took from an item's table, and that nothing tells from it.
func (s *Sorted) twinsOf(it *item, row *Row) int {
	if row.Trip.Routing() != "" {
		return 0
	}
	return s.sources[it.source].increment.twinsOf(it.id)
}

func (s *Sorted) add(it *item, packed []byte) error {
	s.Files[it.source].addIfAlone(it)
	return s.byTime.add(it, packed)
}

// addByRide gives all the items of a ride the pickup time of the first, so that they stay together.
func (s *Sorted) addByRide(byRide *sorter) error {
	if err := byRide.finish(); err != nil {
		return err
	}
	var first item
	for it, err := range byRide.items(s.ctx) {
		if err != nil {
			return err
		}
		if it.id != first.id {
			first = *it
		}
		it.pickup = first.pickup
		if err := s.add(it, []byte(it.packed)); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the sort's memory and disk.
func (s *Sorted) Close() { s.byTime.close() }

// Rows yields each row, once. A row is valid until the next,
// and has a full key: one that came without gets a made-up one.
func (s *Sorted) Rows() iter.Seq2[*Row, error] {
	return func(yield func(*Row, error) bool) {
		var keys keyMaker
		var row Row
		for it, err := range ahead(s.byTime.items(s.ctx)) {
			if err != nil {
				yield(nil, err)
				return
			}
			it.unpack(&row)
			keys.complete(it, &row, s.twinsOf(it, &row))
			if !yield(&row, nil) {
				return
			}
		}
	}
}
