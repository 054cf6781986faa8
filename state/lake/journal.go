package lake

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/tipstream/tipstream/event"
)

// privateFolder holds our files that are not Delta's. VACUUM leaves a name with an underscore alone.
const privateFolder = "_tipstream"

const journalPrefix = "landed-"

func (t *Table) privatePath(name string) string { return filepath.Join(t.dir, privateFolder, name) }

func (t *Table) journalPath(name int64) string {
	return t.privatePath(fmt.Sprintf("%s%016x.ids", journalPrefix, name))
}

// newName names a private file with a number that a Delta transaction can hold. 0 means none.
func newName() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// journal is a file of the ids that a stream offered to one commit, after a header.
// Data files cannot tell that, since a user may delete rides and vacuum them away.
//
// The commit names its journal, and each journal names the one before. So a
// journal whose commit failed is never read.
type journal struct {
	name int64
	file *os.File
	out  *bufio.Writer
}

type journalHeader struct {
	Previous       int64
	After, Through uint64
}

var journalHeaderBytes = binary.Size(journalHeader{})

func (t *Table) createJournal() (*journal, error) {
	if err := t.makeFolder(t.privatePath("")); err != nil {
		return nil, err
	}
	name := newName()
	file, err := os.Create(t.journalPath(name))
	if err != nil {
		return nil, err
	}
	j := &journal{name: name, file: file, out: bufio.NewWriterSize(file, 64<<10)}
	_, err = j.out.Write(make([]byte, journalHeaderBytes))
	return j, err
}

func (j *journal) add(id *event.ID) error {
	_, err := j.out.Write(id[:])
	return err
}

// finish fills in the header, and makes the journal durable.
func (j *journal) finish(header journalHeader) error {
	if err := j.out.Flush(); err != nil {
		return err
	}
	if err := binary.Write(io.NewOffsetWriter(j.file, 0), binary.LittleEndian, header); err != nil {
		return err
	}
	if err := closeDurably(j.file, j.out); err != nil {
		return err
	}
	return syncDirs(filepath.Dir(j.file.Name()))
}

func readJournalHeader(path string) (header journalHeader, err error) {
	file, err := os.Open(path)
	if err != nil {
		return header, err
	}
	defer file.Close()
	if err := binary.Read(file, binary.LittleEndian, &header); err != nil {
		return header, fmt.Errorf("%s is damaged, and can be deleted: %w", path, err)
	}
	return header, nil
}

// idsInFile reads the ids that follow a header of some bytes.
func idsInFile(path string, header int) idSource {
	return func(visit func(*event.ID) error) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		in := bufio.NewReaderSize(file, 64<<10)
		if _, err := in.Discard(header); err != nil {
			return err
		}
		var id event.ID
		for {
			if _, err := io.ReadFull(in, id[:]); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return fmt.Errorf("%s is damaged, and can be deleted: %w", path, err)
			}
			if err := visit(&id); err != nil {
				return err
			}
		}
	}
}
