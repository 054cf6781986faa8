package config

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/storage"
)

// Limits on one lookup, which every command holds in memory.
const (
	maxLookupRows  = 1_000_000
	maxLookupCells = 5_000_000
	maxLookupBytes = 64 << 20 // of its cells
)

func (l *loader) readLookups(s setting) {
	before := len(l.mistakes)
	for _, lookup := range l.entries(s) {
		section := l.known(l.entries(lookup), "file", "key")
		path, key := l.fileName(section["file"]), l.text(section["key"])
		switch {
		case !formula.IsIdentifier(lookup.key):
			l.failf(lookup, "a lookup's name must be letters, digits and _, so that an expression can use it")
		case path == "" || key == "":
			l.failf(lookup, "it needs a file and a key, as in {file: garages.csv, key: medallion}")
		default:
			table, err := readLookup(path, key)
			if err != nil {
				l.failf(lookup, "%v", err)
			}
			l.lookups[lookup.key] = table
		}
	}
	if len(l.mistakes) > before {
		l.lookups = nil
	}
}

func readLookup(path, key string) (*formula.Table, error) {
	ctx := context.Background()
	info, err := storage.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	if info.IsFolder || isSpecial(path) {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	absolute, err := storage.Abs(path) // so that a path cannot be taken for standard input
	if err != nil {
		return nil, err
	}
	inputs, err := ingest.Open(ctx, []string{absolute}, ingest.Options{AnyTable: true})
	if err != nil {
		return nil, err
	}
	defer inputs.Close()

	table, size := formula.NewTable(key), 0
	for _, source := range inputs.Sources {
		for row, err := range source.Table(&decode.Mapping{}) {
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			for _, cell := range row.Cells {
				size += len(cell)
			}
			if err := addRow(table, row, size); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, row.Line, err)
			}
		}
	}
	if table.Len() == 0 {
		return nil, errors.New(path + " has no rows")
	}
	return table, nil
}

// isSpecial picks out pipes and devices, which might never end.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}

func addRow(table *formula.Table, row ingest.TableRow, size int) error {
	if row.Fault != nil {
		return row.Fault
	}
	if table.Len() == maxLookupRows || table.Len()*table.Width() > maxLookupCells || size > maxLookupBytes {
		return fmt.Errorf("a lookup may have %d rows, %d cells and %d MiB of text: leave out what is not needed",
			maxLookupRows, maxLookupCells, maxLookupBytes>>20)
	}
	return table.Add(row.Names, row.Cells)
}
