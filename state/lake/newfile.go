package lake

import (
	"bufio"

	"github.com/tipstream/tipstream/state/storage"
)

// newFile is written through a buffer, and appears in the table's folder when it is finished.
type newFile struct {
	*bufio.Writer
	draft *storage.Writer
}

func (t *Table) startFile(address string) (*newFile, error) {
	draft, err := t.create(address)
	if err != nil {
		return nil, err
	}
	return &newFile{bufio.NewWriterSize(draft, 64<<10), draft}, nil
}

// finish makes the file durable.
func (f *newFile) finish() (size int64, err error) {
	if err := f.Flush(); err != nil {
		return 0, err
	}
	if size, err = f.draft.Size(); err != nil {
		return 0, err
	}
	return size, f.draft.Commit()
}

// abort drops the file, unless it is finished.
func (f *newFile) abort() { f.draft.Abort() }
