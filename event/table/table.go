// Package table writes events as the rows of a file: JSON lines, CSV or Parquet.
package table

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// Format is a kind of file, named by its extension.
type Format string

// The formats that can be written.
const (
	JSONLines Format = ".jsonl"
	CSV       Format = ".csv"
	Parquet   Format = ".parquet"
)

// FormatOf returns the format that a file's name asks for.
func FormatOf(name string) (Format, error) {
	switch format := Format(strings.ToLower(filepath.Ext(name))); format {
	case JSONLines, CSV, Parquet:
		return format, nil
	case ".ndjson", ".json":
		return JSONLines, nil
	default:
		return "", fmt.Errorf("%s: the name must end in .jsonl, .csv or .parquet", name)
	}
}

// Writer writes rows of type T.
type Writer[T any] interface {
	Write(row *T) error
	// Close writes what is left. It does not close the file.
	Close() error
}

// NewWriter returns a writer of the given columns.
func NewWriter[T any](file io.Writer, format Format, columns event.Columns[T]) (Writer[T], error) {
	switch format {
	case Parquet:
		return NewParquetWriter(file, columns)
	case CSV:
		w := &csvWriter[T]{out: csv.NewWriter(file), columns: columns}
		for _, column := range columns {
			w.cells = append(w.cells, column.Name)
		}
		return w, w.out.Write(w.cells)
	default:
		return &jsonWriter[T]{out: bufio.NewWriterSize(file, 64<<10), columns: columns}, nil
	}
}

type jsonWriter[T any] struct {
	out     *bufio.Writer
	columns event.Columns[T]
	line    []byte
}

func (w *jsonWriter[T]) Write(row *T) error {
	w.line = append(w.columns.AppendJSON(w.line[:0], row), '\n')
	_, err := w.out.Write(w.line)
	return err
}

func (w *jsonWriter[T]) Close() error { return w.out.Flush() }

type csvWriter[T any] struct {
	out     *csv.Writer
	columns event.Columns[T]
	cells   []string
	buffer  []byte
}

func (w *csvWriter[T]) Write(row *T) error {
	for i := range w.columns {
		field := w.columns[i].Field(row)
		if text, ok := field.(*event.Text); ok {
			w.cells[i] = Guard(string(*text))
		} else if w.cells[i] = ""; !field.Null() {
			w.buffer = field.AppendTo(w.buffer[:0])
			w.cells[i] = string(w.buffer)
		}
	}
	return w.out.Write(w.cells)
}

func (w *csvWriter[T]) Close() error {
	w.out.Flush()
	return w.out.Error()
}

// Guard puts an apostrophe before text that a spreadsheet would run as a formula.
func Guard(text string) string {
	if isFormula(text) {
		return "'" + text
	}
	return text
}

// Unguard undoes [Guard].
func Unguard(cell string) string {
	if strings.HasPrefix(cell, "'") && isFormula(cell) {
		return cell[1:]
	}
	return cell
}

// isFormula looks past apostrophes, so that text which starts with one survives
// being guarded and unguarded.
func isFormula(text string) bool {
	text = strings.TrimLeft(text, "'")
	return text != "" && strings.IndexByte("=+-@\t\r", text[0]) >= 0
}
