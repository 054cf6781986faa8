package decode

import (
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Record is the fields of one event, whatever its encoding. The zero value is ready to use.
type Record struct {
	// Names has a field within another as cab.id.
	Names []string
	// Cells has each value as text, or "" for null. A list is JSON. An instant is RFC 3339, and a time
	// with no zone is like 2013-01-01 15:11:48.
	Cells []string
	// Version is that of [Event].
	Version string

	zoneless  bool // its epoch times are readings of a clock, and not instants
	typed     bool // a schema has had its say on which times those are
	plainJSON bool
	paths     map[string]string // see path
	scratch   []byte
}

// Reset empties the record, and keeps its memory.
func (r *Record) Reset() {
	clear(r.Names)
	clear(r.Cells)
	*r = Record{Names: r.Names[:0], Cells: r.Cells[:0], paths: r.paths, scratch: r.scratch}
}

// Add appends a field.
func (r *Record) Add(name, cell string) {
	r.Names, r.Cells = append(r.Names, name), append(r.Cells, cell)
}

// Get returns the value of a field, and whether the record has it.
func (r *Record) Get(name string) (cell string, has bool) {
	i := slices.Index(r.Names, name)
	return cellAt(r.Cells, i), i >= 0
}

// path returns outer.name. Records repeat their names, so it seldom allocates.
func (r *Record) path(outer, name string) string {
	const mostPaths, longest = 4096, 256
	if outer == "" {
		return name
	}
	r.scratch = append(append(append(r.scratch[:0], outer...), '.'), name...)
	if known, ok := r.paths[string(r.scratch)]; ok {
		return known
	}
	path := string(r.scratch)
	if r.paths == nil || len(r.paths) == mostPaths {
		r.paths = map[string]string{}
	}
	if len(path) <= longest {
		r.paths[path] = path
	}
	return path
}

// keepOnly leaves the fields within one, under their own names.
func (r *Record) keepOnly(prefix string) {
	kept := 0
	for i, name := range r.Names {
		if inner, within := strings.CutPrefix(name, prefix); within {
			r.Names[kept], r.Cells[kept] = inner, r.Cells[i]
			kept++
		}
	}
	r.Names, r.Cells, r.plainJSON = r.Names[:kept], r.Cells[:kept], false
}

func (r *Record) hasWithin(prefix string) bool {
	return slices.ContainsFunc(r.Names, func(name string) bool { return strings.HasPrefix(name, prefix) })
}

// setCSV reads one row, under its own header line or else the given names.
func (r *Record) setCSV(value []byte, names []string) error {
	reader := csv.NewReader(strings.NewReader(strings.TrimPrefix(string(value), "\ufeff")))
	reader.TrimLeadingSpace, reader.FieldsPerRecord = true, -1
	rows, err := reader.ReadAll()
	if err != nil {
		return fmt.Errorf("not CSV: %w", err)
	}
	sameName := func(a, b string) bool { return len(a) >= len(b) && Fold(a) == Fold(b) }
	switch {
	case len(rows) == 0:
		return errors.New("empty record")
	case len(rows) > 2:
		return fmt.Errorf("it has %d lines of CSV: send one row a record", len(rows))
	case len(rows) == 2 && (names == nil || slices.EqualFunc(rows[0], names, sameName)):
		names = rows[0]
	case len(rows) == 2:
		return errors.New("it has two lines of CSV, and the first is not the pipeline file's columns: send one row a record")
	case names == nil:
		return errors.New("the CSV has no header line: name its values under columns in the pipeline file")
	case slices.EqualFunc(rows[0], names, sameName):
		return ErrNoRide // A file's first line, sent like the others.
	}
	row := rows[len(rows)-1]
	if len(row) != len(names) {
		return fmt.Errorf("%d values of CSV, for %d names", len(row), len(names))
	}
	r.Names, r.Cells = append(r.Names, names...), append(r.Cells, row...)
	return nil
}
