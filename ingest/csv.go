package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event/table"
)

const (
	delimiters = ",;\t|"
	// titleLines is how far down a file its header may stand.
	titleLines = 50
	// quotedLines is how many lines one quoted field may span. Past that, the
	// quote is taken for a stray one, and spoils only its own row.
	quotedLines = 20
)

// headerTest says why some names are not the header that is sought, and how many
// of them it knows.
type headerTest func(names []string) (known int, err error)

// readCSV reads delimited text under the first line that passes a test.
func readCSV(text io.Reader, test headerTest, yield func(*record) bool) error {
	in := &csvReader{lines: newLines(text)}
	header, err := in.findHeader(test)
	if err != nil {
		return err
	}
	r := record{names: header}
	for in.next(&r) {
		skip := r.fault == nil && !slices.ContainsFunc(r.cells, func(cell string) bool { return !blank(cell) })
		if r.fault == nil && !skip && !slices.ContainsFunc(r.cells, startsWithDigit) {
			// Files that were put end to end each bring their own header.
			if _, err := test(r.cells); err == nil {
				r.names, skip = withoutBlankEnd(slices.Clone(r.cells), 0), true
			}
		}
		if strings.Contains(r.text, "'") {
			for i, cell := range r.cells {
				r.cells[i] = table.Unguard(cell)
			}
		}
		if !skip && !yield(&r) {
			return nil
		}
	}
	return in.err()
}

func startsWithDigit(cell string) bool { return cell != "" && cell[0] >= '0' && cell[0] <= '9' }

type csvReader struct {
	*lines
	delimiter rune
	quoted    bufio.Reader
}

func (in *csvReader) findHeader(test headerTest) ([]string, error) {
	var closest error
	var above []string
	mostKnown, named := -1, false
	for in.number < titleLines {
		line, ok := in.read()
		if !ok {
			break
		}
		above = append(above, line)
		for _, in.delimiter = range delimiters {
			names, err := in.split(line, nil)
			if err != nil || blank(line) {
				continue
			}
			if header := headerOfRow(names); header != nil && !named {
				in.unread(above...) // With no header, a line that is no row is a bad one.
				return header, nil
			}
			named = named || looksLikeAHeader(names)
			known, err := test(names)
			if err == nil {
				return withoutBlankEnd(names, 0), nil
			}
			if known > mostKnown && in.number > 1 {
				closest, mostKnown = fmt.Errorf("line %d: %w", in.number, err), known
			} else if known > mostKnown {
				closest, mostKnown = err, known
			}
		}
	}
	if in.err() == nil && errors.Is(closest, errNotTaxi) {
		closest = cmp.Or(in.missingHeader(above), closest)
	}
	return nil, cmp.Or(in.err(), closest, errEmpty)
}

// next reads one row, which a quoted line break may spread over several lines.
func (in *csvReader) next(r *record) bool {
	line, ok := in.read()
	if !ok {
		return false
	}
	r.line, r.text = in.number, line
	clear(r.cells) // or the end of each longer row would keep its whole line in memory
	r.cells, r.fault = in.split(line, r.cells[:0])
	if r.fault == nil || strings.Count(line, `"`)%2 == 0 {
		return true
	}
	var following []string
	for whole := line; len(following) < quotedLines && len(whole) < MaxRowBytes; {
		more, ok := in.read()
		if !ok {
			break
		}
		following, whole = append(following, more), whole+"\n"+more
		if cells, err := in.split(whole, nil); err == nil && len(cells) >= len(r.names) {
			r.text, r.cells, r.fault = whole, cells, nil
			return true
		}
	}
	in.unread(following...)
	return true
}

func (in *csvReader) split(line string, cells []string) ([]string, error) {
	if !strings.Contains(line, `"`) {
		return splitPlain(line, byte(in.delimiter), cells), nil
	}
	in.quoted.Reset(strings.NewReader(strings.TrimRight(line, " ")))
	reader := csv.NewReader(&in.quoted)
	reader.Comma, reader.TrimLeadingSpace = in.delimiter, in.delimiter != '\t'
	cells, err := reader.Read()
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, fmt.Errorf("column %d: %w", parse.Column, parse.Err)
	}
	return cells, err
}

// splitPlain appends the cells of a line that has no quotes.
func splitPlain(line string, delimiter byte, cells []string) []string {
	for {
		end := strings.IndexByte(line, delimiter)
		if end < 0 {
			return append(cells, line)
		}
		cells, line = append(cells, line[:end]), line[end+1:]
	}
}

// lines reads lines of bounded length, whatever ends them.
type lines struct {
	scanner *bufio.Scanner
	number  int // of the line last read
	pending []string
}

func newLines(text io.Reader) *lines {
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, 64<<10), MaxRowBytes+len("\r\n"))
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		feed := bytes.IndexByte(data, '\n')
		if feed < 0 {
			feed = len(data)
		}
		if end := bytes.IndexByte(data[:max(feed-1, 0)], '\r'); end >= 0 {
			return end + 1, data[:end], nil
		}
		return bufio.ScanLines(data, atEOF)
	})
	return &lines{scanner: scanner}
}

func (l *lines) read() (line string, ok bool) {
	switch {
	case len(l.pending) > 0:
		line, l.pending = l.pending[0], l.pending[1:]
	case l.scanner.Scan() && l.scanner.Err() == nil: // A failure leaves part of a line.
		line = l.scanner.Text()
	default:
		return "", false
	}
	l.number++
	return line, true
}

func (l *lines) unread(lines ...string) {
	l.pending, l.number = slices.Concat(lines, l.pending), l.number-len(lines)
}

func (l *lines) err() error {
	if errors.Is(l.scanner.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is over the limit of %d bytes", l.number+1, MaxRowBytes)
	}
	return l.scanner.Err()
}
