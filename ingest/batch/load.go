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
	// Result has the ledger of all the files, and the accuracy of those that were scored now.
	Result *Result
	Landed *Landed
	// OtherVersions is set if the lake has kept some of the rides, and may have them from other
	// versions of the learner's model. The result's accuracy is then not that of the lake's rows.
	OtherVersions bool
}

// Landed says what became of some files' rides in a lake.
type Landed struct {
	Version int64 `json:"version"`
	// Rides counts those that the lake now has: Added + Replaced + AlreadyThere.
	Rides        int64 `json:"rides"`
	Added        int64 `json:"added"`
	Replaced     int64 `json:"replaced"`
	AlreadyThere int64 `json:"already_there"`
	// Missing counts the others. They were loaded before, and have since been deleted.
	Missing int64 `json:"missing"`

	// Removed counts the earlier rows that no ride took the place of, and KeptBeside those of
	// the same days and type of cab that stay.
	Removed       int64    `json:"removed"`
	KeptBeside    int64    `json:"kept_beside,omitempty"`
	ReplacedFiles []string `json:"replaced_files,omitempty"`
}

// Load puts the rides that a lake lacks into it, in one commit. A ride that it has stays as it
// is. If that is with another model or other reference data, Load fails and adds nothing.
func (s *Scorer) Load(ctx context.Context, address string) (Load, error) {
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
	record, err := newRecorder(batch, sorted, plan)
	if err != nil {
		return Load{}, err
	}
	earlier, err := newRecount(s.Inputs, batch, sorted, plan)
	if err != nil {
		return Load{}, err
	}
	see := func(row *ingest.Row) error { return errors.Join(kept.see(ctx, row), record.see(row), earlier.see(row)) }
	result, err := s.run(ctx, sorted, plan, see, batch.Add)
	if err == nil {
		err = kept.checkMonth(ctx)
	}
	if mismatch, ok := errors.AsType[*MismatchError](err); ok {
		return Load{}, fmt.Errorf("the lake %s already has some of these rides, %w. A ride enters a lake once, "+
			"so nothing was written: use the same --model and --reference, another --lake, or only --out; "+
			"or add --replace to put the new results in their place", address, mismatch)
	} else if err != nil {
		return Load{}, err
	}
	added := result.Ledger.Predictions - batch.Repeats
	if err := earlier.addTo(result); err != nil {
		return Load{}, err
	}

	if plan.Replay != nil {
		if err := s.commit(batch, plan.Replay); err != nil {
			return Load{}, err
		}
		s.Notef("the lake %s is at version %d", address, table.Version)
	}
	if earlier.missing > 0 {
		s.Notef("%s rides of the files that were loaded before are no longer in the lake: --replace would put them back",
			humanize.Comma(earlier.missing))
	}
	there := batch.Repeats + earlier.found
	landed := &Landed{
		Version: table.Version, Rides: added + there,
		Added: added, AlreadyThere: there, Missing: earlier.missing,
	}
	result.Elapsed = time.Since(started)
	if plan.Replay != nil {
		s.maintain(table)
	}
	return Load{Result: result, Landed: landed, OtherVersions: kept.learned || kept.found && s.learns()}, nil
}

// maintain follows a commit. Its failure costs only speed, and must not make that look undone.
func (s *Scorer) maintain(table *lake.Table) {
	if err := table.Maintain(); err != nil {
		s.Notef("the rides are in the lake, but it could not be tidied: %v", err)
	}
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

func (s *Scorer) commit(batch *lake.Batch, scored *broker.Replay) error {
	err := batch.CommitFiles(digestsOf(scored))
	if errors.Is(err, lake.ErrConflict) {
		return fmt.Errorf("%w to add some of these rides: run this again for the rest", err)
	}
	if err == nil && batch.Repeats > 0 {
		s.Notef("%s of these rides were already in the lake", humanize.Comma(batch.Repeats))
	}
	return err
}

func digestsOf(scored *broker.Replay) (digests []uint64) {
	for _, file := range scored.Files {
		digests = append(digests, file.Digests...)
	}
	return digests
}
