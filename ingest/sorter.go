package ingest

import (
	"context"
	"iter"
	"sync"

	"github.com/tipstream/tipstream/ingest/internal/extsort"
)

// runBytes of items are sorted in memory at a time, which is about 100,000 of them.
const runBytes = 16 << 20

// sorter sorts items in memory and on disk. It must be closed.
type sorter struct {
	order order

	adding  sync.Mutex
	records *extsort.Sorter
	buffer  []byte
}

// order is one way to sort items.
type order int

const (
	// byTime is by pickup, id, halves, source and line.
	byTime order = iota
	// byID is by id, with the trips of a ride before its lone fares, and then by source and line.
	byID
)

func newSorter(order order) *sorter { return &sorter{records: extsort.New(runBytes), order: order} }

// add copies an item, with the halves that it is to have packed. It is safe for concurrent use, and
// the order of the calls has no bearing on the result.
func (s *sorter) add(it *item, packed []byte) error {
	s.adding.Lock()
	defer s.adding.Unlock()
	s.buffer = s.buffer[:0]
	if s.order == byID {
		s.buffer = it.appendIDKey(s.buffer)
	}
	s.buffer = append(it.appendHeader(s.buffer), packed...)
	return s.records.Add(s.buffer)
}

// finish ends the input.
func (s *sorter) finish() error { return s.records.Finish() }

// items yields the items of a sorter that is finished. Each is valid until the next.
func (s *sorter) items(ctx context.Context) iter.Seq2[*item, error] {
	return func(yield func(*item, error) bool) {
		var it item
		for record, err := range s.records.Records(ctx) {
			if err != nil {
				yield(nil, err)
				return
			}
			if s.order == byID {
				record = record[idKeyBytes:]
			}
			it = decodeItem(record)
			if !yield(&it, nil) {
				return
			}
		}
	}
}

func (s *sorter) close() { s.records.Close() }
