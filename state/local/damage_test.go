package local

import (
	"fmt"
	"maps"
	"os"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
)

// damages are the things that may happen to a file.
var damages = map[string]func(path string) error{
	"deleted":   os.Remove,
	"emptied":   func(path string) error { return os.Truncate(path, 0) },
	"truncated": func(path string) error { return os.Truncate(path, 100_000) },
	"zeroed":    rewrite(func(data []byte) { clear(data) }),
	"in a ride": rewrite(func(data []byte) { data[len(data)/2] ^= 1 }),
	"near its end": rewrite(func(data []byte) {
		for i := len(data) - 4000; i < len(data)-100; i += 50 {
			data[i] ^= 1
		}
	}),
	"in its footer": rewrite(func(data []byte) { data[len(data)-50] ^= 1 }),
}

func rewrite(change func([]byte)) func(string) error {
	return func(path string) error {
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		change(data)
		return os.WriteFile(path, data, 0o600)
	}
}

func TestATableDamagedAtRestIsFetchedAgain(t *testing.T) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			a, dir := newArchive(), newDir(t)
			s := a.open(t, dir, nil)
			want, files := a.fill(t, s)
			s.Close()
			require.NoError(t, damage(tablesOnDisk(t, s)[1]))
			requireContents(t, a.open(t, dir, files), want)
			require.EqualValues(t, 1, a.tablesFetched.Load())
		})
	}
}

// rightOrFailed reads keys up to the first error, which it returns.
func rightOrFailed(t *testing.T, s *Store, want contents) error {
	for key, value := range want {
		got, err := s.Get([]byte(key))
		if err != nil {
			return err
		}
		require.Equal(t, value, got)
	}
	return nil
}

func TestDamageWhileOpenGivesAnErrorAndNeverAWrongValue(t *testing.T) {
	uses := map[string]func(*testing.T, *Store, contents) error{
		"read": rightOrFailed,
		"compacted": func(t *testing.T, s *Store, want contents) error {
			want = maps.Clone(want)
			for round := range uint64(20) {
				changes := contents{keyAt('r', year2013, round): "first", keyAt('r', year2013+5999, round): "last"}
				maps.Copy(want, changes)
				s.Write(changes.sorted())
				s.Checkpoint().Release()
			}
			if err := s.Write(contents{}.sorted())(); err != nil {
				return err
			}
			return rightOrFailed(t, s, want)
		},
	}
	for name, damage := range damages {
		for useName, use := range uses {
			t.Run(name+", then "+useName, func(t *testing.T) {
				a, dir := newArchive(), newDir(t)
				want, files := a.fill(t, a.open(t, newDir(t), nil))
				s := a.open(t, dir, files)
				require.NoError(t, damage(tablesOnDisk(t, s)[1]))
				// What Pebble has open or cached may still serve.
				if err := use(t, s, want); err != nil || name == "in a ride" {
					require.ErrorIs(t, err, ErrDisk)
					require.ErrorContains(t, err, dir)
					require.ErrorIs(t, s.Write(want.sorted())(), ErrDisk)
				}
				s.Close()
				requireContents(t, a.open(t, dir, files), want)
			})
		}
	}
}

func TestADamagedTableIsNotCopiedOut(t *testing.T) {
	for name, damage := range damages {
		t.Run(name, func(t *testing.T) {
			s := newArchive().open(t, newDir(t), nil)
			write(t, s, rides(1, 0, 2000))
			require.NoError(t, damage(tablesOnDisk(t, s)[0]))
			_, err := newArchive().trySave(s.Checkpoint())
			require.ErrorIs(t, err, ErrDisk)
		})
	}
}

// failingDisk fails the operations of one kind, from the one with some number on.
type failingDisk struct {
	kind  errorfs.OpReadWrite
	cause error
	left  atomic.Int64
}

func (d *failingDisk) String() string { return "a failing disk" }

func (d *failingDisk) MaybeError(op errorfs.Op) error {
	if op.Kind.ReadOrWrite() == d.kind && d.left.Add(-1) < 0 {
		return d.cause
	}
	return nil
}

// overlappingWork writes tables and strays over each other, so that Pebble ingests, flushes and compacts.
// It returns the last checkpoint that was saved.
func overlappingWork(t *testing.T, a *archive, s *Store, saved savedState) (savedState, error) {
	want := maps.Clone(saved.want)
	for round := range uint64(10) {
		changes := rides(round, round*300, 1400)
		changes[keyAt('r', year2088, round)] = "stray"
		maps.Copy(want, changes)
		s.Write(changes.sorted())
		files, err := a.trySave(s.Checkpoint())
		if err != nil {
			return saved, err
		}
		saved = savedState{files, maps.Clone(want)}
	}
	return saved, rightOrFailed(t, s, want)
}

func nextFailure(operations int64) int64 {
	if testing.Short() {
		return 1 + operations*4
	}
	return 1 + operations*4/3
}

func TestADiskThatFailsAtAnyPointLosesNoCheckpoint(t *testing.T) {
	a := newArchive()
	var start savedState
	start.want, start.files = a.fill(t, a.open(t, newDir(t), nil))
	for cause, kind := range map[error]errorfs.OpReadWrite{
		syscall.ENOSPC: errorfs.OpIsWrite,
		syscall.EIO:    errorfs.OpIsRead,
	} {
		for operations, failed := int64(0), true; failed; operations = nextFailure(operations) {
			t.Run(fmt.Sprint(cause, " after ", operations), func(t *testing.T) {
				failed = false
				disk, dir, saved := &failingDisk{kind: kind, cause: cause}, newDir(t), start
				disk.left.Store(operations)
				s, err := open(t.Context(), errorfs.Wrap(vfs.Default, disk), dir, start.files, a.fetch)
				if err == nil {
					saved, err = overlappingWork(t, a, s, start)
					s.Close()
				}
				if err != nil {
					require.ErrorIs(t, err, ErrDisk)
					require.ErrorContains(t, err, cause.Error())
				}
				requireContents(t, a.open(t, dir, saved.files), saved.want)
				failed = err != nil
			})
		}
	}
}
