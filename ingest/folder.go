package ingest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/state/storage"
)

// addFolder adds the files in a folder and below it. Those of a Delta table are the ones that its log lists.
func (in *Inputs) addFolder(ctx context.Context, folder string) error {
	return in.addGroup(folder, "folder", false, func() error {
		if err := in.addIfDelta(ctx, folder); errors.Is(err, fs.SkipDir) {
			return nil
		} else if err != nil {
			return err
		}
		return storage.Walk(ctx, folder, func(entry storage.Info) error {
			name := entry.Address
			switch member, _ := storage.Rel(folder, name); {
			case tableFormat(member) != "":
				return unreadableTable(folder, member)
			case isHidden(member) && entry.IsFolder:
				return fs.SkipDir
			case entry.IsFolder:
				return in.addIfDelta(ctx, name)
			case isHidden(member):
				return nil
			case !isData(member) || !isRegular(name):
				in.passOverByName(name)
				return nil
			}
			return in.addFile(&Source{Name: name, partition: partitionOf(name), optional: true}, entry)
		})
	})
}

// isRegular also holds for a link that leads nowhere, so that opening it names the fault.
func isRegular(name string) bool {
	if storage.IsRemote(name) {
		return true
	}
	info, err := os.Stat(name)
	return err != nil || info.Mode().IsRegular()
}

// partitionOf returns the columns that Hive, Spark and DuckDB put in the names of a file's folders.
func partitionOf(file string) map[string]string {
	if absolute, err := storage.Abs(file); err == nil {
		file = absolute
	}
	return table.PartitionValues(file)
}

// isHidden picks out hidden files, the bookkeeping of Spark, Delta and macOS, and our own lists of bad rows.
func isHidden(member string) bool {
	hidden := func(part string) bool {
		isPartition := strings.Contains(part, "=")
		return part != "." && strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") && !isPartition
	}
	return slices.ContainsFunc(strings.Split(member, "/"), hidden) || strings.HasSuffix(member, RejectsSuffix)
}

var dataExtensions = []string{
	"", ".csv", ".tsv", ".parquet", ".parq", ".pq", ".xml", ".json", ".jsonl", ".ndjson", ".xlsx",
	".gz", ".gzip", ".zst", ".bz2", ".xz", ".zip", ".tar", ".tgz", ".tbz2", ".txz",
}

// isData picks the files of a folder or an archive whose content is worth a look.
func isData(member string) bool {
	hasExtension := slices.Contains(dataExtensions, strings.ToLower(path.Ext(member)))
	isExcelsLock := strings.HasPrefix(path.Base(member), "~$")
	return !isHidden(member) && !isExcelsLock && (hasExtension || isPart(member))
}

// isPart reports whether a file is named as Hadoop and Spark name the pieces of their output.
func isPart(name string) bool { return strings.HasPrefix(filepath.Base(name), "part-") }

// tableFormat names the kind of table that a file belongs to, if it is one whose log we cannot read.
func tableFormat(member string) string {
	switch {
	case slices.Contains(strings.Split(member, "/"), ".hoodie"):
		return "a Hudi"
	case path.Base(path.Dir(member)) == "metadata" && strings.HasSuffix(member, ".metadata.json"):
		return "an Iceberg"
	}
	return ""
}

func unreadableTable(name, member string) error {
	return fmt.Errorf("%s: it holds %s table, whose files may have rows that were since removed: export it as Parquet",
		name, tableFormat(member))
}
