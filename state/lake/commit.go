package lake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"

	"github.com/tipstream/tipstream/state/storage"
)

// Operations, as the log names them.
const (
	write    = "WRITE"
	merge    = "MERGE"
	deletion = "DELETE"
	optimize = "OPTIMIZE"
)

// ErrConflict means that another writer has done the same work first.
var ErrConflict = errors.New("another writer of the lake was first")

var errVersionTaken = errors.New("another writer has made this version")

// Refresh reads what other writers have committed, and checks that we may write after them.
func (t *Table) Refresh() error {
	hasCommit, err := t.findOwnCommit()
	if err != nil {
		return err
	}
	id := t.id
	if hasCommit {
		err = t.readCommits(Latest)
	} else {
		err = t.load(Latest)
	}
	if id != "" && (t.id != id || t.metaData != nil && t.metaData.ID != id) {
		t.id = id
		return t.replaced()
	}
	if err != nil {
		return fmt.Errorf("the lake %s: %w", t.dir, err)
	}
	return t.checkWritable()
}

// commit makes the next version. If another writer has made it, commit reads
// that and tries again, for as long as check passes. After any error but
// [storage.ErrUncertain], the log does not have the actions.
func (t *Table) commit(operation string, actions []action, check func() error) error {
	own, sharded := ownAddedBy(actions), slices.ContainsFunc(actions, isOfShard)
	for {
		if err := t.Refresh(); err != nil {
			return err
		}
		if err := t.checkTypes(own); err != nil {
			return t.unwritable(err)
		}
		if err := t.reserveID(); err != nil {
			return err
		}
		if err := check(); err != nil {
			return err
		}
		all := slices.Concat([]action{t.commitInfo(operation, actions)}, t.schemaActions(own, sharded), actions)
		err := t.writeCommit(all)
		if err == nil {
			t.checkpointIfOverdue()
		}
		if !errors.Is(err, errVersionTaken) {
			return err
		}
	}
}

// commitInfo describes a commit. One that removes no file is a blind append, which another
// engine's DELETE or UPDATE may take as having come after it, and so need not fail for.
func (t *Table) commitInfo(operation string, actions []action) action {
	isBlind := !slices.ContainsFunc(actions, func(a action) bool { return a.Remove != nil })
	parameters := map[string]string{}
	if operation == write {
		partitionBy, _ := json.Marshal(partitionColumns) // It has nothing that can fail.
		parameters["mode"], parameters["partitionBy"] = "Append", string(partitionBy)
	}
	return action{CommitInfo: map[string]any{
		"timestamp":           t.now().UnixMilli(),
		"operation":           operation,
		"operationParameters": parameters,
		"isBlindAppend":       isBlind,
		"engineInfo":          "tipstream",
		"txnId":               uuid.NewString(), // so that no two commits have the same content
	}}
}

func (t *Table) writeCommit(actions []action) error {
	var content bytes.Buffer
	for _, a := range actions {
		if err := json.NewEncoder(&content).Encode(a); err != nil {
			return err
		}
	}
	file, err := storage.Create(t.ctx, t.commitPath(t.Version+1))
	if err != nil {
		return err
	}
	defer file.Abort()
	if _, err := file.Write(content.Bytes()); err != nil {
		return err
	}
	// If a folder on disk is replaced after this check, the file to be linked goes with it.
	hasCommit, err := t.findOwnCommit()
	if err != nil {
		return err
	}
	if t.lastCommit != 0 && !hasCommit {
		return errVersionTaken // and since trimmed, so that the write would succeed unseen
	}
	if err := t.place(file); errors.Is(err, fs.ErrExist) {
		return errVersionTaken
	} else if err != nil {
		return err
	}
	t.apply(t.Version+1, actions)
	t.lastCommit = xxhash.Sum64(content.Bytes())
	return nil
}
