package stream

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream/broker"
)

// laneDecoder turns the records of one lane into the join's.
//
// On one topic of whole rides, a partition has two lanes, which both see every record. That of the trips
// takes the ones that are only a trip. That of the fares takes all others, and a fare then carries its trip.
type laneDecoder struct {
	side   event.Side
	scope  decode.Scope // of the topic
	theirs *decode.Decoder
	ours   [decode.OfRides + 1]*decode.Decoder // by what a record says that it holds
	packer operators.Packer

	unused   *unusedFields
	noted    *string // the first of the unused names that were last passed on
	registry *hindrance
	failure  trouble.Log
}

func newLaneDecoder(in *input, side event.Side, log *slog.Logger) *laneDecoder {
	d := &laneDecoder{side: side, scope: decode.ScopeOf(side), unused: in.unused, registry: in.registry}
	d.failure.Logger = log
	if in.kafka.OneTopic() {
		d.scope = decode.OfRides
	}
	d.theirs = in.config.Topics[side].NewDecoder(d.scope)
	for scope := range d.ours {
		d.ours[scope] = in.config.forOurs(side).NewDecoder(decode.Scope(scope))
	}
	return d
}

// noEvent is what a tombstone holds.
var noEvent decode.Event

// decode fills in a record, and reports whether it is this lane's. It also returns the text that
// should have chosen its partition, if it is sound. It waits for as long as the schema registry is down.
func (d *laneDecoder) decode(
	ctx context.Context, in *kgo.Record, r *operators.Record,
) (routing string, mine bool, err error) {
	decoder, oneTopic := d.theirs, d.scope == decode.OfRides
	if said, ours := broker.ScopeOf(in, d.scope); ours && oneTopic {
		decoder = d.ours[said]
	} else if ours {
		decoder = d.ours[d.scope]
	}
	read, fault := &noEvent, decode.ErrNoRide
	if tombstone := in.Value == nil && in.Key != nil; !tombstone {
		read, fault = d.patiently(ctx, decoder, in.Value)
		if fault != nil && ctx.Err() != nil {
			return "", false, ctx.Err()
		}
	}
	if onlyTrip := fault == nil && !read.Holds[event.Fares]; oneTopic && onlyTrip != (d.side == event.Trips) {
		return "", false, nil
	}
	if len(read.Unused) > 0 && d.noted != &read.Unused[0] {
		d.noted = &read.Unused[0]
		d.unused.add(d.side, read.Unused)
	}
	d.packer.SetEvent(d.side, r, read, fault)
	if fault != nil {
		return "", true, nil
	}
	return read.Trip.Routing(), true, nil
}

func (d *laneDecoder) patiently(ctx context.Context, decoder *decode.Decoder, value []byte) (*decode.Event, error) {
	read, err := decoder.Decode(ctx, value)
	if !errors.Is(err, decode.ErrUnavailable) {
		return read, err
	}
	defer d.registry.clear()
	for errors.Is(err, decode.ErrUnavailable) && broker.Pause(ctx, 500*time.Millisecond) == nil {
		d.registry.set(err.Error())
		d.failure.Report("waiting for the schema registry", err)
		read, err = decoder.Decode(ctx, value)
	}
	if ctx.Err() == nil {
		d.failure.Clear("the schema registry answers again")
	}
	return read, err
}

// UnusedFields names the fields that records have had, and that were left out.
type UnusedFields struct {
	Trips []string `json:"trips,omitempty"`
	Fares []string `json:"fares,omitempty"`
}

// Side returns the names of one topic, in order.
func (u *UnusedFields) Side(side event.Side) *[]string {
	return [...]*[]string{&u.Trips, &u.Fares}[side]
}

// add returns the names that it did not have. Records may bring new ones without end, so it keeps only the first.
func (u *UnusedFields) add(side event.Side, names []string) (added []string) {
	const most, longest = 100, 100
	known := u.Side(side)
	for _, name := range names {
		if len(*known) == most {
			break
		}
		name = strings.ToValidUTF8(name[:min(len(name), longest)], "")
		if at, found := slices.BinarySearch(*known, name); !found {
			*known = slices.Insert(slices.Clone(*known), at, strings.Clone(name)) // A status may hold the old list.
			added = append(added, name)
		}
	}
	return added
}

// unusedFields gathers those of a task's lanes, and logs each once.
type unusedFields struct {
	log   *slog.Logger
	mu    sync.Mutex
	names UnusedFields
}

func (u *unusedFields) add(side event.Side, names []string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if added := u.names.add(side, names); len(added) > 0 {
		u.log.Info(side.String()+" have fields that are not used", "fields", strings.Join(added, ", "))
	}
}

func (u *unusedFields) get() UnusedFields {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.names
}
