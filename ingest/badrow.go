package ingest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tipstream/tipstream/event"
)

// MaxBadRowBytes bounds the copy of a row in a [BadRow]. A thousand of them may be read ahead.
const MaxBadRowBytes = 8 << 10

// BadRow is a row that could not be read, or that joined no ride. The rows after it can.
type BadRow struct {
	File string `json:"file"`
	// Line counts lines of text, or rows in Parquet.
	Line  int    `json:"line"`
	Cause string `json:"cause"`
	Text  string `json:"row"`
	// Truncated is set if Text lacks some of the row.
	Truncated bool `json:"truncated,omitempty"`
	// Unjoined is set if the row could be read, and the join rejected it.
	Unjoined bool `json:"-"`

	noMedallion bool
	notTaxi     bool
	vendor      string
}

func (b *BadRow) Error() string { return fmt.Sprintf("%s:%d: %s", b.File, b.Line, b.Cause) }

func newBadRow(file string, r *record, cause error, vendor string) *BadRow {
	text := r.String()
	return &BadRow{
		File:        file,
		Line:        r.line,
		Cause:       startOf(cause.Error(), MaxBadRowBytes),
		Text:        startOf(text, MaxBadRowBytes),
		Truncated:   r.truncated || len(text) > MaxBadRowBytes,
		noMedallion: errors.Is(cause, event.ErrNoMedallion),
		notTaxi:     errors.Is(cause, errNotTaxi),
		vendor:      vendor,
	}
}

// startOf returns at most so many bytes of a text, in a copy that does not keep the rest in memory.
func startOf(text string, most int) string {
	if len(text) <= most {
		return text
	}
	end := most
	for end > most-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return strings.Clone(text[:end])
}

// String returns the row for a person to mend.
func (r *record) String() string {
	if r.text != "" {
		return r.text
	}
	object := map[string]string{}
	for i, cell := range r.cells {
		object[r.names[i]] = cell
	}
	text, _ := json.Marshal(object) // strings cannot fail
	return string(text)
}
