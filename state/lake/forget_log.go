package lake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/tipstream/tipstream/state/storage"
)

// Our commits never name a driver. Those of other programs may: in the bounds of a file, and in
// the predicate of a DELETE. A commit must not be changed, so the log is cut off after the last that does.

func (f *forgetting) scrubLog() error {
	t := f.table
	entries, err := t.listLog()
	if err != nil {
		return err
	}
	var checkpoints []logEntry
	keepFrom := int64(0)
	for _, entry := range entries {
		names, err := f.isInLogFile(entry)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", entry.Address, err)
		case names && strings.Contains(entry.Name(), ".checkpoint."):
			checkpoints = append(checkpoints, entry)
		case names:
			keepFrom = entry.version + 1
		}
	}
	if keepFrom == 0 && len(checkpoints) == 0 {
		return nil
	}

	// The new checkpoint needs a version that is later than all that goes.
	if err := t.commit(deletion, nil, func() error { return nil }); err != nil {
		return err
	}
	if err := t.writeCheckpoint(); err != nil {
		return err
	}
	f.done.ReadableFrom = t.Version
	f.note("Another program had named the driver in the lake's log, so that part of its history was removed.")
	if err := t.removeLogBefore(keepFrom, entries); err != nil {
		return err
	}
	for _, entry := range checkpoints {
		if err := storage.Remove(t.ctx, entry.Address); err != nil {
			return err
		}
	}
	return nil
}

func (f *forgetting) isInLogFile(entry logEntry) (bool, error) {
	content, err := storage.ReadFile(f.table.ctx, entry.Address)
	if err != nil {
		return false, unlessAbsent(err)
	}
	if path.Ext(entry.Name()) != ".parquet" {
		return f.isInJSON(content), nil
	}
	names, damage := f.isInCheckpoint(content)
	return names || damage != nil, nil // One that cannot be read is of no use either.
}

func (f *forgetting) isInStatistics(stats string) bool { return f.isInJSON([]byte(stats)) }

// isInJSON searches any number of JSON values.
func (f *forgetting) isInJSON(content []byte) bool {
	if !bytes.Contains(content, []byte(medallionColumn)) && !bytes.Contains(content, []byte(licenseColumn)) {
		return false
	}
	for in := json.NewDecoder(bytes.NewReader(content)); ; {
		var value any
		if in.Decode(&value) != nil {
			return false
		}
		if f.isInValue("", value) {
			return true
		}
	}
}

func (f *forgetting) isInValue(key string, value any) bool {
	switch value := value.(type) {
	case string:
		return f.isInText(key, value)
	case []any:
		return slices.ContainsFunc(value, func(element any) bool { return f.isInValue(key, element) })
	case map[string]any:
		for key, member := range value {
			if f.isInValue(key, member) {
				return true
			}
		}
	}
	return false
}

func (f *forgetting) isInText(key, text string) bool {
	if key == "stats" {
		return f.isInStatistics(text)
	}
	for column, value := range map[string]string{medallionColumn: f.driver.Medallion, licenseColumn: f.driver.License} {
		isCutOff := len(value) >= prefixRunes && strings.HasPrefix(text, value[:prefixRunes])
		isBound := key == column && (text == value || isCutOff)
		isCompared := strings.Contains(strings.ToLower(key), "predicate") &&
			strings.Contains(text, column) && strings.Contains(text, value)
		if value != "" && (isBound || isCompared) {
			return true
		}
	}
	return false
}

// isInCheckpoint searches the statistics of a checkpoint of any schema, which may have them as text or as columns.
func (f *forgetting) isInCheckpoint(content []byte) (_ bool, err error) {
	defer recoverDamage(&err)
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return false, err
	}
	for place, columnPath := range file.Schema().Columns() {
		key := columnPath[len(columnPath)-1]
		if key != "stats" && key != medallionColumn && key != licenseColumn {
			continue
		}
		for _, group := range file.RowGroups() {
			if found, err := f.isInColumn(key, group.ColumnChunks()[place]); found || err != nil {
				return found, err
			}
		}
	}
	return false, nil
}

func (f *forgetting) isInColumn(key string, chunk parquet.ColumnChunk) (bool, error) {
	in := parquet.NewColumnChunkValueReader(chunk)
	defer in.Close()
	var values [256]parquet.Value
	for {
		n, err := in.ReadValues(values[:])
		for _, value := range values[:n] {
			if value.Kind() == parquet.ByteArray && f.isInText(key, value.String()) {
				return true, nil
			}
		}
		if errors.Is(err, io.EOF) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
}
