package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Lines makes records of lines of text. It is not safe for concurrent use.
type Lines struct {
	side event.Side
	// theirs reads a line as the topic's own producers would write it. It is nil if that is as we do.
	theirs *decode.Decoder
	// ours are tried in turn.
	ours []*decode.Decoder
	// whole is set for one topic of whole rides, where a line may hold both halves.
	whole bool
}

// NewLines returns a reader of lines for one side's topic. With whole, that is the other side's too.
func NewLines(topic decode.Topic, side event.Side, whole bool) *Lines {
	l, scope := &Lines{side: side, whole: whole}, decode.ScopeOf(side)
	if whole {
		scope = decode.OfRides
	}
	l.ours = append(l.ours, topic.ForOurs().NewDecoder(scope))
	if len(topic.JoinOn) == 0 { // The sender may not know what the pipeline joins on.
		byID := decode.Topic{Mapping: decode.Mapping{JoinOn: decode.JoinKey{"ride_id"}}}
		l.ours = append(l.ours, byID.ForOurs().NewDecoder(scope))
	}
	if topic.Format != decode.CSV {
		topic.Format, topic.Schemas = "", nil
	}
	if len(topic.Fields) > 0 || topic.Times != "" || topic.DateOrder != "" || topic.Format != "" {
		l.theirs = topic.NewDecoder(scope)
	}
	return l
}

// Records checks a line as the processor will. One that needs a pipeline file to be read is put in our own
// shape, and any other stays as it is. A line that holds no ride, such as a header, has no records.
func (l *Lines) Records(ctx context.Context, line []byte) ([]Record, error) {
	if len(line) > MaxPublishBytes {
		return nil, fmt.Errorf("record is over the limit of %d bytes", MaxPublishBytes)
	}
	var firstErr error
	if l.theirs != nil {
		read, err := l.theirs.Decode(ctx, line)
		if err == nil {
			return RecordsOf(read), nil
		}
		firstErr = err
	}
	for _, decoder := range l.ours {
		read, err := decoder.Decode(ctx, line)
		switch {
		case errors.Is(err, decode.ErrNoRide), errors.Is(firstErr, decode.ErrNoRide):
			return nil, nil
		case err == nil && l.whole:
			return RecordsOf(read), nil
		case err == nil:
			return []Record{{Side: l.side, Medallion: read.Trip.Routing(), JSON: line}}, nil
		case firstErr == nil:
			firstErr = err
		}
	}
	return nil, firstErr
}

// RecordsOf returns the halves of an event, in our own shape.
func RecordsOf(read *decode.Event) (records []Record) {
	for _, side := range event.Sides {
		if read.Holds[side] {
			records = append(records, Record{Side: side, Medallion: read.Trip.Routing(), JSON: read.AppendHalf(nil, side)})
		}
	}
	return records
}

var plainLines = sync.Pool{New: func() any {
	return &[2]*Lines{NewLines(decode.Topic{}, event.Trips, false), NewLines(decode.Topic{}, event.Fares, false)}
}}

// NewRecord checks JSON as a processor with no pipeline file will.
func NewRecord(side event.Side, json []byte) (Record, error) {
	lines := plainLines.Get().(*[2]*Lines)
	defer plainLines.Put(lines)
	records, err := lines[side].Records(context.Background(), json) // It needs no registry, so it never waits.
	if len(records) == 0 {
		return Record{}, cmp.Or(err, decode.ErrNoRide)
	}
	return records[0], nil
}
