package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tipstream/tipstream/ingest/database"
)

// Source is one file of taxi data, or one table or query of a database. What it holds is told by its content,
// never by its name.
type Source struct {
	// Name is how messages refer to it.
	Name string
	// Size is its length as stored, and Position how much of that has been read.
	Size     int64
	Position atomic.Int64

	open       func() (io.ReadCloser, error)
	objects    *objects // of all the inputs
	packedSize int64    // if it is in an archive
	inArchive  bool
	sheet      string            // if it is one of a workbook
	partition  map[string]string // the columns that its folders or its table's log give it
	optional   bool              // it was found and not named, so it may be something else than rides

	database  *database.Input // if it is no file
	copy      *tableCopy      // of the database's rows
	increment *increment      // if only some of those are new

	found findings // by the last pass
}

// The first bytes of each binary format.
const (
	zipMagic     = "PK\x03\x04"
	parquetMagic = "PAR1"
)

// records makes one pass over the file.
func (s *Source) records(m *matcher, yield func(*record) bool) error {
	if s.database != nil {
		return s.readCopy(m, yield)
	}
	err := s.readFormat(m, yield)
	return cmp.Or(s.objects.failure(), err)
}

func (s *Source) readFormat(m *matcher, yield func(*record) bool) error {
	data, err := s.unpack()
	if err != nil {
		return err
	}
	defer data.close()
	if s.sheet == "" && !data.startsWith(parquetMagic) {
		return readText(data, m, yield)
	}
	whole, err := data.whole() // These are read from their end.
	if err != nil {
		return err
	}
	if s.sheet != "" {
		return readSheet(whole, data.limit, s.sheet, m, yield)
	}
	s.found.parquet = true
	progress := func(share float64) { s.reach(int64(share * float64(s.Size))) }
	return readParquet(whole, whole.Size(), data.limit, m, progress, yield)
}

var (
	errBinary  = fmt.Errorf("%w: it is not CSV, Parquet, XML, JSON or a workbook", errNotTaxi)
	lfsPointer = regexp.MustCompile(`^version https://\S+/spec/v1\s+(ext-\S+ \S+\s+)*oid `)
	jsonStart  = regexp.MustCompile(`^(\{|\[\s*[\[{\]])`)
)

// otherFormats may well hold rides, so they are refused by name and never passed over.
var otherFormats = map[string]string{
	"Obj\x01":             "an Avro file",
	"ORC\n":               "an ORC file",
	"ARROW1\x00":          "an Arrow or Feather file",
	"\xd0\xcf\x11\xe0":    "an Excel workbook in the old format or with a password",
	"7z\xbc\xaf":          "a 7z archive",
	"SQLite format 3\x00": "an SQLite database",
}

func readText(data *content, m *matcher, yield func(*record) bool) error {
	for magic, format := range otherFormats {
		if data.startsWith(magic) {
			return fmt.Errorf("it is %s, which cannot be read: save its rides as CSV or Parquet", format)
		}
	}
	text := bufio.NewReaderSize(transform.NewReader(data, unicode.BOMOverride(transform.Nop)), 64<<10)
	start, err := text.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch start = bytes.TrimSpace(start); {
	case bytes.IndexByte(start, 0) >= 0:
		return fmt.Errorf("%w; %s", errBinary, expectedColumns)
	case lfsPointer.Match(start):
		return errors.New(`it is a Git LFS pointer, and not the file itself: fetch that with "git lfs pull"`)
	case bytes.HasPrefix(start, []byte("<")):
		return readXML(text, m, yield)
	case jsonStart.Match(start):
		return readJSON(text, m, yield)
	default:
		return readCSV(text, m.header, yield)
	}
}

// tracker moves a source's position on as it is read.
type tracker struct {
	io.Reader
	source *Source
	read   int64
}

func (t *tracker) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	t.read += int64(n)
	t.source.reach(t.read)
	return n, err
}

func (s *Source) reach(position int64) { s.Position.Store(max(s.Position.Load(), position)) }

// spooled is a copy of a stream in a temporary file.
type spooled struct {
	*io.SectionReader
	file *os.File
}

func spool(data io.Reader) (*spooled, error) {
	file, err := createTemporary()
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(file, data)
	s := &spooled{io.NewSectionReader(file, 0, size), file}
	if err != nil {
		s.discard()
		return nil, fmt.Errorf("copying to a temporary file: %w", err)
	}
	return s, nil
}

func (s *spooled) discard() { removeTemporary(s.file) }

func createTemporary() (*os.File, error) {
	file, err := os.CreateTemp("", "tipstream-*")
	if err == nil {
		_ = os.Remove(file.Name()) // Where an open file can lose its name, no crash leaves it behind.
	}
	return file, err
}

func removeTemporary(file *os.File) {
	_ = file.Close()
	_ = os.Remove(file.Name())
}

// sectionOf returns how to open part of a file that stays open.
func sectionOf(file io.ReaderAt, start, size int64) func() (io.ReadCloser, error) {
	return func() (io.ReadCloser, error) { return section{io.NewSectionReader(file, start, size)}, nil }
}

type section struct{ *io.SectionReader }

func (section) Close() error { return nil }
