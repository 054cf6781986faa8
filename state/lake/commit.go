package lake

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/cespare/xxhash/v2"
	"github.com/google/uuid"
)

// Operations, as the log names them.
const (
	write    = "WRITE"
	merge    = "MERGE"
	optimize = "OPTIMIZE"
)

// ErrConflict means that another writer has done the same work first.
var ErrConflict = errors.New("another writer of the lake was first")

var errVersionTaken = errors.New("another writer has made this version")

// Refresh reads what other writers have committed, and checks that we may write after them.
func (t *Table) Refresh() error {
	if err := t.checkIdentity(); err != nil {
		return err
	}
	id := t.id
	var err error
	if t.Version < 0 || !exists(t.commitPath(t.Version)) { // The log may have been trimmed.
		err = t.load(Latest)
	} else {
		err = t.readCommits(Latest)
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
// errUncertain, the log does not have the actions.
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
		info := action{CommitInfo: map[string]any{
			"timestamp":  t.now().UnixMilli(),
			"operation":  operation,
			"engineInfo": "tipstream",
			"txnId":      uuid.NewString(), // so that no two commits have the same content
		}}
		err := t.writeCommit(slices.Concat([]action{info}, t.schemaActions(own, sharded), actions))
		if !errors.Is(err, errVersionTaken) {
			return err
		}
	}
}

func (t *Table) writeCommit(actions []action) error {
	var content bytes.Buffer
	for _, a := range actions {
		if err := json.NewEncoder(&content).Encode(a); err != nil {
			return err
		}
	}
	place := func(from, to string) error {
		// If the folder is replaced after this check, the file to be linked goes with it.
		if err := t.checkIdentity(); err != nil {
			return err
		}
		if t.lastCommit != 0 && !exists(t.commitPath(t.Version)) {
			return errVersionTaken // and since trimmed, so that the link would succeed unseen
		}
		return t.linkCommit(from, to, content.Bytes())
	}
	err := writeDurably(t.commitPath(t.Version+1), place, func(out *bufio.Writer) error {
		_, err := out.Write(content.Bytes())
		return err
	})
	if err != nil {
		return err
	}
	t.apply(t.Version+1, actions)
	t.lastCommit = xxhash.Sum64(content.Bytes())
	return nil
}

// linkCommit puts a commit in place. On NFS a link may succeed and still report
// a failure, even that its target exists, so the target decides.
func (t *Table) linkCommit(from, to string, content []byte) error {
	failure := t.link(from, to)
	if failure == nil {
		return nil
	}
	switch there, err := os.ReadFile(to); {
	case err == nil && bytes.Equal(there, content):
		return nil
	case err == nil:
		return errVersionTaken
	case errors.Is(err, fs.ErrNotExist) && isRefusal(failure):
		return failure
	default: // A link that timed out may yet be made.
		return fmt.Errorf("%w: %w", errUncertain, failure)
	}
}

// isRefusal reports whether a file system has answered that it will not make a link.
func isRefusal(err error) bool {
	refusals := []error{fs.ErrPermission, errors.ErrUnsupported, syscall.ENOSPC, syscall.EDQUOT, syscall.EROFS}
	return slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) })
}
