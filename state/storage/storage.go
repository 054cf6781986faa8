// Package storage reads and writes files, on disk and in object stores. An address is a path,
// s3://BUCKET/KEY or azblob://CONTAINER/KEY. Credentials come from each cloud's usual environment.
//
// Everywhere:
//   - An error is [fs.ErrNotExist] only if the store has said that it has no such file. A refusal, a
//     time-out or a missing bucket never is.
//   - A file appears whole or not at all, and is durable once it has been committed.
//   - A request that makes no progress fails.
//   - No error holds a secret.
//
// An object store has no folders of its own. There, a folder exists while a file is below it.
package storage

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"time"
)

// Info describes a file or a folder.
type Info struct {
	Address  string
	IsFolder bool
	Size     int64
	Modified time.Time
	// Version changes whenever the file's content does.
	Version string
}

// Name returns the last part of the address.
func (i Info) Name() string { return Base(i.Address) }

// File is open for reading. It gives the content that it had when it was opened, or an error.
//
// In an object store, Read streams, and goes on after a broken connection. ReadAt fetches and
// keeps large blocks, so that small reads cost no request. Only ReadAt is safe for concurrent use.
type File interface {
	io.ReadSeekCloser
	io.ReaderAt
	Size() int64
}

// store is the disk, or one bucket. Its methods take whole addresses.
type store interface {
	stat(ctx context.Context, address string) (Info, error)
	readFile(ctx context.Context, address string) ([]byte, error)
	open(ctx context.Context, address string) (File, error)
	// list returns those entries of a folder whose names start with a prefix, in any order.
	list(ctx context.Context, folder, prefix string) ([]Info, error)
	remove(ctx context.Context, address string) error

	// draft makes the local file that takes what is written, until it is committed.
	draft(address string) (*draft, error)
	replace(ctx context.Context, address string, content *draft) error
	// create fails if there is a file. It reports whether one may be made in spite of the failure.
	create(ctx context.Context, address string, content *draft) (inDoubt bool, err error)
	// sync makes the name of a new file durable.
	sync(address string) error
	// probe returns an error unless create can be relied on.
	probe(ctx context.Context, folder string) error
}

func storeOf(ctx context.Context, address string) (store, error) {
	if err := Check(address); err != nil {
		return nil, err
	}
	if !IsRemote(address) {
		return disk{}, nil
	}
	return openBucket(ctx, locate(address))
}

// Stat describes a file or a folder. It follows symbolic links.
func Stat(ctx context.Context, address string) (Info, error) {
	s, err := storeOf(ctx, address)
	if err != nil {
		return Info{}, err
	}
	return s.stat(ctx, address)
}

// Exists reports whether there is a file or a folder. If the store did not say, that is an error.
func Exists(ctx context.Context, address string) (bool, error) {
	_, err := Stat(ctx, address)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// ReadFile returns all of a file. In an object store it takes one request, whether there is a file or not.
func ReadFile(ctx context.Context, address string) ([]byte, error) {
	s, err := storeOf(ctx, address)
	if err != nil {
		return nil, err
	}
	return s.readFile(ctx, address)
}

// Open opens a file. The context applies until it is closed.
func Open(ctx context.Context, address string) (File, error) {
	s, err := storeOf(ctx, address)
	if err != nil {
		return nil, err
	}
	return s.open(ctx, address)
}

// Remove removes a file. It is no error if there is none.
func Remove(ctx context.Context, address string) error {
	s, err := storeOf(ctx, address)
	if err != nil {
		return err
	}
	if err := s.remove(ctx, address); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
