package lake

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// ErrUnwritable means that another program has changed the table in a way that
// tipstream cannot honour when it writes. The table can still be read.
var ErrUnwritable = errors.New("tipstream cannot write to this table")

// readerFeatures are the Delta features that leave a table's rows as its Parquet files have them.
var readerFeatures = []string{wallClock, "vacuumProtocolCheck"}

// writerFeatures ask nothing of our commits, except for the rules that are checked one by one.
var writerFeatures = slices.Concat(readerFeatures, []string{
	"appendOnly", "changeDataFeed", "checkConstraints", "generatedColumns", "identityColumns", "invariants",
})

// columnRules are the keys of a column's metadata that a writer would have to evaluate.
var columnRules = []string{"delta.invariants", "delta.generationExpression", "delta.identity.start"}

// checkReadable refuses a table that we would misread.
func (t *Table) checkReadable() error {
	if t.Version < 0 {
		return nil
	}
	if t.protocol == nil || t.metaData == nil || json.Unmarshal([]byte(t.metaData.SchemaString), new(schema)) != nil {
		return errors.New("its log does not describe a table")
	}
	switch version, err := strconv.Atoi(t.metaData.Configuration[formatKey]); {
	case t.anyTable:
	case err != nil:
		return errors.New("it is a Delta table that tipstream did not make: choose another folder with --lake")
	case version > format:
		return errors.New("it was written by a newer tipstream: upgrade this one")
	}
	for _, feature := range t.protocol.ReaderFeatures {
		if !slices.Contains(readerFeatures, feature) {
			return fmt.Errorf("another program has turned on Delta's %s, which tipstream cannot read", feature)
		}
	}
	return nil
}

// checkWritable refuses a table that we would damage.
func (t *Table) checkWritable() error {
	if t.Version < 0 {
		return nil
	}
	for _, check := range []func() error{t.checkPartitions, t.checkColumns, t.checkConstraints, t.checkFeatures} {
		if err := check(); err != nil {
			return t.unwritable(err)
		}
	}
	if t.anyZone {
		return nil
	}
	return t.CheckZone()
}

func (t *Table) unwritable(cause error) error {
	return fmt.Errorf("the lake %s: %w: %w, or choose another folder with --lake", t.dir, ErrUnwritable, cause)
}

// checkRevisable refuses to replace rows of a table that is meant only to grow.
func (t *Table) checkRevisable() error {
	const key = "delta.appendOnly"
	if strings.EqualFold(t.metaData.Configuration[key], "true") {
		return fmt.Errorf("the lake %s: %w: a ride is to be revised or removed, but %s is true: set it to false",
			t.dir, ErrUnwritable, key)
	}
	return nil
}

func (t *Table) checkPartitions() error {
	if theirs := t.metaData.PartitionColumns; !slices.Equal(theirs, partitionColumns) {
		return fmt.Errorf("it is partitioned by %v, not by %v: rewrite it with those", theirs, partitionColumns)
	}
	return nil
}

// checkTypes compares the table's columns with those of files that have some of [event.OwnColumns].
func (t *Table) checkTypes(own ownSet) error {
	ourTypes := map[string]string{}
	for _, f := range ourFields(own) {
		ourTypes[f.Name] = typeName(f.Type)
	}
	for _, f := range t.fields() {
		if ours, theirs := ourTypes[f.Name], typeName(f.Type); ours != "" && ours != theirs {
			return fmt.Errorf("its column %s is %s, not %s: rewrite it with that type", f.Name, theirs, ours)
		}
	}
	return nil
}

func (t *Table) checkColumns() error {
	if err := t.checkTypes(t.own()); err != nil {
		return err
	}
	for _, f := range t.fields() {
		if !f.Nullable {
			return fmt.Errorf("its column %s is NOT NULL: let it hold nulls", f.Name)
		}
		for _, rule := range columnRules {
			if f.Metadata[rule] != nil {
				return fmt.Errorf("its column %s has a rule in %s: remove the rule", f.Name, rule)
			}
		}
	}
	return nil
}

func (t *Table) checkConstraints() error {
	properties := t.metaData.Configuration
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		if name, ok := strings.CutPrefix(key, "delta.constraints."); ok {
			return fmt.Errorf("it has the CHECK constraint %s (%s): drop the constraint", name, properties[key])
		}
	}
	return nil
}

func (t *Table) checkFeatures() error {
	for _, feature := range t.protocol.WriterFeatures {
		if !slices.Contains(writerFeatures, feature) {
			return fmt.Errorf("another program has turned on Delta's %s: drop the feature", feature)
		}
	}
	return nil
}
