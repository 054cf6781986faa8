package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

var (
	// ErrUncertain means that a file may be in place, may yet appear, or may not survive a power cut.
	// Nothing that it names may be removed.
	ErrUncertain = errors.New("the outcome of a write is unknown")
	// ErrNoConditionalWrites means that a store cannot be told to write a file only if there is none.
	ErrNoConditionalWrites = errors.New("the store cannot do conditional writes, which keep writers apart")
)

const temporarySuffix = ".tmp"

func temporaryName() string { return "." + rand.Text() + temporarySuffix }

// IsTemporary reports whether a name is like those of the files that a killed writer leaves behind.
func IsTemporary(name string) bool {
	name = Base(name)
	return strings.HasPrefix(name, ".") && strings.HasSuffix(name, temporarySuffix)
}

// draft is a local file with what has been written so far.
type draft struct{ *os.File }

func (d *draft) content() (*io.SectionReader, error) {
	info, err := d.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(d, 0, info.Size()), nil
}

// Writer writes a file that appears when it is committed. Until then the content is in a hidden file beside
// its place or, for an object store, in the system's temporary folder. It has no buffer.
type Writer struct {
	ctx     context.Context
	store   store
	address string
	draft   *draft
}

// Create starts a file. It makes no folder, so that it cannot bring back a part of what was deleted.
// The context applies until the file is committed.
func Create(ctx context.Context, address string) (*Writer, error) {
	s, err := storeOf(ctx, address)
	if err != nil {
		return nil, err
	}
	d, err := s.draft(address)
	if err != nil {
		return nil, err
	}
	return &Writer{ctx: ctx, store: s, address: address, draft: d}, nil
}

func (w *Writer) Write(p []byte) (int, error) { return w.draft.Write(p) }

// WriteAt changes what has been written, such as a header.
func (w *Writer) WriteAt(p []byte, offset int64) (int, error) { return w.draft.WriteAt(p, offset) }

// Size returns how many bytes have been written. It must be called before the commit.
func (w *Writer) Size() (int64, error) { return w.draft.Seek(0, io.SeekEnd) }

// Abort drops what has not been committed. It may be called at any time, and again.
func (w *Writer) Abort() {
	_ = w.draft.Close()
	_ = os.Remove(w.draft.Name()) // What cannot be removed is known by IsTemporary.
}

// Commit puts the file in place of any other. After an error either may be there.
func (w *Writer) Commit() error {
	defer w.Abort()
	if err := w.store.replace(w.ctx, w.address, w.draft); err != nil {
		return err
	}
	return w.sync()
}

// CommitNew puts the file in place unless there is one, and then returns [fs.ErrExist]. Of writers that race,
// one succeeds. After any error but [ErrUncertain], the file is not ours and never will be.
//
// A write may succeed and still report a failure, even that the file exists: a reply is lost, and the client of
// the object store or of NFS tries again. So the file that is there decides, and rivals must write different bytes.
func (w *Writer) CommitNew() error {
	defer w.Abort()
	if IsRemote(w.address) { // A disk that cannot link says so.
		if err := w.store.probe(w.ctx, Dir(w.address)); err != nil {
			return err
		}
	}
	content, err := w.draft.content()
	if err != nil {
		return err
	}
	ours, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	inDoubt, failure := w.store.create(w.ctx, w.address, w.draft)
	if failure == nil {
		return w.sync()
	}

	ctx, cancel := outlive(w.ctx)
	defer cancel()
	switch there, err := w.store.readFile(ctx, w.address); {
	case err == nil && bytes.Equal(there, ours):
		return w.sync()
	case err == nil:
		return &fs.PathError{Op: "create", Path: w.address, Err: fs.ErrExist}
	case inDoubt, !IsRemote(w.address) && !errors.Is(err, fs.ErrNotExist): // NFS does not tell of its retries.
		// The cause is left as text: that a file exists, say, would mislead.
		return fmt.Errorf("%w: %s", ErrUncertain, failure.Error())
	}
	return failure
}

func (w *Writer) sync() error {
	if err := w.store.sync(w.address); err != nil {
		return fmt.Errorf("%w: %w", ErrUncertain, err)
	}
	return nil
}

// WriteFile writes a file as [Writer.Commit] does.
func WriteFile(ctx context.Context, address string, content []byte) error {
	return write(ctx, address, bytes.NewReader(content), (*Writer).Commit)
}

// WriteNew writes a file as [Writer.CommitNew] does.
func WriteNew(ctx context.Context, address string, content []byte) error {
	return write(ctx, address, bytes.NewReader(content), (*Writer).CommitNew)
}

func write(ctx context.Context, address string, content io.Reader, commit func(*Writer) error) error {
	w, err := Create(ctx, address)
	if err != nil {
		return err
	}
	defer w.Abort()
	if _, err := io.Copy(w, content); err != nil {
		return err
	}
	return commit(w)
}

// Copy writes a copy of a file as [Writer.Commit] does.
func Copy(ctx context.Context, from, to string) error {
	file, err := Open(ctx, from)
	if err != nil {
		return err
	}
	defer file.Close()
	return write(ctx, to, file, (*Writer).Commit)
}

// CheckWritable writes a hidden file in a folder and removes it, so that a refusal comes before any long work.
func CheckWritable(ctx context.Context, folder string) error {
	address := Join(folder, temporaryName())
	err := WriteFile(ctx, address, nil)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: "write in", Path: folder, Err: failure.Err}
	} else if err != nil {
		return err
	}
	_ = Remove(ctx, address) // One may be allowed to write and not to remove.
	return nil
}

// CheckConditionalWrites tries whether [Writer.CommitNew] can work in a folder, which on disk must exist. It returns
// [ErrNoConditionalWrites] if the store is at fault. A bucket that has passed is not tried again.
func CheckConditionalWrites(ctx context.Context, folder string) error {
	s, err := storeOf(ctx, folder)
	if err != nil {
		return err
	}
	return s.probe(ctx, folder)
}
