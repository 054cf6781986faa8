package lake

import (
	"path"
	"strings"

	"github.com/google/uuid"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const (
	dataPrefix, dataSuffix = "rides-", ".zstd.parquet"
	// formerSuffix ends the names that earlier releases gave.
	formerSuffix = ".snappy.parquet"
)

func isInPartition(name string) bool { return strings.HasPrefix(name, partitionColumns[0]+"=") }

// isOurs tells our data files from those of other writers.
func isOurs(name string) bool {
	return isInPartition(name) &&
		strings.HasPrefix(path.Base(name), dataPrefix) &&
		(strings.HasSuffix(name, dataSuffix) || strings.HasSuffix(name, formerSuffix))
}

// dataFile is a Parquet file that is being written.
type dataFile struct {
	month string // the folder of its partition
	name  string // as the log has it
	file  *newFile
	rides *table.ParquetWriter[event.Prediction]
	own   ownSet
}

func (t *Table) createFile(month string, own ownSet) (*dataFile, error) {
	name := path.Join(month, dataPrefix+uuid.NewString()+dataSuffix)
	file, err := t.startFile(t.filePath(name))
	if err != nil {
		return nil, err
	}
	rides, err := table.NewParquetWriter(file, own.withUsual())
	if err != nil {
		file.abort()
		return nil, err
	}
	return &dataFile{month, name, file, rides, own}, nil
}

// finishFile makes a file durable, and describes it.
func (t *Table) finishFile(f *dataFile) (*addFile, error) {
	if err := f.rides.Close(); err != nil {
		return nil, err
	}
	size, err := f.file.finish()
	if err != nil {
		return nil, err
	}
	added := &addFile{
		Path:             f.name,
		PartitionValues:  table.PartitionValues(f.name),
		Size:             size,
		ModificationTime: t.now().UnixMilli(),
		Stats:            encodeStatistics(f.rides, t.columnsWithStatistics()),
		own:              f.own,
	}
	added.readStatistics()
	return added, nil
}

// removeFiles removes files that no commit names.
func (t *Table) removeFiles(files ...*addFile) {
	for _, f := range files {
		t.discard(t.filePath(f.Path))
	}
}
