package lake

import (
	"bufio"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const dataPrefix, dataSuffix = "rides-", ".snappy.parquet"

// isOurs tells our data files from those of other writers.
func isOurs(name string) bool {
	return strings.HasPrefix(name, partitionColumns[0]+"=") &&
		strings.HasPrefix(path.Base(name), dataPrefix) &&
		strings.HasSuffix(name, dataSuffix)
}

// dataFile is a Parquet file that is being written.
type dataFile struct {
	month   string // the folder of its partition
	name    string // as the log has it
	file    *os.File
	out     *bufio.Writer
	rides   table.Writer[event.Prediction]
	own     ownSet
	rows    int64
	pickups period
}

func (t *Table) createFile(month string, own ownSet) (*dataFile, error) {
	if err := t.makeFolder(t.filePath(month)); err != nil {
		return nil, err
	}
	name := path.Join(month, dataPrefix+uuid.NewString()+dataSuffix)
	file, err := os.Create(t.filePath(name))
	if err != nil {
		return nil, err
	}
	out := bufio.NewWriterSize(file, 64<<10)
	rides, err := table.NewWriter(out, table.Parquet, own.withUsual())
	if err != nil {
		discard(file)
		return nil, err
	}
	return &dataFile{month: month, name: name, file: file, out: out, rides: rides, own: own, pickups: never}, nil
}

func (f *dataFile) write(ride *event.Prediction) error {
	f.rows++
	f.pickups = f.pickups.including(ride.Trip.Pickup)
	return f.rides.Write(ride)
}

// finishFile makes a file durable, and describes it.
func (t *Table) finishFile(f *dataFile) (*addFile, error) {
	if err := f.rides.Close(); err != nil {
		return nil, err
	}
	if err := closeDurably(f.file, f.out); err != nil {
		return nil, err
	}
	month := t.filePath(f.month)
	if err := syncDirs(month, filepath.Dir(month), t.dir); err != nil {
		return nil, err
	}
	info, err := os.Stat(f.file.Name())
	if err != nil {
		return nil, fmt.Errorf("a new file has gone: %w", err)
	}
	return &addFile{
		Path:             f.name,
		PartitionValues:  table.PartitionValues(f.name),
		Size:             info.Size(),
		ModificationTime: t.now().UnixMilli(),
		Stats:            encodeStatistics(f.rows, f.pickups),
		own:              f.own,
	}, nil
}

// removeFiles removes files that no commit names. One that it cannot is swept up later.
func (t *Table) removeFiles(files ...*addFile) {
	for _, f := range files {
		_ = os.Remove(t.filePath(f.Path))
	}
}
