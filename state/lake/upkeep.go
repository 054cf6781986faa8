package lake

import (
	"errors"
	"fmt"
)

// checkpointEvery bounds the commits that Open has to read.
const checkpointEvery = 20

// Maintain keeps the table quick to open and to query: it merges small files,
// checkpoints the log, and removes what the table's retention no longer covers.
// One writer should call it now and then. The others may go on committing.
func (t *Table) Maintain() error {
	if err := t.Refresh(); err != nil {
		return err
	}
	var failures error
	for _, files := range t.compactionGroups() {
		if err := t.compact(files); err != nil && !errors.Is(err, ErrConflict) {
			failures = fmt.Errorf("compacting the lake: %w", t.explain(err))
			break
		}
	}
	return errors.Join(failures, t.checkpointIfDue())
}

func (t *Table) checkpointIfDue() error {
	if t.Version-t.lastCheckpoint() < checkpointEvery {
		return nil
	}
	// A retention that cannot be read removes nothing, and holds up no checkpoint.
	expiry, unreadable := t.expiry()
	unswept := t.sweep(expiry)
	if err := t.checkIdentity(); err != nil {
		return err
	}
	if err := t.writeCheckpoint(); err != nil {
		return fmt.Errorf("checkpointing the lake's log: %w", t.explain(err))
	}
	return errors.Join(unreadable, unswept, t.trimLog(expiry.log))
}
