package broker

import (
	"context"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
)

// AnyRide is every feed of rides, for [Config.Subject] and [Config.RideSubject].
const AnyRide Feed = "*"

// Tail returns up to the last few messages on a subject or a pattern, newest first.
//
// A stream can be searched only forwards, so it tries ever longer stretches back from
// the end. It stops short at one that holds far more than are wanted.
func (n *NATS) Tail(ctx context.Context, subject string, few int) (tail []Message, err error) {
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return nil, err
	}
	last, err := stream.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	first, end := max(stream.CachedInfo().State.FirstSeq, 1), last.Sequence+1
	for length := uint64(few); len(tail) < few && end > first; length *= 2 {
		start := end - min(length, end-first)
		stretch, err := between(ctx, stream, subject, start, end, 8*few)
		if err != nil {
			return nil, err
		} else if len(stretch) == 8*few {
			break
		}
		slices.Reverse(stretch)
		tail, end = append(tail, stretch...), start
	}
	return tail[:min(few, len(tail))], nil
}

func between(ctx context.Context, stream jetstream.Stream, subject string, start, end uint64, most int) (found []Message, err error) {
	for start < end && len(found) < most {
		m, err := stream.GetMsg(ctx, start, jetstream.WithGetMsgSubject(subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && m.Sequence >= end {
			break
		} else if err != nil {
			return nil, err
		}
		found, start = append(found, Message{Subject: m.Subject, Header: m.Header, Data: m.Data, Mark: Mark{m.Sequence, m.Time.UnixNano()}}), m.Sequence+1
	}
	return found, nil
}
