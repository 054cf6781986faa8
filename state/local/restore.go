package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"
)

// ErrWrongFile means that a checkpoint lists a file that no store makes, or that other bytes were
// fetched than it lists.
var ErrWrongFile = errors.New("a file of the checkpoint is wrong")

// Fetch writes out a file of a checkpoint. It is called for several at once.
type Fetch func(ctx context.Context, to io.Writer, file File) error

// fetchesAtOnce hides the round trips of each fetch behind the others.
const fetchesAtOnce = 8

var plainName = regexp.MustCompile(`^\w[\w.-]*$`)

// restore gives a new store the contents of a checkpoint.
func (s *Store) restore(ctx context.Context, files []File, fetch Fetch) error {
	s.latest = &snapshot{files: slices.Clone(files), small: map[string][]byte{}}
	for _, file := range files {
		if !plainName.MatchString(file.Name) {
			return fmt.Errorf("%w: it is named %q", ErrWrongFile, file.Name)
		}
	}
	if err := s.tables.keepOnly(s.latest.tables()); err != nil {
		return ofDisk(err)
	}
	if len(files) == 0 {
		return nil
	}
	if err := s.fetchSmall(ctx, fetch); err != nil {
		return err
	}
	if err := s.fetchTables(ctx, fetch); err != nil {
		return err
	}
	if err := s.database.startFrom(s.latest); err != nil {
		return ofDisk(err)
	}
	return s.failure()
}

func (s *Store) fetchSmall(ctx context.Context, fetch Fetch) error {
	for _, file := range s.latest.files {
		if isTable(file.Name) {
			continue
		}
		var data bytes.Buffer
		if err := fetch(ctx, &data, file); err != nil {
			return err
		}
		if err := checkFetched(file, contentOf(data.Bytes())); err != nil {
			return err
		}
		s.latest.small[file.Name] = data.Bytes()
	}
	return nil
}

// fetchTables puts the tables of the latest snapshot on disk, and holds them for it.
func (s *Store) fetchTables(ctx context.Context, fetch Fetch) error {
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(fetchesAtOnce)
	for _, file := range s.latest.files {
		if isTable(file.Name) {
			fetches.Go(func() error { return s.fetchTable(ctx, file, fetch) })
		}
	}
	return fetches.Wait()
}

func (s *Store) fetchTable(ctx context.Context, file File, fetch Fetch) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if unusable, _ := s.tables.copyTo(io.Discard, file.Content); unusable == nil {
		s.tables.hold(file.Content)
		return nil
	}
	draft := s.tables.newDraft()
	defer draft.discard()
	if err := fetch(ctx, draft, file); err != nil {
		return err
	}
	if err := checkFetched(file, draft.written.content()); err != nil {
		return err
	}
	draft.finish()
	return s.failure()
}

func checkFetched(file File, fetched Content) error {
	if fetched != file.Content {
		return fmt.Errorf("%w: %s does not match its checksum", ErrWrongFile, file.Name)
	}
	return nil
}
