package lake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/tipstream/tipstream/state/storage"
)

const (
	checkpointSuffix = ".checkpoint.parquet"
	pointerName      = "_last_checkpoint"
)

type checkpointPointer struct {
	Version int64 `json:"version"`
	Size    int   `json:"size"`
}

func (t *Table) checkpointPath(version int64) string {
	return t.logPath(fmt.Sprintf("%020d%s", version, checkpointSuffix))
}

// lastCheckpoint returns the version that the pointer names, or -1 if that is missing or
// damaged. The pointer only saves listing the log.
func (t *Table) lastCheckpoint() (int64, error) {
	content, err := storage.ReadFile(t.ctx, t.logPath(pointerName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	if pointer := (checkpointPointer{}); json.Unmarshal(content, &pointer) == nil {
		return pointer.Version, nil
	}
	return -1, nil
}

// loadCheckpoint starts the table from the newest sound checkpoint up to a version.
func (t *Table) loadCheckpoint(upTo int64) error {
	last, err := t.lastCheckpoint()
	if err != nil {
		return err
	}
	if last >= 0 && (upTo == Latest || last <= upTo) {
		if loaded, err := t.tryCheckpoint(last); loaded || err != nil {
			return err
		}
	}
	entries, err := t.listLog()
	if err != nil {
		return err
	}
	for _, entry := range slices.Backward(entries) {
		if !entry.checkpoint || upTo != Latest && entry.version > upTo {
			continue
		}
		if loaded, err := t.tryCheckpoint(entry.version); loaded || err != nil {
			return err
		}
	}
	if upTo == Latest && len(entries) > 0 && entries[0].version > 0 {
		return errors.New("its log has neither a first commit nor a readable checkpoint: " +
			"restore _delta_log from a backup")
	}
	return nil
}

// tryCheckpoint passes over a checkpoint that is missing or damaged, but not one that could not be fetched.
func (t *Table) tryCheckpoint(version int64) (loaded bool, err error) {
	content, err := storage.ReadFile(t.ctx, t.checkpointPath(version))
	if err != nil {
		return false, unlessAbsent(err)
	}
	actions, damage := parquet.Read[action](bytes.NewReader(content), int64(len(content)))
	if damage != nil {
		return false, nil //nolint:nilerr // The commits say the same.
	}
	t.apply(version, actions)
	t.checkpointed = version
	t.lastCommit, err = t.hashCommit(version)
	return true, unlessAbsent(err) // A checkpoint may outlive its commit.
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// lacksCheckpoint reports whether no writer has made one within so many commits.
func (t *Table) lacksCheckpoint(commits int64) (bool, error) {
	if t.Version-t.checkpointed < commits {
		return false, nil
	}
	last, err := t.lastCheckpoint()
	if err != nil {
		return false, err
	}
	t.checkpointed = last
	return t.Version-last >= commits, nil
}

func (t *Table) writeCheckpoint() error {
	actions := []action{{Protocol: t.protocol}, {MetaData: t.metaData}}
	for _, txn := range t.txns {
		actions = append(actions, action{Txn: txn})
	}
	for _, file := range t.files {
		actions = append(actions, action{Add: file})
	}
	for _, file := range t.removed {
		actions = append(actions, action{Remove: file})
	}
	var content bytes.Buffer
	if err := parquet.Write(&content, actions, parquet.Compression(&parquet.Snappy)); err != nil {
		return err
	}
	if err := t.checkIdentity(); err != nil {
		return err
	}
	if err := storage.WriteFile(t.ctx, t.checkpointPath(t.Version), content.Bytes()); err != nil {
		return err
	}
	pointer, _ := json.Marshal(checkpointPointer{t.Version, len(actions)}) // It has nothing that can fail.
	if err := storage.WriteFile(t.ctx, t.logPath(pointerName), pointer); err != nil {
		return err
	}
	t.checkpointed = t.Version
	return nil
}

type logEntry struct {
	storage.Info
	version    int64
	checkpoint bool
}

// listLog returns the files of the log that belong to a version, oldest first.
func (t *Table) listLog() (entries []logEntry, err error) {
	all, err := storage.List(t.ctx, t.logPath(""))
	for _, entry := range all {
		digits, _, _ := strings.Cut(entry.Name(), ".")
		if version, err := strconv.ParseInt(digits, 10, 64); err == nil {
			entries = append(entries, logEntry{entry, version, entry.Name() == digits+checkpointSuffix})
		}
	}
	return entries, err
}

// trimLog removes all that precedes the last checkpoint from before a time.
func (t *Table) trimLog(expired time.Time) error {
	entries, err := t.listLog()
	if err != nil {
		return err
	}
	var keepFrom int64
	for _, entry := range entries {
		if !entry.checkpoint {
			continue
		}
		if !entry.Modified.Before(expired) {
			break
		}
		keepFrom = entry.version
	}
	return t.removeLogBefore(keepFrom, entries)
}

// removeLogBefore goes oldest first, and stops at a failure. A gap after a commit that is still
// there would let a writer which has got that far make a version again.
func (t *Table) removeLogBefore(version int64, entries []logEntry) error {
	for _, entry := range entries {
		if entry.version >= version {
			break
		}
		if err := storage.Remove(t.ctx, entry.Address); err != nil {
			return err
		}
	}
	return nil
}
