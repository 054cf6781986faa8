package lake

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// spillMemory is how many bytes of rides a spill holds before it moves them to disk.
const spillMemory = 8 << 20

// spill holds rides by month, in memory and then in temporary files.
type spill struct {
	table    *Table
	months   map[string]*spilledMonth
	buffered int
	packed   []byte
}

// spilledMonth is packed rides, each after its length.
type spilledMonth struct {
	rows   int
	path   string // of the older rides, if any are on disk
	buffer []byte
}

func (s *spill) rows(month string) int {
	if m := s.months[month]; m != nil {
		return m.rows
	}
	return 0
}

func (s *spill) add(month string, ride *event.Prediction) error {
	m := s.months[month]
	if m == nil {
		m = &spilledMonth{}
		s.months[month] = m
	}
	s.packed = packRide(s.packed[:0], ride)
	had := len(m.buffer)
	m.buffer = binary.AppendUvarint(m.buffer, uint64(len(s.packed)))
	m.buffer = append(m.buffer, s.packed...)
	m.rows++
	s.buffered += len(m.buffer) - had
	if s.buffered < spillMemory {
		return nil
	}
	return s.flush()
}

func (s *spill) flush() error {
	if err := s.table.makeFolder(s.table.privatePath("")); err != nil {
		return err
	}
	for _, m := range s.months {
		if len(m.buffer) == 0 {
			continue
		}
		if m.path == "" {
			m.path = s.table.privatePath(temporaryName())
		}
		if err := appendToFile(m.path, m.buffer); err != nil {
			return err
		}
		m.buffer = nil
	}
	s.buffered = 0
	return nil
}

func appendToFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// drain passes a month's rides to visit, in order, and forgets them.
func (s *spill) drain(month string, visit func(*event.Prediction) error) error {
	m := s.months[month]
	if m == nil {
		return nil
	}
	var source io.Reader = bytes.NewReader(m.buffer)
	if m.path != "" {
		file, err := os.Open(m.path)
		if err != nil {
			return err
		}
		defer discard(file)
		source = io.MultiReader(file, source)
	}
	in := bufio.NewReaderSize(source, 64<<10)
	for range m.rows {
		ride, err := s.read(in)
		if err != nil {
			return fmt.Errorf("reading back the rides of %s: %w", month, err)
		}
		if err := visit(ride); err != nil {
			return err
		}
	}
	s.buffered -= len(m.buffer)
	delete(s.months, month)
	return nil
}

func (s *spill) read(in *bufio.Reader) (*event.Prediction, error) {
	size, err := binary.ReadUvarint(in)
	if err != nil {
		return nil, err
	}
	s.packed = slices.Grow(s.packed[:0], int(size))[:size]
	if _, err := io.ReadFull(in, s.packed); err != nil {
		return nil, err
	}
	var ride event.Prediction
	unpackRide(string(s.packed), &ride)
	return &ride, nil
}

func (s *spill) discard() {
	for _, m := range s.months {
		if m.path != "" {
			_ = os.Remove(m.path) // or else it is swept up later
		}
	}
	clear(s.months)
	s.buffered = 0
}
