package ingest

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tipstream/tipstream/state/storage"
)

// mark says which rows of a table a destination has had. A row's position is its value in Column.
//
// The next run reads the rows at the positions in Revisit, and those at From or later. Of these, the
// destination has had just the ones in Taken. It has had every other row that the table held.
type mark struct {
	Source string `json:"source"`
	Column string `json:"column"`
	// From is the position of the first row of the overlap, or "" while that takes in the whole table.
	From string `json:"from"`
	// Revisit has the earlier positions at which a half waits for its partner, in order.
	Revisit []string     `json:"revisit,omitempty"`
	Taken   fingerprints `json:"taken"`
	// Keyed is set once a row has had a key. One without is then a bad row, as it is further down a file.
	Keyed bool `json:"keyed"`
	// Receipt has the digests of the last rows that went, by which to ask the destination whether it still has them.
	Receipt []uint64 `json:"receipt,omitempty"`
}

const marksFormat = 1

// marks is the file of one destination. It is locked while it is open, or two runs would take the same rows.
type marks struct {
	Format int             `json:"format"`
	Marks  map[string]mark `json:"marks"`

	path string
	lock *flock.Flock
}

func openMarks(ctx context.Context, folder, destination string, notef func(string, ...any)) (*marks, error) {
	if err := storage.MakeFolder(folder); err != nil {
		return nil, fmt.Errorf("--since keeps its marks under --data: %w", err)
	}
	stem := filepath.Join(folder, digestOf(destination))
	m := &marks{Marks: map[string]mark{}, path: stem + ".json", lock: flock.New(stem + ".lock")}
	locked, err := m.lock.TryLock()
	if err == nil && !locked {
		notef("waiting for another command that takes new rows to the same place")
		_, err = m.lock.TryLockContext(ctx, 200*time.Millisecond)
	}
	if err == nil {
		err = m.load()
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *marks) load() error {
	text, err := os.ReadFile(m.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var version struct{ Format int }
	if json.Unmarshal(text, &version) == nil && version.Format > marksFormat {
		return fmt.Errorf("%s was written by a newer tipstream: upgrade this one", m.path)
	}
	if err = json.Unmarshal(text, m); err == nil && (m.Format == 0 || m.Marks == nil) {
		err = errors.New("it has no marks")
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w): restore it, or remove it to read every row again", m.path, err)
	}
	return nil
}

// store is not interrupted, since the rows have arrived by then.
func (m *marks) store() error {
	m.Format = marksFormat
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return storage.WriteFile(context.Background(), m.path, text)
}

func (m *marks) close() { _ = m.lock.Close() }

func digestOf(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:12])
}
