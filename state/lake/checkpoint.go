package lake

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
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

// lastCheckpoint returns the version that the pointer names, or -1. The pointer
// only saves listing the log.
func (t *Table) lastCheckpoint() int64 {
	var pointer checkpointPointer
	if content, err := os.ReadFile(t.logPath(pointerName)); err != nil || json.Unmarshal(content, &pointer) != nil {
		return -1
	}
	return pointer.Version
}

// loadCheckpoint starts the table from the newest readable checkpoint up to a version.
func (t *Table) loadCheckpoint(upTo int64) error {
	load := func(version int64) error {
		actions, err := parquet.ReadFile[action](t.checkpointPath(version))
		if err != nil {
			return err
		}
		t.apply(version, actions)
		t.lastCommit, _ = t.hashCommit(version) // A checkpoint may outlive its commit.
		return nil
	}
	if last := t.lastCheckpoint(); last >= 0 && (upTo == Latest || last <= upTo) && load(last) == nil {
		return nil
	}
	entries, err := t.listLog()
	if err != nil {
		return err
	}
	for _, entry := range slices.Backward(entries) {
		if entry.checkpoint && (upTo == Latest || entry.version <= upTo) && load(entry.version) == nil {
			return nil
		}
	}
	if upTo == Latest && len(entries) > 0 && entries[0].version > 0 {
		return errors.New("its log has neither a first commit nor a readable checkpoint: restore _delta_log from a backup")
	}
	return nil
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
	err := writeDurably(t.checkpointPath(t.Version), os.Rename, func(out *bufio.Writer) error {
		return parquet.Write(out, actions, parquet.Compression(&parquet.Snappy))
	})
	if err != nil {
		return err
	}
	return writeDurably(t.logPath(pointerName), os.Rename, func(out *bufio.Writer) error {
		return json.NewEncoder(out).Encode(checkpointPointer{t.Version, len(actions)})
	})
}

type logEntry struct {
	fs.DirEntry
	version    int64
	checkpoint bool
}

// listLog returns the files of the log that belong to a version, oldest first.
func (t *Table) listLog() (entries []logEntry, err error) {
	all, err := os.ReadDir(t.logPath(""))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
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
		if info, err := entry.Info(); err != nil || !info.ModTime().Before(expired) {
			break
		}
		keepFrom = entry.version
	}
	for _, entry := range entries {
		if entry.version < keepFrom {
			err = errors.Join(err, os.RemoveAll(t.logPath(entry.Name())))
		}
	}
	return err
}
