package lake

import (
	"fmt"
	"strconv"
	"time"
)

// Each ride enters the lake once because each commit also says where its rides
// came from, in Delta transactions. "tipstream:file:<digest>" means that a file
// has been loaded. Those of a stream are "tipstream:stream:<id>", then its shard if it
// has several, and one of these.
const (
	sequenceTxn  = ""           // the sequence of the last message read
	stampTxn     = ":stamp"     // the time of that message, or 0 after a rewind
	boundTxn     = ":bound"     // after a rewind, a time that the message is no later than
	journalTxn   = ":journal"   // the name of the last commit's journal
	tailTxn      = ":tail"      // the name of the file of ids that had landed past a rewind
	compactedTxn = ":compacted" // the last sequence in any compacted file that has no throughTag
	absentTxn    = ":absent"    // how many revisions have found no row
)

// Mark is a place in an output stream.
type Mark struct {
	Sequence uint64
	// Stamp is the message's time in nanoseconds, or 0 if that is not known. After
	// a power cut, another message may have the same sequence.
	Stamp int64
}

// Tags of a file whose rides all came from one source.
const (
	sourceTag  = "tipstream.source"  // the stream
	shardTag   = "tipstream.shard"   // its shard, if it has several
	throughTag = "tipstream.through" // a sequence that none of the rides is after
)

const streamApps = "tipstream:stream:"

// app names one of a source's transactions.
func (s Source) app(kind string) string {
	if s.isShard() {
		return streamApps + s.Stream + ":" + s.shardName() + kind
	}
	return streamApps + s.Stream + kind
}

func fileApp(digest uint64) string { return fmt.Sprintf("tipstream:file:%016x", digest) }

func (t *Table) txn(app string, version int64) action {
	return action{Txn: &transaction{app, version, t.now().UnixMilli()}}
}

// streamTxn returns one of a source's numbers, or 0.
func (t *Table) streamTxn(s Source, kind string) int64 {
	if txn := t.txns[s.app(kind)]; txn != nil {
		return txn.Version
	}
	return 0
}

func (t *Table) mark(s Source) Mark {
	s = t.markHolder(s)
	return Mark{uint64(t.streamTxn(s, sequenceTxn)), t.streamTxn(s, stampTxn)}
}

func (t *Table) setMark(s Source, mark Mark, journal int64) []action {
	return []action{
		t.txn(s.app(sequenceTxn), int64(mark.Sequence)),
		t.txn(s.app(stampTxn), mark.Stamp),
		t.txn(s.app(journalTxn), journal),
	}
}

func (s Source) tags(through uint64) map[string]string {
	tags := map[string]string{sourceTag: s.Stream, throughTag: strconv.FormatUint(through, 10)}
	if s.isShard() {
		tags[shardTag] = s.shardName()
	}
	return tags
}

func (f *addFile) source() Source { return sourceNamed(f.Tags[sourceTag], f.Tags[shardTag]) }

// through returns a sequence that no ride in a stream's file is after.
func (t *Table) through(f *addFile) uint64 {
	if sequence, err := strconv.ParseUint(f.Tags[throughTag], 10, 64); err == nil {
		return sequence
	}
	return uint64(t.streamTxn(f.source(), compactedTxn))
}

// Absent returns how many revisions, in all the shards of a stream, were left out because their rides had no row.
func (t *Table) Absent(stream string) (revisions int64) {
	for _, s := range t.sourcesOf(stream) {
		revisions += t.streamTxn(s, absentTxn)
	}
	return revisions
}

// Loaded reports whether, and when, a file was loaded with [Batch.CommitFiles].
func (t *Table) Loaded(digest uint64) (when time.Time, ok bool) {
	if txn := t.txns[fileApp(digest)]; txn != nil {
		return time.UnixMilli(txn.LastUpdated), true
	}
	return when, false
}

// CommitFiles commits a batch that was offered all the rides of some files.
func (b *Batch) CommitFiles(digests []uint64) error {
	actions, err := b.finishFiles(digests)
	if err != nil {
		return b.table.explain(err)
	}
	return b.commit(write, nil, actions, func() bool { return true })
}

// finishFiles makes a batch of files durable, and returns the actions that say which they were.
func (b *Batch) finishFiles(digests []uint64) ([]action, error) {
	if err := b.table.checkIdentity(); err != nil {
		return nil, err
	}
	if err := b.files.finish(); err != nil {
		return nil, err
	}
	actions, err := b.load.finish()
	if err != nil {
		return nil, err
	}
	var number int64
	if b.load != nil {
		number = recorded
	}
	for _, digest := range digests {
		actions = append(actions, b.table.txn(fileApp(digest), number))
	}
	return actions, nil
}

// CommitStream commits a batch that was offered the rides between two marks of its stream.
// The first is what [Table.Resume] returned, even if the reader then skipped ahead.
func (b *Batch) CommitStream(after, through Mark) error {
	t := b.table
	if err := t.Refresh(); err != nil {
		return err
	}
	if t.mark(b.source) != after {
		return ErrConflict // before any file is copied in vain
	}
	if err := b.startJournal(); err != nil {
		return err
	}
	header := journalHeader{t.streamTxn(b.source, journalTxn), after.Sequence, through.Sequence}
	if err := b.journal.finish(header); err != nil {
		return t.explain(err)
	}
	if err := b.applyRevisions(); err != nil {
		return t.explain(err)
	}
	actions := t.setMark(b.source, through, b.journal.name)
	if b.Absent > 0 {
		actions = append(actions, t.txn(b.source.app(absentTxn), t.streamTxn(b.source, absentTxn)+b.Absent))
	}
	return b.commit(write, b.source.tags(through.Sequence), actions, func() bool {
		return t.mark(b.source) == after && b.knowsItsTails()
	})
}
