// Package extsort sorts any number of records in a fixed amount of memory.
//
// Records gather in a run. When that is full, another goroutine sorts it and writes it to a temporary
// file, while the next run gathers. Reading merges the runs. What fits in one run never meets the disk.
package extsort

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/sync/errgroup"
)

// Sorter puts records in the order of their bytes. It is quickest if their first 16 bytes
// seldom tie. It is not safe for concurrent use, and must be closed.
type Sorter struct {
	runBytes  int
	gathering run

	// These belong to the goroutine in spill while that is at work.
	spill    errgroup.Group
	spilling run
	file     *os.File // nil until a run is full
	stored   []*io.SectionReader
	size     int64
}

// New returns a sorter that holds at most two runs of so many bytes.
func New(runBytes int) *Sorter { return &Sorter{runBytes: runBytes} }

// Add copies a record.
func (s *Sorter) Add(record []byte) error {
	if !s.gathering.hasRoom(record, s.runBytes) {
		if err := s.startSpill(); err != nil {
			return diskError(err)
		}
	}
	s.gathering.add(record, s.runBytes)
	return nil
}

// startSpill first waits until the run before has been written.
func (s *Sorter) startSpill() (err error) {
	if err := s.spill.Wait(); err != nil {
		return err
	}
	if s.file == nil {
		if s.file, err = createTemporary(); err != nil {
			return err
		}
	}
	s.gathering, s.spilling = s.spilling, s.gathering
	s.spill.Go(s.store)
	return nil
}

func (s *Sorter) store() error {
	out := bufio.NewWriterSize(s.file, 256<<10)
	s.spilling.sort()
	s.spilling.writeTo(out)
	size := int64(len(s.spilling.data))
	s.stored = append(s.stored, io.NewSectionReader(s.file, s.size, size))
	s.size += size
	s.spilling.reset()
	return out.Flush()
}

// Finish ends the input. After it, the sort needs no more disk.
func (s *Sorter) Finish() error {
	if s.file == nil {
		s.gathering.sort()
		return nil
	}
	if err := s.startSpill(); err != nil {
		return diskError(err)
	}
	if err := s.spill.Wait(); err != nil {
		return diskError(err)
	}
	s.gathering, s.spilling = run{}, run{}
	return nil
}

// Records yields the records of a sorter that is finished, in order. Each is valid until the next.
// An error is the last thing yielded.
func (s *Sorter) Records(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		records := s.gathering.records
		if s.file != nil {
			records = merge(s.stored, s.runBytes)
		}
		count := 0
		for record, err := range records {
			if err != nil {
				err = diskError(err)
			} else if count%1024 == 0 {
				err = ctx.Err()
			}
			if !yield(record, err) || err != nil {
				return
			}
			count++
		}
	}
}

// Close frees the sorter's memory and disk.
func (s *Sorter) Close() {
	_ = s.spill.Wait() // Nobody will read what it failed to write.
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
	s.gathering, s.spilling = run{}, run{}
}

// createTemporary prefers /var/tmp to /tmp, which is often in memory.
func createTemporary() (*os.File, error) {
	const pattern = "tipstream-sort-*"
	chosen := os.Getenv("TMPDIR")
	file, err := os.CreateTemp(cmp.Or(chosen, "/var/tmp"), pattern)
	if err != nil && chosen == "" {
		file, err = os.CreateTemp("", pattern)
	}
	if err == nil {
		_ = os.Remove(file.Name()) // Where an open file can lose its name, no crash leaves it behind.
	}
	return file, err
}

func diskError(err error) error {
	return fmt.Errorf("sorting the rows failed (%w): it needs about 200 bytes of disk a row; "+
		"make room, or point TMPDIR elsewhere", err)
}
