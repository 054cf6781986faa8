package ingest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

var socrataStart = regexp.MustCompile(`^\{\s*"meta"\s*:\s*\{\s*"view"\s*:`)

// socrataMeta is the start of the rows.json that open data portals give, such as New York's.
type socrataMeta struct {
	View struct {
		Columns []struct{ FieldName string }
	}
}

// readSocrata reads {"meta": …, "data": [[…], …]}. Its "lines" count the rows.
func readSocrata(text io.Reader, yield func(*record) bool) error {
	in := &socrataReader{limited: &rowLimit{Reader: text}}
	in.decoder = json.NewDecoder(in.limited)
	err := in.readMeta()
	for err == nil && in.decoder.More() {
		if err = in.readRow(); err == nil && !yield(&in.row) {
			return nil
		}
	}
	if err == nil {
		err = in.expect(json.Delim(']'))
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return fmt.Errorf("row %d of Socrata's rows.json: %w", in.row.line+1, err)
	}
	return nil
}

type socrataReader struct {
	limited *rowLimit
	decoder *json.Decoder
	row     record
}

func (in *socrataReader) expect(tokens ...json.Token) error {
	for _, want := range tokens {
		if got, err := in.decoder.Token(); err != nil {
			return err
		} else if got != want {
			return fmt.Errorf("%q stands where %q should", got, want)
		}
	}
	return nil
}

func (in *socrataReader) readMeta() error {
	if err := in.expect(json.Delim('{'), "meta"); err != nil {
		return err
	}
	var meta socrataMeta
	if err := in.decoder.Decode(&meta); err != nil {
		return err
	}
	for _, column := range meta.View.Columns {
		if strings.HasPrefix(column.FieldName, ":") { // the portal's own bookkeeping
			column.FieldName = ""
		}
		in.row.names = append(in.row.names, column.FieldName)
	}
	return in.expect("data", json.Delim('['))
}

func (in *socrataReader) readRow() error {
	in.limited.reset()
	var row json.RawMessage
	if err := in.decoder.Decode(&row); err != nil {
		return err
	}
	r := &in.row
	*r = record{line: r.line + 1, names: r.names, text: string(row)}
	var values []json.RawMessage
	if json.Unmarshal(row, &values) != nil {
		r.fault = errors.New("not a list of values")
	}
	for _, value := range values {
		var cell string // Null leaves it empty.
		if json.Unmarshal(value, &cell) != nil {
			cell = string(value)
		}
		r.cells = append(r.cells, cell)
	}
	return nil
}
