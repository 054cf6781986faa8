package lake

import (
	"bufio"
	"bytes"
	"os"
	"slices"
	"sort"
	"sync"

	"github.com/tipstream/tipstream/event"
)

const (
	idBytes = len(event.ID{})
	// runIDs are sorted at a time, in 64 MB.
	runIDs = 4 << 20
	// blockIDs are read for one look-up in one run.
	blockIDs = 64
)

// idSource passes ids to visit, and stops at the first error.
type idSource func(visit func(*event.ID) error) error

func concatIDs(sources []idSource) idSource {
	return func(visit func(*event.ID) error) error {
		for _, source := range sources {
			if err := source(visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// sorting lets the tables of a process take turns with the memory of a run.
var sorting sync.Mutex

// idSet is ids in a temporary file, in sorted runs. Memory holds only the first
// id of each block, which is a quarter of a byte a ride.
type idSet struct {
	file  *os.File
	size  int64
	runs  []idRun
	block [blockIDs * idBytes]byte
}

type idRun struct {
	offset int64
	count  int
	firsts []event.ID
}

func compareIDs(a, b event.ID) int { return bytes.Compare(a[:], b[:]) }

func newIDSet(source idSource, runLength int) (*idSet, error) {
	sorting.Lock()
	defer sorting.Unlock()
	file, err := createScratch("ids")
	if err != nil {
		return nil, err
	}
	s := &idSet{file: file}
	var run []event.ID
	err = source(func(id *event.ID) error {
		run = append(run, *id)
		if len(run) < runLength {
			return nil
		}
		full := run
		run = run[:0]
		return s.addRun(full)
	})
	if err == nil {
		err = s.addRun(run)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *idSet) addRun(ids []event.ID) error {
	slices.SortFunc(ids, compareIDs)
	run := idRun{offset: s.size, count: len(ids)}
	out := bufio.NewWriterSize(s.file, 64<<10)
	for i := range ids {
		if i%blockIDs == 0 {
			run.firsts = append(run.firsts, ids[i])
		}
		_, _ = out.Write(ids[i][:]) // Flush reports it.
	}
	s.runs = append(s.runs, run)
	s.size += int64(len(ids) * idBytes)
	return out.Flush()
}

func (s *idSet) has(id event.ID) (bool, error) {
	for _, run := range s.runs {
		next, found := slices.BinarySearchFunc(run.firsts, id, compareIDs)
		if found {
			return true, nil
		}
		if next == 0 {
			continue
		}
		start := (next - 1) * blockIDs
		count := min(blockIDs, run.count-start)
		if _, err := s.file.ReadAt(s.block[:count*idBytes], run.offset+int64(start*idBytes)); err != nil {
			return false, err
		}
		compare := func(i int) int { return compareIDs(id, event.ID(s.block[i*idBytes:])) }
		if _, found := sort.Find(count, compare); found {
			return true, nil
		}
	}
	return false, nil
}

func (s *idSet) close() { _ = s.file.Close() }
