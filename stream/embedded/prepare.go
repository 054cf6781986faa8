package embedded

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// segmentBytes is small, since disk is freed a segment at a time and kfake loads one of each partition at once.
	segmentBytes = 4 << 20
	// oversizeBytes is more than a segment of ours can have, even with a large batch at its end.
	oversizeBytes = 2 * segmentBytes
)

// prepareLog lets kfake start in little memory, however large its log is. Without a snapshot it would
// hold all of a partition at once, and older releases wrote segments of 256 MiB.
func prepareLog(dir string) error {
	folders, err := partitionFolders(dir)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		p, err := openPartition(folder)
		if err == nil {
			err = p.prepare()
		}
		if err != nil {
			return fmt.Errorf("preparing the partition %s: %w", filepath.Base(folder), err)
		}
	}
	return nil
}

// prepare may be interrupted at any point, which leaves a partition as a crash of Kafka does.
func (p *partition) prepare() (err error) {
	s, known := p.snapshot()
	if known && !slices.ContainsFunc(p.segments, isOversize) {
		return nil
	}
	if !known {
		if s, known, err = p.recover(); err != nil {
			return err
		}
	}
	for i := range slices.Backward(p.segments) {
		if err := p.split(i); err != nil {
			return err
		}
	}
	if !known {
		return nil
	}
	s.Segments = p.segments
	encoded, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return writeWhole(filepath.Join(p.dir, snapshotFile), bytes.NewReader(encoded))
}

func isOversize(s segment) bool { return s.Size > oversizeBytes }

// recover cuts off what a crash has torn, and works out the snapshot. That is not ok if the partition
// is empty, or has transactions, whose outcomes kfake must work out for itself.
func (p *partition) recover() (s snapshot, ok bool, err error) {
	s = snapshot{Version: snapshotVersion, Start: -1, Created: time.Now()}
	transactions := false
	for i := range p.segments {
		var whole int64
		err := p.scan(i, func(b batch) {
			if s.Start < 0 {
				s.Start = b.first
			}
			s.End, s.StableEnd, s.Epoch = b.end, b.end, b.epoch
			transactions = transactions || b.transactional
			whole += b.size
		})
		if err != nil {
			return s, false, err
		}
		if err := p.truncate(i, whole); err != nil {
			return s, false, err
		}
	}
	return s, s.Start >= 0 && !transactions, nil
}

// cut is the place of a batch in a segment.
type cut struct{ offset, position, batches int64 }

// split makes segments of the usual size out of one that is oversize. It works from the end, so it needs
// room for only one of them. Until a piece is cut off it is there twice, and a scan stops before it.
func (p *partition) split(i int) error {
	if !isOversize(p.segments[i]) {
		return nil
	}
	var cuts []cut
	var last, next cut
	err := p.scan(i, func(b batch) {
		if next.position-last.position >= segmentBytes {
			last = cut{b.first, next.position, next.batches}
			cuts = append(cuts, last)
		}
		next.position += b.size
		next.batches++
	})
	if err != nil {
		return err
	}
	for _, at := range slices.Backward(cuts) {
		if err := p.cutOff(i, at); err != nil {
			return err
		}
	}
	return nil
}

// cutOff leaves the index with entries to spare, which kfake removes.
func (p *partition) cutOff(i int, at cut) error {
	old := p.segments[i]
	entries := (old.Size - at.position) / headerBytes // or fewer
	err := copyPart(p.path(at.offset, indexSuffix), p.path(old.Base, indexSuffix),
		at.batches*indexEntryBytes, entries*indexEntryBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // kfake does without an index.
		return err
	}
	piece := segment{at.offset, old.Size - at.position}
	err = copyPart(p.path(piece.Base, batchesSuffix), p.path(old.Base, batchesSuffix), at.position, piece.Size)
	if err != nil {
		return err
	}
	p.segments = slices.Insert(p.segments, i+1, piece)
	return p.truncate(i, at.position)
}

func (p *partition) truncate(i int, size int64) error {
	if p.segments[i].Size == size {
		return nil
	}
	p.segments[i].Size = size
	return os.Truncate(p.path(p.segments[i].Base, batchesSuffix), size)
}

func copyPart(to, from string, start, size int64) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return writeWhole(to, io.NewSectionReader(source, start, size))
}

// writeWhole makes a file that a power cut leaves whole or absent. kfake removes a draft that is left.
func writeWhole(path string, content io.Reader) error {
	draft, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	defer draft.Close()
	if _, err := io.Copy(draft, content); err != nil {
		return err
	}
	if err := draft.Sync(); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return syncFile(filepath.Dir(path))
}
