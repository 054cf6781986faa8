package embedded

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// This file and prepare.go are all that knows how kfake lays out its folder. A partition has segments,
// each a file of record batches as they travel and an index with an entry for each. After a clean stop it
// also has a snapshot, which holds for as long as the segments have the sizes that it lists.
const (
	partitionsFolder = "partitions"
	batchesSuffix    = ".dat"
	indexSuffix      = ".idx"
	indexEntryBytes  = 15
	snapshotFile     = "snapshot.json"
	snapshotVersion  = 1
)

// partition is the folder of one partition, while Kafka is stopped.
type partition struct {
	dir      string
	segments []segment // oldest first
}

type segment struct {
	Base int64 `json:"base_offset"`
	Size int64 `json:"size"`
}

type snapshot struct {
	Version   int             `json:"version"`
	End       int64           `json:"high_watermark"`
	StableEnd int64           `json:"last_stable_offset"`
	Start     int64           `json:"log_start_offset"`
	Epoch     int32           `json:"epoch"`
	Created   time.Time       `json:"created_at"`
	Aborted   json.RawMessage `json:"aborted_txns,omitempty"`
	Segments  []segment       `json:"segments"`
}

// StableEnds returns, by partition, the offsets up to which a topic can be read from the stopped Kafka
// of a folder. It leaves out partitions that have never had a record.
func StableEnds(dir, topic string) (map[int32]int64, error) {
	folders, err := partitionFolders(dir)
	if err != nil {
		return nil, err
	}
	ends := map[int32]int64{}
	for _, folder := range folders {
		name := filepath.Base(folder)
		dash := strings.LastIndexByte(name, '-')
		number, err := strconv.ParseInt(name[dash+1:], 10, 32)
		if err != nil || dash < 0 || name[:dash] != url.PathEscape(topic) {
			continue
		}
		p, err := openPartition(folder)
		if err != nil {
			return nil, err
		}
		if ends[int32(number)], err = p.stableEnd(); err != nil {
			return nil, err
		}
	}
	return ends, nil
}

func partitionFolders(dir string) (folders []string, err error) {
	parent := filepath.Join(dir, kafkaFolder, partitionsFolder)
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			folders = append(folders, filepath.Join(parent, entry.Name()))
		}
	}
	return folders, err
}

func openPartition(dir string) (*partition, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	p := &partition{dir: dir}
	for _, entry := range entries {
		name, isSegment := strings.CutSuffix(entry.Name(), batchesSuffix)
		base, err := strconv.ParseInt(name, 10, 64)
		if !isSegment || err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return nil, err
		}
		p.segments = append(p.segments, segment{base, info.Size()})
	}
	slices.SortFunc(p.segments, func(a, b segment) int { return cmp.Compare(a.Base, b.Base) })
	return p, nil
}

func (p *partition) path(base int64, suffix string) string {
	return filepath.Join(p.dir, fmt.Sprint(base, suffix))
}

// snapshot is not ok unless there is one that still holds.
func (p *partition) snapshot() (s snapshot, ok bool) {
	stored, err := os.ReadFile(filepath.Join(p.dir, snapshotFile))
	if err != nil || json.Unmarshal(stored, &s) != nil {
		return snapshot{}, false
	}
	return s, s.Version == snapshotVersion && slices.Equal(s.Segments, p.segments)
}

// stableEnd is the end itself after a crash, which aborts every open transaction.
func (p *partition) stableEnd() (end int64, err error) {
	if s, ok := p.snapshot(); ok || len(p.segments) == 0 {
		return s.StableEnd, nil
	}
	end = p.segments[len(p.segments)-1].Base
	err = p.scan(len(p.segments)-1, func(b batch) { end = b.end })
	return end, err
}

// batch is what the header of a record batch says.
type batch struct {
	first, end    int64 // offsets
	size          int64
	epoch         int32
	transactional bool
}

// The places of the fields in a batch's header, which Kafka's protocol lays down.
const (
	lengthAt      = 8
	epochAt       = 12
	checksumAt    = 17
	attributesAt  = 21
	lastDeltaAt   = 23
	headerBytes   = 27 // as far as it is read
	inTransaction = 0x10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// scan visits the batches of a segment, up to one that is torn or that the next segment has too.
func (p *partition) scan(i int, visit func(batch)) error {
	file, err := os.Open(p.path(p.segments[i].Base, batchesSuffix))
	if err != nil {
		return err
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, 64<<10)
	for {
		b, whole, err := readBatch(in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !whole || i+1 < len(p.segments) && b.first >= p.segments[i+1].Base {
			return err
		}
		visit(b)
	}
}

func readBatch(in *bufio.Reader) (b batch, whole bool, err error) {
	header, err := in.Peek(headerBytes)
	if err != nil {
		return b, false, err
	}
	order := binary.BigEndian
	b.first = int64(order.Uint64(header))
	b.end = b.first + int64(order.Uint32(header[lastDeltaAt:])) + 1
	b.size = epochAt + int64(order.Uint32(header[lengthAt:]))
	b.epoch = int32(order.Uint32(header[epochAt:]))
	b.transactional = order.Uint16(header[attributesAt:])&inTransaction != 0
	if b.size < headerBytes {
		return b, false, nil
	}

	stored, sum := order.Uint32(header[checksumAt:]), uint32(0)
	_, _ = in.Discard(attributesAt) // It has those bytes already.
	for left := b.size - attributesAt; left > 0; {
		piece, err := in.Peek(int(min(left, int64(in.Size()))))
		if err != nil {
			return b, false, err
		}
		sum = crc32.Update(sum, castagnoli, piece)
		left -= int64(len(piece))
		_, _ = in.Discard(len(piece))
	}
	return b, sum == stored, nil
}
