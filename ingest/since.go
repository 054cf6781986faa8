package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/database"
)

// Destination is where the rows of some tables go. Each has marks of its own.
type Destination struct {
	// Name tells it from others. Only a digest of it is stored.
	Name string
	// Has reports whether it holds the rows with one of [File.Digests]. It is nil if there is no asking.
	Has func(digest uint64) bool
}

// Incremental reports whether only new rows are to be read. See [Inputs.TakeNew].
func (in *Inputs) Incremental() bool { return in.options.Since != "" }

// addIncrement checks a table and its column, before anything has been started for its rows.
func (in *Inputs) addIncrement(ctx context.Context, s *Source) error {
	s.increment = &increment{source: s, mapping: &in.options.Mapping}
	in.increments = append(in.increments, s.increment)
	return s.database.Read(ctx, func(snapshot *database.Snapshot) error {
		names, order, err := snapshot.Describe(ctx, cmp.Or(s.database.Since, in.options.Since))
		if err != nil {
			return err
		}
		s.increment.order = order
		s.increment.holds, err = in.halvesIn(names)
		return err
	})
}

// TakeNew narrows the sources to the rows that a destination has not had. That may leave no source. Once
// the rows have safely arrived, the caller must call [Inputs.StoreMarks]. Without [Options.Since] neither
// does anything.
//
// If there are tables of trips and of fares, a half is taken only together with its partner, in whichever
// run first sees both. So it does not matter how long the partner takes, or what the destination remembers.
func (in *Inputs) TakeNew(ctx context.Context, to Destination) (err error) {
	if !in.Incremental() {
		return nil
	}
	if in.marks, err = openMarks(ctx, in.options.Marks, to.Name, in.options.notef); err != nil {
		return err
	}
	in.cleanUp = append(in.cleanUp, in.marks.close)
	paired := in.hasTableOf(event.Trips) && in.hasTableOf(event.Fares)
	in.recallMarks(to, paired)
	for _, inc := range in.increments {
		if err := in.copyIncrement(ctx, inc); err != nil {
			return err
		}
	}
	if err := in.chooseRows(ctx, paired); err != nil {
		return err
	}
	for _, inc := range in.increments {
		if err := inc.makeMark(ctx); err != nil {
			return err
		}
		in.noteIncrement(inc)
	}
	return in.dropSourcesWithNothingNew()
}

// StoreMarks records, for all the tables at once, that the rows of [Inputs.TakeNew] have arrived.
func (in *Inputs) StoreMarks() error {
	if in.marks == nil {
		return nil
	}
	defer in.marks.close()
	for _, inc := range in.increments {
		in.marks.Marks[inc.key] = inc.next
	}
	if err := in.marks.store(); err != nil {
		return fmt.Errorf("the rows have arrived, but the next run will take them again: %w", err)
	}
	return nil
}

// hasTableOf reports whether some table has only the halves of one side.
func (in *Inputs) hasTableOf(side event.Side) bool {
	return slices.ContainsFunc(in.increments, func(inc *increment) bool { return !inc.holds[side.Other()] })
}

// recallMarks trusts no mark unless the destination still has the last rows of each.
func (in *Inputs) recallMarks(to Destination, paired bool) {
	lost := false
	for _, inc := range in.increments {
		// Halves that went without their partners say nothing of which pairs have arrived.
		alone := !paired && inc.holds[event.Trips] != inc.holds[event.Fares]
		inc.key = digestOf(inc.source.database.Identity, inc.order.Column, fmt.Sprint(alone))
		inc.last = in.marks.Marks[inc.key]
		isLost := func(digest uint64) bool { return !to.Has(digest) }
		if to.Has != nil && slices.ContainsFunc(inc.last.Receipt, isLost) {
			in.options.notef("the rows that were last taken from %s are no longer where they went, "+
				"so every row is read again", inc.source.Name)
			lost = true
		}
	}
	for _, inc := range in.increments {
		if lost {
			inc.last = mark{}
		}
	}
}

func (in *Inputs) copyIncrement(ctx context.Context, inc *increment) error {
	return in.copyFrom(ctx, inc.source, func(snapshot *database.Snapshot, add func(*database.Row) error) (err error) {
		if inc.unplaced, err = snapshot.CountNulls(ctx, inc.order); err != nil {
			return err
		}
		if err := snapshot.At(ctx, inc.order, inc.last.Revisit, add); err != nil {
			return err
		}
		inc.revisited = inc.source.copy.rows
		return snapshot.From(ctx, inc.order, inc.last.From, func(row *database.Row) error {
			if row.Position == "" { // MySQL's zero date
				inc.unplaced++
				return nil
			}
			return add(row)
		})
	})
}

// chooseRows leaves out the rows that were taken before and, if the tables are paired, the halves that are alone.
func (in *Inputs) chooseRows(ctx context.Context, paired bool) error {
	byRide := newSorter(byID)
	defer byRide.close()
	for source, inc := range in.increments {
		err := inc.leaveOutTaken(ctx, func(row *Row) error {
			if !paired || row.Trip.Routing() == "" {
				return nil
			}
			it := item{id: row.Trip.ID(), halves: halvesOf(row), source: uint32(source), line: uint64(row.Line)}
			return byRide.add(&it, nil)
		})
		if err != nil {
			return err
		}
	}
	if err := byRide.finish(); err != nil {
		return err
	}
	return in.holdBackLoneHalves(byRide.items(ctx))
}

// holdBackLoneHalves takes items in order of id.
func (in *Inputs) holdBackLoneHalves(items iter.Seq2[*item, error]) error {
	var ride item // with the halves of all its items so far
	var alone []item
	endRide := func() {
		for _, it := range alone {
			in.increments[it.source].holdBack(int(it.line))
		}
	}
	for it, err := range items {
		if err != nil {
			return err
		}
		if it.id != ride.id {
			endRide()
			ride, alone = *it, alone[:0]
		}
		ride.halves |= it.halves
		alone = append(alone, *it)
		if ride.halves == bothHalves {
			alone = alone[:0]
		}
	}
	endRide()
	return nil
}

func (in *Inputs) noteIncrement(inc *increment) {
	name, count := inc.source.Name, func(n int) string { return humanize.Comma(int64(n)) }
	text := fmt.Sprintf("%s: new rows: %s", name, count(inc.good+inc.bad))
	if inc.held > 0 {
		partner := event.Fares
		if inc.holds[event.Fares] {
			partner = event.Trips
		}
		text += fmt.Sprintf("; left until their %s come: %s", partner, count(inc.held))
	}
	if inc.unplaced > 0 {
		text += fmt.Sprintf("; left because their %s is null: %s", inc.order.Column, humanize.Comma(inc.unplaced))
	}
	in.options.notef("%s", text)
	if inc.last.From != "" && inc.source.copy.rows == inc.revisited {
		in.options.notef("%s no longer has any row with %s from %s on: if it was emptied and starts lower now, "+
			"remove %s to read it all", name, inc.order.Column, inc.last.From, in.marks.path)
	}
}

// dropSourcesWithNothingNew reports their bad rows, which no later pass will see. Those fail the command
// only while a table has never had a good row.
func (in *Inputs) dropSourcesWithNothingNew() error {
	in.Sources = nil
	for _, inc := range in.increments {
		if inc.good > 0 {
			in.Sources = append(in.Sources, inc.source)
		}
		if inc.good > 0 || inc.bad == 0 {
			continue
		}
		for _, err := range inc.source.Rows(inc.mapping) {
			if bad, isRow := errors.AsType[*BadRow](err); isRow {
				err = in.options.BadRow(bad)
			} else if errors.Is(err, errNoGoodRow) && (inc.held > 0 || len(inc.last.Taken) > 0) {
				err = nil
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
