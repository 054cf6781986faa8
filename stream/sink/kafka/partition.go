package kafka

import (
	"context"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/stream/broker"
)

// maxRemembered bounds the digests of one partition. Records past it may be sent again.
const maxRemembered = 1 << 16

// partition holds the records that wait for one partition of the topic.
//
// A batch that fails is put again from its start, twice a second for as long as the failure lasts. So that one
// partition with no leader does not fill the others with repeats, each remembers what it has taken since
// the last commit.
type partition struct {
	waiting []broker.KeyedRecord
	// taken holds the digests of those records, in order, and passed counts those that this batch has come to.
	taken  []uint64
	passed int
}

func digest(record *broker.KeyedRecord) uint64 { return xxhash.Sum64(record.Value) }

// add reports whether a record has yet to be sent.
func (p *partition) add(record broker.KeyedRecord) bool {
	if p.passed < len(p.taken) && p.taken[p.passed] == digest(&record) {
		p.passed++
		return false
	}
	p.taken = p.taken[:p.passed] // If there are more, the stream has changed.
	p.waiting = append(p.waiting, record)
	return true
}

func (p *partition) send(ctx context.Context, writer *broker.TopicWriter, number int) error {
	written, err := writer.Write(ctx, number, p.waiting)
	for i := range min(written, maxRemembered-len(p.taken)) {
		p.taken = append(p.taken, digest(&p.waiting[i]))
	}
	p.passed = len(p.taken)
	p.waiting = nil
	return err
}

// commit forgets the records that will not be put again.
func (p *partition) commit() {
	p.taken, p.passed = p.taken[p.passed:], 0
}

// restart discards what waits, for a batch that may put the same records again.
func (p *partition) restart() {
	p.waiting, p.passed = nil, 0
}
