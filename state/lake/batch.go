package lake

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const (
	// mostOpen bounds the memory of a batch whose rides are of many months.
	mostOpen = 4
	// fileRows makes files of about 100 MB.
	fileRows = 1_000_000
)

// Operations, as the log names them.
const (
	write    = "WRITE"
	optimize = "OPTIMIZE"
	restore  = "RESTORE"
)

// Batch is rides on their way into the table. None is part of it until the
// batch is committed, and then all are. The caller must abort it in any case.
type Batch struct {
	// Repeats counts the rides that were left out because the table had them.
	Repeats int64

	table   *Table
	stream  string
	open    []*openFile // the last was written last
	done    []*addFile
	checked map[string][]*addFile // by month, the files that its rides were looked up in
	folders map[[2]int64]string   // by year and month
}

type openFile struct {
	*dataFile
	rides table.Writer[event.Prediction]
}

// Begin starts a batch of rides from a stream or, given "", from files.
func (t *Table) Begin(stream string) *Batch {
	return &Batch{table: t, stream: stream, checked: map[string][]*addFile{}, folders: map[[2]int64]string{}}
}

// folderOf names the partition of a ride.
func (b *Batch) folderOf(ride *event.Prediction) string {
	month := [2]int64{ride.From.Year.Value, ride.From.Month.Value}
	folder, ok := b.folders[month]
	if !ok {
		folder = fmt.Sprintf("%s=%d/%s=%d", partitionColumns[0], month[0], partitionColumns[1], month[1])
		b.folders[month] = folder
	}
	return folder
}

// Add writes a ride to the file of its month, unless the table has it.
func (b *Batch) Add(ride *event.Prediction) error {
	month := b.folderOf(ride)
	rivals, listed := b.checked[month]
	if !listed {
		rivals = b.table.rivals(month, b.stream)
		b.checked[month] = rivals
	}
	if len(rivals) > 0 {
		if known, err := b.table.know(month, rivals); err != nil {
			return err
		} else if known.has(ride.ID) {
			b.Repeats++
			return nil
		}
	}
	return b.write(month, ride)
}

func (b *Batch) write(month string, ride *event.Prediction) error {
	i := slices.IndexFunc(b.open, func(f *openFile) bool { return f.month == month })
	if i < 0 {
		if err := b.startFile(month); err != nil {
			return err
		}
	} else if f := b.open[i]; i < len(b.open)-1 {
		b.open = append(slices.Delete(b.open, i, i+1), f)
	}
	f := b.open[len(b.open)-1]
	if err := f.rides.Write(ride); err != nil {
		return err
	}
	if f.rows++; f.rows == fileRows {
		return b.finishFile(len(b.open) - 1)
	}
	return nil
}

func (b *Batch) startFile(month string) error {
	if len(b.open) == mostOpen {
		if err := b.finishFile(0); err != nil {
			return err
		}
	}
	file, err := b.table.createFile(month)
	if err != nil {
		return err
	}
	f := &openFile{dataFile: file}
	b.open = append(b.open, f)
	f.rides, err = table.NewWriter(file.out, table.Parquet, event.PredictionColumns)
	return err
}

func (b *Batch) finishFile(i int) error {
	f := b.open[i]
	if err := f.rides.Close(); err != nil {
		return err
	}
	if err := f.finish(); err != nil {
		return err
	}
	b.open, b.done = slices.Delete(b.open, i, i+1), append(b.done, f.add)
	return nil
}

// commit adds the batch's files, with tags, in one version with other actions.
func (b *Batch) commit(operation string, tags map[string]string, actions []action, valid func() bool) error {
	for len(b.open) > 0 {
		if err := b.finishFile(0); err != nil {
			return err
		}
	}
	for _, file := range b.done {
		file.DataChange, file.Tags = operation != optimize, tags
		actions = append(actions, action{Add: file})
	}
	var unreadable error
	err := b.table.commit(operation, actions, func() bool {
		if !valid() {
			return false
		}
		var overtaken bool
		overtaken, unreadable = b.overtaken()
		return !overtaken && unreadable == nil
	})
	err = cmp.Or(unreadable, err)
	if err == nil || errors.Is(err, errUncertain) {
		b.done = nil // The log has them now.
	}
	return err
}

// Abort removes the files of a batch, unless it was committed.
func (b *Batch) Abort() {
	for _, f := range b.open {
		f.discard()
	}
	for _, file := range b.done {
		_ = os.Remove(b.table.filePath(file.Path)) // or else it is swept up later
	}
	b.open, b.done = nil, nil
}

// dataFile is a Parquet file that is being written.
type dataFile struct {
	table *Table
	month string
	file  *os.File
	out   *bufio.Writer
	add   *addFile
	rows  int64
}

const dataPrefix, dataSuffix = "rides-", ".snappy.parquet"

func (t *Table) createFile(month string) (*dataFile, error) {
	partition := map[string]string{}
	for folder := range strings.SplitSeq(month, "/") {
		column, value, _ := strings.Cut(folder, "=")
		partition[column] = value
	}
	name := path.Join(month, dataPrefix+uuid.NewString()+dataSuffix)
	if err := os.MkdirAll(filepath.Dir(t.filePath(name)), 0o777); err != nil {
		return nil, err
	}
	file, err := os.Create(t.filePath(name))
	return &dataFile{table: t, month: month, file: file, out: bufio.NewWriterSize(file, 64<<10), add: &addFile{Path: name, PartitionValues: partition}}, err
}

// finish makes the file durable, and describes it.
func (f *dataFile) finish() error {
	month := filepath.Dir(f.file.Name())
	if err := cmp.Or(f.out.Flush(), f.file.Sync(), f.file.Close(), syncDirs(month, filepath.Dir(month), f.table.dir)); err != nil {
		return err
	}
	info, err := os.Stat(f.file.Name())
	if err != nil {
		return fmt.Errorf("a new file has gone: %w", err)
	}
	stats, _ := json.Marshal(statistics{f.rows}) // a number cannot fail
	f.add.Size, f.add.ModificationTime, f.add.Stats = info.Size(), f.table.now().UnixMilli(), string(stats)
	return nil
}

func (f *dataFile) discard() {
	_ = f.file.Close()
	_ = os.Remove(f.file.Name())
}
