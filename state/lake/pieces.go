package lake

import (
	"maps"
	"path"
	"strconv"
	"time"

	"github.com/tipstream/tipstream/event"
)

// Where one ride has been revised, its neighbours are likely to be. So a file is copied
// in small pieces, which compaction leaves small until they have long been left alone.
// A large file is then rewritten once, and a later revision costs one piece.
const (
	pieceRows = 5000
	coolAfter = day
)

// revisedTag is on the copy of a file, and on the original's tombstone. It holds the time in milliseconds.
const revisedTag = "tipstream.revised"

// revisedAt returns a copy of some tags, with the time of a revision.
func revisedAt(tags map[string]string, when time.Time) map[string]string {
	return withTags(tags, map[string]string{revisedTag: strconv.FormatInt(when.UnixMilli(), 10)})
}

func withTags(tags, more map[string]string) map[string]string {
	if len(tags) == 0 {
		return more
	}
	all := maps.Clone(tags)
	maps.Copy(all, more)
	return all
}

// isHot reports whether a file was lately written for a revision.
func (t *Table) isHot(f *addFile) bool {
	revised, err := strconv.ParseInt(f.Tags[revisedTag], 10, 64)
	return err == nil && t.now().Sub(time.UnixMilli(revised)) < coolAfter
}

// copyInPieces copies a file's rows, in order and as change leaves them. After an error there are no copies.
// They also have the columns in gained, which change may give a value.
func (t *Table) copyInPieces(f *addFile, gained ownSet, change func(*event.Prediction)) ([]*addFile, error) {
	copies, err := t.copyFile(f, copying{mostRows: pieceRows, gained: gained, change: change})
	for _, piece := range copies {
		piece.Tags = revisedAt(f.Tags, t.now())
	}
	return copies, err
}

// copying says how the copies of a file differ from it.
type copying struct {
	mostRows int64 // of each copy
	gained   ownSet
	change   func(*event.Prediction) // may be nil
	dropped  []bool                  // by place, if any rows are left out
}

// copyFile copies a file's rows in order, with its tags and all its columns. After an error there are no copies.
func (t *Table) copyFile(f *addFile, how copying) ([]*addFile, error) {
	month := path.Dir(f.Path)
	own := t.own() | f.own | how.gained
	out := newPartitionWriter(t, how.mostRows, own)
	defer out.discard()
	rows := sieve(how.dropped)
	err := readRows(t, f.Path, own.withUsual(), func(row *event.Prediction) error {
		if rows.dropsNext() {
			return nil
		}
		if how.change != nil {
			how.change(row)
		}
		return out.write(month, row)
	})
	if err != nil {
		return nil, err
	}
	if err := out.finish(); err != nil {
		return nil, err
	}
	if err := t.keepOtherColumns(f, out.done, own, how.dropped); err != nil {
		return nil, err
	}
	copies := out.done
	out.done = nil
	for _, each := range copies {
		each.Tags, each.PartitionValues = f.Tags, f.PartitionValues
	}
	return copies, nil
}

// sieve says of each row to come whether it is left out. Those past its end are not.
type sieve []bool

func (s *sieve) dropsNext() bool {
	if len(*s) == 0 {
		return false
	}
	drops := (*s)[0]
	*s = (*s)[1:]
	return drops
}
