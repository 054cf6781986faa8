package ingest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"os"

	"github.com/lanrat/extsort"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// sortChunk is the number of rows that are sorted in memory at a time.
const sortChunk = 100_000

// Sorted holds the rows of several files in order of pickup, with the halves of
// each ride next to each other. What does not fit in memory is in a temporary
// file that has no name, so nothing is left behind.
type Sorted struct {
	// Files describes each source, in the order of [Inputs.Sources].
	Files []File

	items  <-chan item
	failed <-chan error
	stop   context.CancelFunc
}

// Sort reads every row. The caller must close the result.
func (in *Inputs) Sort(ctx context.Context) (*Sorted, error) {
	return in.sort(ctx, func(*Row) (bool, error) { return true, nil })
}

// SortHalves sorts only the rows that need a partner. It passes the others to whole as they are read.
func (in *Inputs) SortHalves(ctx context.Context, whole func(*event.Ride) error) (*Sorted, error) {
	return in.sort(ctx, func(row *Row) (bool, error) {
		if row.Whole() {
			return false, whole(&row.Ride)
		}
		return true, nil
	})
}

// sort keeps the rows for which keep says so.
func (in *Inputs) sort(ctx context.Context, keep func(*Row) (bool, error)) (*Sorted, error) {
	ctx, stop := context.WithCancel(ctx)
	unsorted := make(chan item, 1024)
	sorter, items, failed := extsort.Generic(unsorted, decodeItem, item.encode, compareItems,
		&extsort.Config{ChunkSize: sortChunk, NumWorkers: 1, SortedChanBuffSize: 1024, TempFilesDir: os.Getenv("TMPDIR")})
	s := &Sorted{Files: make([]File, len(in.Sources)), items: items, failed: failed, stop: stop}
	sorting := make(chan struct{})
	go func() { defer close(sorting); sorter.Sort(ctx) }()

	var packer packer
	err := in.each(ctx, s.Files, func(row *Row) error {
		if kept, err := keep(row); !kept || err != nil {
			return err
		}
		it := packer.pack(row)
		s.Files[row.Source].add(row, [2]string{it.packed[:packer.tripBytes], it.packed[packer.tripBytes:]})
		select {
		case unsorted <- it:
			return nil
		case <-sorting: // before its input has ended
			return sortError(cmp.Or(<-failed, ctx.Err()))
		}
	})
	if err != nil {
		stop()
	}
	close(unsorted)
	<-sorting
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Close frees the sort's memory and disk.
func (s *Sorted) Close() { s.stop() }

// Rows yields each row, once. A row is valid until the next,
// and has a full key: one that came without gets a made-up one.
func (s *Sorted) Rows() iter.Seq2[*Row, error] {
	return ahead(func(yield func(*Row, error) bool) {
		var keys keyMaker
		var row Row
		for it := range s.items {
			it.unpack(&row)
			if keys.complete(&it, &row); !yield(&row, nil) {
				return
			}
		}
		if err := <-s.failed; err != nil {
			yield(nil, sortError(err))
		}
	})
}

func sortError(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return fmt.Errorf("sorting by pickup time failed (%w): it needs about 200 bytes of disk a row; make room, or point TMPDIR elsewhere", err)
}

// item is a row on its way through the sort.
type item struct {
	pickup int64
	id     event.ID // of the key or, if there is none, of the whole row
	halves uint8    // 1 for a trip, 2 for a fare, 3 for both
	source uint32
	line   uint64
	packed string
}

func compareItems(a, b item) int {
	if a.pickup != b.pickup {
		return cmp.Compare(a.pickup, b.pickup)
	}
	if order := bytes.Compare(a.id[:], b.id[:]); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(a.halves, b.halves), cmp.Compare(a.source, b.source), cmp.Compare(a.line, b.line))
}

const itemHeader = 8 + 16 + 1 + 4 + 8

func (it item) encode() ([]byte, error) {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, itemHeader+len(it.packed)), uint64(it.pickup))
	b = binary.LittleEndian.AppendUint32(append(append(b, it.id[:]...), it.halves), it.source)
	return append(binary.LittleEndian.AppendUint64(b, it.line), it.packed...), nil
}

func decodeItem(b []byte) (item, error) {
	return item{
		pickup: int64(binary.LittleEndian.Uint64(b)), id: event.ID(b[8:24]), halves: b[24],
		source: binary.LittleEndian.Uint32(b[25:]), line: binary.LittleEndian.Uint64(b[29:]), packed: string(b[itemHeader:]),
	}, nil
}

type packer struct {
	buffer    []byte
	keys      decode.ContentKeys
	tripBytes int // of the last row
}

func (p *packer) pack(row *Row) item {
	it := item{pickup: row.Trip.Pickup.Seconds(), source: uint32(row.Source), line: uint64(row.Line)}
	if row.Trip.RideID != "" && !row.Whole() {
		it.pickup = 0 // Its partner may have none, and must come next to it.
	}
	if row.Trip.Routing() == "" {
		it.id = p.keys.Of(row.Ride)
	} else {
		it.id = row.Trip.ID()
	}
	p.buffer = p.buffer[:0]
	if row.Holds[event.Trips] {
		it.halves, p.buffer = 1, event.TripColumns.Pack(p.buffer, &row.Trip)
	}
	if p.tripBytes = len(p.buffer); row.Holds[event.Fares] {
		it.halves, p.buffer = it.halves|2, event.FareColumns.Pack(p.buffer, &row.Fare)
	}
	it.packed = string(p.buffer)
	return it
}

func (it *item) unpack(row *Row) {
	*row = Row{Holds: [2]bool{it.halves&1 != 0, it.halves&2 != 0}, Source: int(it.source), Line: int(it.line)}
	packed := it.packed
	if row.Holds[event.Trips] {
		packed = event.TripColumns.Unpack(packed, &row.Trip)
	}
	if row.Holds[event.Fares] {
		event.FareColumns.Unpack(packed, &row.Fare)
		row.Trip.Key = row.Fare.Key
	}
}
