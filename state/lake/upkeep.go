package lake

import (
	"errors"
	"fmt"
	"time"
)

const (
	// checkpointEvery bounds the commits that Open has to read.
	checkpointEvery = 20
	// checkpointOverdue is that bound while nobody maintains the table.
	checkpointOverdue = 5 * checkpointEvery
	// remoteSweepEvery spares an object store from listing all of the table at each checkpoint.
	remoteSweepEvery = time.Hour
)

// Maintain keeps the table quick to open and to query: it merges small files,
// checkpoints the log, and removes what the table's retention no longer covers.
// One writer should call it now and then. The others may go on committing.
func (t *Table) Maintain() error {
	if err := t.Refresh(); err != nil {
		return err
	}
	uncompacted := t.compactAll()
	if due, err := t.lacksCheckpoint(checkpointEvery); err != nil || !due {
		return errors.Join(uncompacted, err)
	}
	if t.isRemote() && t.now().Sub(t.swept) < remoteSweepEvery {
		return errors.Join(uncompacted, t.checkpoint())
	}
	t.swept = t.now()
	// A retention that cannot be read removes nothing, and holds up no checkpoint.
	expiry, unreadable := t.expiry()
	unswept := t.sweep(expiry)
	if err := t.checkpoint(); err != nil {
		return err
	}
	return errors.Join(uncompacted, unreadable, unswept, t.trimLog(expiry.log))
}

func (t *Table) compactAll() error {
	for _, files := range t.compactionGroups() {
		if err := t.explain(t.compact(files)); err != nil && !errors.Is(err, ErrConflict) {
			return fmt.Errorf("compacting the lake: %w", err)
		}
	}
	return nil
}

func (t *Table) checkpoint() error {
	if err := t.writeCheckpoint(); err != nil {
		return fmt.Errorf("checkpointing the lake's log: %w", t.explain(err))
	}
	return nil
}

// checkpointIfOverdue follows a commit, which stands whatever becomes of this. Only one writer makes each version.
func (t *Table) checkpointIfOverdue() {
	if t.Version%checkpointEvery != 0 {
		return
	}
	if overdue, _ := t.lacksCheckpoint(checkpointOverdue); overdue {
		_ = t.writeCheckpoint()
	}
}
