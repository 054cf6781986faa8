package ingest

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/tipstream/tipstream/ingest/database"
)

// tableCopy holds the rows of a database, compressed, in a temporary file. A row is its position and
// then its cells, each after its length.
type tableCopy struct {
	names   []string
	rows    int
	partial bool // the table has more rows

	file   *os.File
	writer *s2.Writer
	buffer []byte
}

func newTableCopy() (*tableCopy, error) {
	file, err := createTemporary()
	if err != nil {
		return nil, copyError(err)
	}
	return &tableCopy{file: file, writer: s2.NewWriter(file, s2.WriterConcurrency(1))}, nil
}

func (c *tableCopy) add(row *database.Row) error {
	c.names = row.Names
	c.rows++
	c.buffer = appendText(c.buffer[:0], row.Position)
	for _, cell := range row.Cells {
		c.buffer = appendText(c.buffer, cell)
	}
	_, err := c.writer.Write(c.buffer)
	return copyError(err)
}

func appendText(buffer []byte, text string) []byte {
	return append(binary.AppendUvarint(buffer, uint64(len(text))), text...)
}

// finish ends the writing, and returns the size of the file.
func (c *tableCopy) finish() (int64, error) {
	if err := c.writer.Close(); err != nil {
		return 0, copyError(err)
	}
	return c.file.Seek(0, io.SeekCurrent)
}

func (c *tableCopy) discard() { removeTemporary(c.file) }

func copyError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("copying rows to a temporary file failed (%w): make room, or point TMPDIR elsewhere", err)
}

// readCopy makes one pass over the copy of a database's rows.
func (s *Source) readCopy(m *matcher, yield func(*record) bool) error {
	c := s.copy
	if c.rows == 0 {
		return nil
	}
	if _, err := m.header(c.names); err != nil {
		return err
	}
	file := &tracker{Reader: io.NewSectionReader(c.file, 0, s.Size), source: s}
	texts := textReader{Reader: bufio.NewReader(s2.NewReader(file))}
	r := record{names: c.names, cells: make([]string, len(c.names))}
	for r.line = 1; r.line <= c.rows; r.line++ {
		r.position = texts.next()
		for i := range r.cells {
			r.cells[i] = texts.next()
		}
		if texts.err != nil {
			return fmt.Errorf("reading the temporary copy of its rows: %w", texts.err)
		}
		if !yield(&r) {
			return nil
		}
	}
	if c.partial {
		return fmt.Errorf("its first %d rows hold too few rides for --limit: choose rows with a query", c.rows)
	}
	return nil
}

// textReader reads what appendText wrote, and keeps its first error.
type textReader struct {
	*bufio.Reader
	buffer []byte
	err    error
}

func (t *textReader) next() string {
	var length uint64
	if t.err == nil {
		length, t.err = binary.ReadUvarint(t)
	}
	if t.err != nil {
		return ""
	}
	t.buffer = slices.Grow(t.buffer[:0], int(length))[:length]
	_, t.err = io.ReadFull(t, t.buffer)
	return string(t.buffer)
}
