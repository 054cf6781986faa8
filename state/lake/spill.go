package lake

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// spillMemory is how many bytes of rides a spill holds before it moves them to disk.
const spillMemory = 8 << 20

// spill holds rides by month, in memory and then in a temporary file.
type spill struct {
	months   map[string]*spilledMonth
	buffered int
	packed   []byte

	file   *os.File // made when it is first needed
	size   int64
	unread int64 // of those bytes
}

// spilledMonth is packed rides, each after its length.
type spilledMonth struct {
	rows   int
	older  []*io.SectionReader // those on disk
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

func (s *spill) flush() (err error) {
	if s.file == nil {
		if s.file, err = createScratch("rides"); err != nil {
			return err
		}
	}
	for _, m := range s.months {
		if len(m.buffer) == 0 {
			continue
		}
		if _, err := s.file.Write(m.buffer); err != nil {
			return err
		}
		length := int64(len(m.buffer))
		m.older, m.buffer = append(m.older, io.NewSectionReader(s.file, s.size, length)), nil
		s.size += length
		s.unread += length
	}
	s.buffered = 0
	return nil
}

// drain passes a month's rides to visit, in order, and forgets them.
func (s *spill) drain(month string, visit func(*event.Prediction) error) error {
	m := s.months[month]
	if m == nil {
		return nil
	}
	var parts []io.Reader
	for _, part := range m.older {
		parts = append(parts, part)
		s.unread -= part.Size()
	}
	in := bufio.NewReaderSize(io.MultiReader(append(parts, bytes.NewReader(m.buffer))...), 64<<10)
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
	if s.unread == 0 {
		s.closeFile()
	}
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

func (s *spill) closeFile() {
	if s.file != nil {
		_ = s.file.Close() // Nothing more is wanted of it.
	}
	s.file, s.size, s.unread = nil, 0, 0
}

func (s *spill) discard() {
	s.closeFile()
	clear(s.months)
	s.buffered = 0
}
