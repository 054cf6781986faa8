package lake

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/state/storage"
)

// privateFolder holds our files that are not Delta's. VACUUM leaves a name with an underscore alone.
const privateFolder = "_tipstream"

const journalPrefix = "landed-"

func (t *Table) privatePath(name string) string { return storage.Join(t.dir, privateFolder, name) }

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
	name     int64
	table    *Table
	file     *newFile
	finished bool
}

type journalHeader struct {
	Previous       int64
	After, Through uint64
}

var journalHeaderBytes = int64(binary.Size(journalHeader{}))

func (t *Table) createJournal() (*journal, error) {
	name := newName()
	file, err := t.startFile(t.journalPath(name))
	if err != nil {
		return nil, err
	}
	_, err = file.Write(make([]byte, journalHeaderBytes))
	return &journal{name: name, table: t, file: file}, err
}

func (j *journal) add(id *event.ID) error {
	_, err := j.file.Write(id[:])
	return err
}

// finish fills in the header, and makes the journal durable.
func (j *journal) finish(header journalHeader) error {
	if err := j.file.Flush(); err != nil {
		return err
	}
	if err := binary.Write(io.NewOffsetWriter(j.file.draft, 0), binary.LittleEndian, header); err != nil {
		return err
	}
	_, err := j.file.finish()
	j.finished = err == nil
	return err
}

func (j *journal) discard() {
	j.file.abort()
	if j.finished {
		j.table.discard(j.table.journalPath(j.name))
	}
}

func (t *Table) readJournalHeader(address string) (header journalHeader, err error) {
	file, err := storage.Open(t.ctx, address)
	if err != nil {
		return header, err
	}
	defer file.Close()
	return header, explainShortRead(address, binary.Read(file, binary.LittleEndian, &header))
}

func explainShortRead(address string, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s is damaged, and can be deleted: %w", address, err)
	}
	return err
}

// idsInFile reads the ids that follow a header of some bytes.
func (t *Table) idsInFile(address string, header int64) idSource {
	return func(visit func(*event.ID) error) error {
		file, err := storage.Open(t.ctx, address)
		if err != nil {
			return err
		}
		defer file.Close()
		if _, err := file.Seek(header, io.SeekStart); err != nil {
			return err
		}
		return explainShortRead(address, readIDs(file, visit))
	}
}

func readIDs(from io.Reader, visit func(*event.ID) error) error {
	in := bufio.NewReaderSize(from, 64<<10)
	var id event.ID
	for {
		if _, err := io.ReadFull(in, id[:]); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(&id); err != nil {
			return err
		}
	}
}
