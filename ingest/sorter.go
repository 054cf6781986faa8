package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/lanrat/extsort"
)

// sortChunk is the number of rows that are sorted in memory at a time.
const sortChunk = 100_000

// sorter sorts items in memory and on disk. Its context ends it.
type sorter struct {
	// items are in order, once it is finished.
	items <-chan item

	ctx      context.Context
	unsorted chan item
	sorting  chan struct{} // closed when it takes no more
	failed   <-chan error
}

func startSorter(ctx context.Context, compare func(a, b item) int) *sorter {
	s := &sorter{ctx: ctx, unsorted: make(chan item, 1024), sorting: make(chan struct{})}
	config := &extsort.Config{
		ChunkSize:          sortChunk,
		NumWorkers:         1,
		SortedChanBuffSize: 1024,
		TempFilesDir:       os.Getenv("TMPDIR"),
	}
	external, items, failed := extsort.Generic(s.unsorted, decodeItem, item.encode, compare, config)
	s.items, s.failed = items, failed
	go func() {
		defer close(s.sorting)
		external.Sort(ctx)
	}()
	return s
}

func (s *sorter) add(it item) error {
	select {
	case s.unsorted <- it:
		return nil
	case <-s.sorting: // before its input has ended
		return sortError(cmp.Or(<-s.failed, s.ctx.Err()))
	}
}

// finish ends the input.
func (s *sorter) finish() {
	close(s.unsorted)
	<-s.sorting
}

// err says, after the last item, whether that was all of them.
func (s *sorter) err() error { return sortError(<-s.failed) }

func sortError(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("sorting by pickup time failed (%w): it needs about 200 bytes of disk a row; "+
		"make room, or point TMPDIR elsewhere", err)
}
