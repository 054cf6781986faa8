package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/state/lake"
)

// Reload puts the files' rides in place of their earlier rows in a lake, in one commit. The lake
// decides which those are: see [lake.Batch.CommitReload]. A second run leaves the same rows.
func (s *Scorer) Reload(ctx context.Context, address string) (Load, error) {
	started := time.Now()
	table, err := lake.OpenContext(ctx, address, lake.Latest)
	if err != nil {
		return Load{}, err
	}
	sorted, err := s.sort(ctx)
	if err != nil {
		return Load{}, err
	}
	defer sorted.Close()
	plan, err := s.plan(sorted, nil)
	if err != nil {
		return Load{}, err
	}

	batch := table.BeginReload()
	defer batch.Abort()
	record, err := newRecorder(batch, sorted, plan)
	if err != nil {
		return Load{}, err
	}
	result, err := s.run(ctx, sorted, plan, record.see, batch.Add)
	if err != nil {
		return Load{}, err
	}
	if plan.Replay == nil {
		return Load{}, ErrNoRides
	}
	done, err := batch.CommitReload(digestsOf(plan.Replay), s.Force)
	if _, isShort := errors.AsType[*lake.ShortfallError](err); isShort {
		return Load{}, fmt.Errorf("%w. Nothing was replaced: give the whole of the corrected data, "+
			"or add --force if those rides are to go", err)
	} else if errors.Is(err, lake.ErrConflict) {
		return Load{}, fmt.Errorf("%w, time after time: nothing was replaced, so run this again", err)
	} else if err != nil {
		return Load{}, err
	}

	rides := result.Ledger.Predictions
	landed := &Landed{
		Version: table.Version, Rides: rides,
		Added: rides - done.Replaced, Replaced: done.Replaced, Removed: done.Removed,
		ReplacedFiles: done.Files, KeptBeside: done.Kept,
	}
	s.noteReloaded(landed, done)
	if plan.Keyless && landed.Added > 0 && done.Kept > 0 && len(done.Files) == 0 {
		s.Notef("rows with no medallion are told apart by their values alone, so an added ride that corrects " +
			"an earlier row is counted beside it: to put that right, replace with the whole corrected file")
	}
	s.Notef("the lake %s is at version %d", address, table.Version)
	result.Elapsed = time.Since(started)
	s.maintain(table)
	return Load{Result: result, Landed: landed}, nil
}

func (s *Scorer) noteReloaded(landed *Landed, done lake.Reloaded) {
	s.Notef("rides replaced: %s, added: %s, removed: %s",
		humanize.Comma(landed.Replaced), humanize.Comma(landed.Added), humanize.Comma(landed.Removed))
	if len(done.Files) > 0 {
		s.Notef("these files take the place of %s", strings.Join(done.Files, ", "))
	}
	if done.Live > 0 {
		s.Notef("%s of the replaced rides had come live", humanize.Comma(done.Live))
	}
	if done.Unrecorded > 0 {
		s.Notef("%s of the removed rides were from files of which the lake has no record: "+
			"they were of the same days and type of cab as these", humanize.Comma(done.Unrecorded))
	}
	if done.Kept > 0 {
		s.Notef("the lake keeps other rides of the same days and type of cab, which are live or from other files: %s",
			humanize.Comma(done.Kept))
	}
}
