package batch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// Load is what came of scoring into a lake.
type Load struct {
	// Result is nil if the lake had all of the files.
	Result *Result
	// OtherVersions is set if the lake has kept some of the rides, and may have them from other
	// versions of the learner's model. The result's accuracy is then not that of the lake's rows.
	OtherVersions bool
}

// Load puts the rides that a lake lacks into it, in one commit. A ride that it has stays as it
// is. If that is with another model or other reference data, Load fails and adds nothing.
func (s *Scorer) Load(ctx context.Context, path string) (Load, error) {
	started := time.Now()
	table, err := lake.Open(path, lake.Latest)
	if err != nil {
		return Load{}, err
	}
	sorted, err := s.sort(ctx)
	if err != nil {
		return Load{}, err
	}
	defer sorted.Close()
	plan, err := s.plan(sorted, loadedFiles(table, sorted))
	if err != nil {
		return Load{}, err
	}

	batch := table.Begin(lake.Source{})
	defer batch.Abort()
	kept := newKeptRides(table.Files(), Recipe{
		Model:         s.firstModel(),
		LearnedModels: s.learns() || s.Model == nil,
		Atlas:         s.Atlas,
		OwnZones:      plan.OwnZones,
	})
	result, err := s.run(ctx, sorted, plan, func(row *ingest.Row) error { return kept.see(ctx, row) }, batch.Add)
	if err == nil {
		err = kept.checkMonth(ctx)
	}
	if mismatch, ok := errors.AsType[*MismatchError](err); ok {
		return Load{}, fmt.Errorf("the lake %s already has some of these rides, %w. A ride enters a lake once, "+
			"so nothing was written: use the same --model and --reference, another --lake, or only --out", path, mismatch)
	} else if err != nil {
		return Load{}, err
	}
	load := Load{OtherVersions: kept.learned || kept.found && s.learns()}
	if plan.Replay == nil {
		return load, nil
	}

	if err := commit(batch, plan.Replay); err != nil {
		return Load{}, err
	}
	if batch.Repeats > 0 {
		s.Notef("%s of these rides were already in the lake", humanize.Comma(batch.Repeats))
	}
	s.Notef("the lake %s is at version %d", path, table.Version)
	result.Elapsed = time.Since(started)
	load.Result = result
	return load, table.Maintain()
}

// loadedFiles describes the files that a lake has as finished replays, which is what a plan compares with.
func loadedFiles(table *lake.Table, sorted *ingest.Sorted) (loaded []broker.Replay) {
	for _, file := range sorted.Files {
		for _, digest := range file.Digests() {
			if when, ok := table.Loaded(digest); ok {
				files := []broker.ReplayFile{{Digests: []uint64{digest}}}
				loaded = append(loaded, broker.Replay{Files: files, Trips: 1, Fares: 1, Finished: when})
			}
		}
	}
	return loaded
}

func commit(batch *lake.Batch, scored *broker.Replay) error {
	var digests []uint64
	for _, file := range scored.Files {
		digests = append(digests, file.Digests...)
	}
	err := batch.CommitFiles(digests)
	if errors.Is(err, lake.ErrConflict) {
		return fmt.Errorf("%w to add some of these rides: run this again for the rest", err)
	}
	return err
}
