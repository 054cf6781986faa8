package broker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Lines makes records of lines of text. It is not safe for concurrent use.
type Lines struct {
	side event.Side
	// theirs reads a line as the topic's own producers would write it. It is nil if that is as we do.
	theirs *decode.Decoder
	// decoders are tried in turn.
	decoders []*decode.Decoder
	// whole is set for one topic of whole rides, where a line may hold both halves.
	whole bool
}

// NewLines returns a reader of lines for one side's topic. With whole, that is the other side's too.
func NewLines(topic decode.Topic, side event.Side, whole bool) *Lines {
	l, scope := &Lines{side: side, whole: whole}, decode.ScopeOf(side)
	if whole {
		scope = decode.OfRides
	}
	l.decoders = append(l.decoders, topic.ForOurs().NewDecoder(scope))
	if len(topic.JoinOn)+len(topic.Fields) == 0 { // The sender may not know what the pipeline joins on.
		byID := decode.Topic{Mapping: decode.Mapping{JoinOn: decode.JoinKey{"ride_id"}}}
		l.decoders = append(l.decoders, byID.ForOurs().NewDecoder(scope))
	}
	if topic.Format != decode.CSV {
		topic.Format, topic.Schemas = "", nil
	}
	if len(topic.Fields) > 0 || topic.Times != "" || topic.DateOrder != "" || topic.Format != "" {
		l.theirs = topic.NewDecoder(scope)
		l.decoders = slices.Insert(l.decoders, 0, l.theirs)
	}
	return l
}

// Record checks a line as the processor will. One that needs a pipeline file to be read is put in our own
// shape, and any other stays as it is. One that holds no ride, such as a header, gives [decode.ErrNoRide].
func (l *Lines) Record(ctx context.Context, line []byte) (Record, error) {
	if len(line) > MaxPublishBytes {
		return Record{}, fmt.Errorf("record is over the limit of %d bytes", MaxPublishBytes)
	}
	var firstErr error
	for _, decoder := range l.decoders {
		read, err := decoder.Decode(ctx, line)
		switch {
		case err != nil:
			firstErr = cmp.Or(firstErr, err)
		case decoder == l.theirs || l.whole:
			return RecordOf(read), nil
		default:
			return Record{Side: l.side, Medallion: read.Trip.Routing(), JSON: line}, nil
		}
	}
	return Record{}, firstErr
}

// RecordOf returns an event in our own shape.
func RecordOf(read *decode.Event) Record {
	record := Record{Side: event.Fares, Medallion: read.Trip.Routing()}
	if !read.Holds[event.Fares] {
		record.Side = event.Trips
	}
	if record.Whole = read.Holds[event.Trips] && read.Holds[event.Fares]; record.Whole {
		record.JSON = read.AppendWhole(nil)
	} else {
		record.JSON = read.AppendHalf(nil, record.Side)
	}
	return record
}

var plainLines = sync.Pool{New: func() any {
	return &[2]*Lines{NewLines(decode.Topic{}, event.Trips, false), NewLines(decode.Topic{}, event.Fares, false)}
}}

// NewRecord checks JSON as a processor with no pipeline file will.
func NewRecord(side event.Side, json []byte) (Record, error) {
	lines := plainLines.Get().(*[2]*Lines)
	defer plainLines.Put(lines)
	return lines[side].Record(context.Background(), json) // It needs no registry, so it never waits.
}
