package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sort"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrNoLeader means that only a follower answered for the stream, and it may be behind.
var ErrNoLeader = errors.New("the stream has no leader")

// Extent describes the output stream.
type Extent struct {
	// ID tells it from an earlier stream of the same name, whose sequences mean
	// nothing in this one.
	ID          string
	First, Last uint64
	Bytes       int64
	Replicas    int
}

// StreamIDKey is the key of the output stream's id in its metadata.
const StreamIDKey = "tipstream.id"

// StreamID returns the id of a stream. One that someone else made has only its name.
func StreamID(config jetstream.StreamConfig) string {
	return cmp.Or(config.Metadata[StreamIDKey], config.Name)
}

// Describe returns the extent of a stream that exists.
func (n *NATS) Describe(ctx context.Context) (Extent, error) {
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return Extent{}, fmt.Errorf("the stream %s: %w", n.Stream(), err)
	}
	info := stream.CachedInfo()
	if cluster := info.Cluster; cluster != nil && info.Config.Replicas > 1 && cluster.Leader == "" {
		return Extent{}, ErrNoLeader
	}
	return Extent{
		ID: StreamID(info.Config), First: info.State.FirstSeq, Last: info.State.LastSeq,
		Bytes: int64(info.State.Bytes), Replicas: info.Config.Replicas,
	}, nil
}

// LastSequence returns the sequence of the stream's newest message, 0 if there
// is none or no stream yet.
func (n *NATS) LastSequence(ctx context.Context) (uint64, error) {
	extent, err := n.Describe(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return 0, nil
	}
	return extent.Last, err
}

// Mark names a message of the output stream.
//
// JetStream acknowledges a message before it is on disk. A server that loses power
// can come back without its last messages, and give their sequences to others.
type Mark struct {
	Sequence uint64 `json:"sequence"`
	// Stamp is the message's time in nanoseconds, or 0 if that is not known.
	Stamp int64 `json:"stamp"`
}

// MarkAt returns the mark of a sequence. It has no stamp if the message is not there.
func (n *NATS) MarkAt(ctx context.Context, sequence uint64) (Mark, error) {
	mark := Mark{Sequence: sequence}
	if sequence == 0 {
		return mark, nil
	}
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return mark, err
	}
	message, err := stream.GetMsg(ctx, sequence)
	if err == nil {
		mark.Stamp = message.Time.UnixNano()
	} else if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = nil
	}
	return mark, err
}

// LastMark returns the mark of the stream's newest message.
func (n *NATS) LastMark(ctx context.Context) (Mark, error) {
	last, err := n.LastSequence(ctx)
	if err != nil {
		return Mark{}, err
	}
	return n.MarkAt(ctx, last)
}

// Holds reports whether the stream has a marked message, or has had and dropped it.
func (n *NATS) Holds(ctx context.Context, mark Mark) (bool, error) {
	last, err := n.LastSequence(ctx)
	if err != nil || mark.Sequence > last {
		return false, err
	}
	there, err := n.MarkAt(ctx, mark.Sequence)
	return err == nil && (there.Stamp == mark.Stamp || there.Stamp == 0 || mark.Stamp == 0), err
}

// Rewind returns a mark's sequence if the stream holds it, or else that of the
// last message from before it. All that follows was stored since.
func (n *NATS) Rewind(ctx context.Context, mark Mark) (uint64, error) {
	if held, err := n.Holds(ctx, mark); held || err != nil {
		return mark.Sequence, err
	}
	return n.lastUpTo(ctx, mark.Stamp)
}

// LastBefore returns the sequence of the last message that was stored before a time. For the zero time it is 0.
func (n *NATS) LastBefore(ctx context.Context, t time.Time) (uint64, error) {
	switch {
	case t.Unix() <= 0:
		return 0, nil
	case t.After(time.Unix(0, math.MaxInt64)): // which no stamp can hold
		return n.LastSequence(ctx)
	}
	return n.lastUpTo(ctx, t.UnixNano()-1)
}

func (n *NATS) lastUpTo(ctx context.Context, stamp int64) (uint64, error) {
	last, err := n.LastSequence(ctx)
	if last == 0 {
		return 0, err
	}
	before := sort.Search(int(last), func(i int) bool {
		next, failure := n.markFrom(ctx, uint64(i+1))
		err = cmp.Or(err, failure)
		return next.Stamp > stamp || next.Sequence == 0
	})
	if err != nil {
		return 0, err
	}
	return n.pastDropped(ctx, uint64(before))
}

// markFrom returns the mark of the first message at or after a sequence, or the zero mark. The stream
// has holes where messages were erased.
func (n *NATS) markFrom(ctx context.Context, sequence uint64) (Mark, error) {
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return Mark{}, err
	}
	message, err := stream.GetMsg(ctx, sequence, jetstream.WithGetMsgSubject(">"))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Mark{}, nil
	} else if err != nil {
		return Mark{}, err
	}
	return Mark{message.Sequence, message.Time.UnixNano()}, nil
}

// pastDropped moves a sequence past the messages that the stream has dropped, which count as old.
func (n *NATS) pastDropped(ctx context.Context, sequence uint64) (uint64, error) {
	extent, err := n.Describe(ctx)
	return max(sequence+1, extent.First) - 1, err
}
