package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/database"
)

// addDatabase adds a table or a query. With [Options.Since], its rows are left to [Inputs.TakeNew].
func (in *Inputs) addDatabase(ctx context.Context, address string) error {
	input, err := database.Parse(address)
	if err != nil {
		return err
	}
	isSame := func(s *Source) bool { return s.database != nil && s.database.Identity == input.Identity }
	if slices.ContainsFunc(in.Sources, isSame) {
		return nil
	}
	s := &Source{Name: input.Name, database: input, objects: &in.objects}
	in.Sources = append(in.Sources, s)
	switch {
	case in.Incremental():
		return in.addIncrement(ctx, s)
	case input.Since != "":
		return fmt.Errorf("%s: since= names its column for --since, which was not given", s.Name)
	}
	if err := in.copyAll(ctx, s); err != nil {
		return err
	}
	if s.copy.rows == 0 {
		return fmt.Errorf("%s: it has no rows", s.Name)
	}
	return nil
}

var errEnough = errors.New("no more rows are needed")

func (in *Inputs) copyAll(ctx context.Context, s *Source) error {
	most := 0
	return in.copyFrom(ctx, s, func(snapshot *database.Snapshot, add func(*database.Row) error) error {
		return snapshot.All(ctx, func(row *database.Row) (err error) {
			switch s.copy.rows {
			case 0:
				most, err = in.rowsNeeded(row.Names)
			case most:
				s.copy.partial, err = true, errEnough
			}
			if err != nil {
				return err
			}
			return add(row)
		})
	})
}

// rowsNeeded returns how many rows to copy of a table with these columns, or 0 for all. It refuses one that
// is not taxi data, before the wait for its rows.
func (in *Inputs) rowsNeeded(names []string) (int, error) {
	if in.options.FirstRows > 0 || in.options.AnyTable {
		return in.options.FirstRows, nil
	}
	holds, err := in.halvesIn(names)
	if holds[event.Trips] && holds[event.Fares] {
		return in.options.FirstRides, nil
	}
	return 0, err
}

// halvesIn says, by side, which halves the rows of a table with these columns hold.
func (in *Inputs) halvesIn(names []string) (holds [2]bool, err error) {
	l, err := newMatcher(&in.options.Mapping, nil).layoutOf(names)
	if err != nil {
		return holds, err
	}
	return l.holds, nil
}

// copyFrom completes a source with the rows that read adds. Every pass then sees the same rows,
// and the server is held up only for as long as it takes to send them.
func (in *Inputs) copyFrom(
	ctx context.Context, s *Source, read func(snapshot *database.Snapshot, add func(*database.Row) error) error,
) (err error) {
	if s.copy, err = newTableCopy(); err != nil {
		return err
	}
	in.cleanUp = append(in.cleanUp, s.copy.discard)
	err = s.database.Read(ctx, func(snapshot *database.Snapshot) error {
		if snapshot.Locks() {
			in.options.notef("%s is locked against writers while it is read: "+
				"turn on ALLOW_SNAPSHOT_ISOLATION in its database to spare them", s.Name)
		}
		return read(snapshot, func(row *database.Row) error {
			if s.copy.rows%4096 == 0 {
				in.Report(Progress{Stage: "reading " + s.Name, Done: int64(s.copy.rows), Total: -1})
			}
			return s.copy.add(row)
		})
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	s.Size, err = s.copy.finish()
	return err
}
