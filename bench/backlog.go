package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// backlog is generated rides in two topics, and what is needed to check an output against them.
type backlog struct {
	topics   broker.Config
	size     int
	messages int    // that it should give
	digest   uint64 // the sum of a hash of each message id
	first    event.Ride
	// apart is set if all its trips come first. The work on those ends before the first message.
	apart bool
	// read names the contenders whose output has been read back.
	read map[string]bool
}

var (
	firstPickup = event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC))
	digestSeed  = maphash.MakeSeed()
)

// The names of backlogs. Any other is like the first.
const (
	inOrder = "backlog"
	// realLooking has rides that are not marked as synthetic, so that they teach the model.
	realLooking = "real-looking"
	// halvesApart has all the trips, and then the fares in random order.
	halvesApart = "halves-apart"
	// tipsApart has all the trips, then fares without tips, and then with them, each in another random order.
	tipsApart = "tips-apart"
)

// preload fills the topics of a name, unless it has already.
func (b *bench) preload(ctx context.Context, name string, size int) (*backlog, error) {
	if b.backlogs[name] != nil {
		return b.backlogs[name], nil
	}
	rides := &backlog{topics: b.topics(name), size: size, read: map[string]bool{}}
	rides.apart = name == halvesApart || name == tipsApart
	b.backlogs[name] = rides
	for _, part := range rides.parts(name) {
		if err := publish(ctx, rides.topics, part, flatOut); err != nil {
			return nil, err
		}
	}
	return rides, command(ctx, "sync").Run()
}

// parts returns what is sent, one after the other. The backlog learns what to expect as they are.
func (l *backlog) parts(name string) []events {
	fleet := generated(l.size)
	source := func() event.Ride {
		ride := fleet()
		if name == realLooking {
			ride.Trip.Medallion = strings.TrimPrefix(ride.Trip.Medallion, event.SyntheticPrefix)
			ride.Fare.Key = ride.Trip.Key
		}
		if name == tipsApart {
			l.expect("p:", withoutTip(&ride))
			l.expect("s:", &ride)
		} else {
			l.expect("p:", &ride)
		}
		return ride
	}
	if !l.apart {
		return []events{next(source, l.size, asWhole)}
	}
	var held heldFares
	shuffled := func(seed uint64, as form) events {
		order := rand.New(rand.NewPCG(seed, 0)).Perm(l.size)
		return next(held.source(func(count int) int { return order[count] }), l.size, as)
	}
	trips := next(source, l.size, held.holdFare)
	if name == halvesApart {
		return []events{trips, shuffled(1, asFare)}
	}
	asOpenFare := func(ride *event.Ride) []synthetic.Event { return asFare(withoutTip(ride)) }
	return []events{trips, shuffled(1, asOpenFare), shuffled(2, asFare)}
}

func (l *backlog) expect(idPrefix string, ride *event.Ride) {
	l.messages++
	l.digest += maphash.String(digestSeed, idPrefix+ride.Trip.ID().String())
	l.first = cmp.Or(l.first, *ride)
}

// check fails unless the stream, and any lake, has as many rides as the backlog. Reading
// a stream back takes a while, so only a contender's first is checked ride by ride.
func (t *trial) check(ctx context.Context, c contender, rides *backlog) error {
	if end, err := t.progress(ctx); err != nil || end.messages != rides.messages {
		return cmp.Or(err, fmt.Errorf("it has %d messages for %d rides", end.messages, rides.size))
	}
	if c.lake {
		if err := t.checkLakeRows(rides.size); err != nil {
			return err
		}
	}
	if c.blind || rides.read[c.name] {
		return nil
	}
	rides.read[c.name] = true
	var digest uint64
	for message, err := range t.output.Read(ctx, broker.Span{HeadersOnly: true}) {
		if err != nil {
			return err
		}
		if id := message.ID(); id != "" {
			digest += maphash.String(digestSeed, id)
		}
	}
	if digest != rides.digest {
		return errors.New("its messages' ids are not those of the rides")
	}
	return t.checkMessage(ctx, rides.first)
}

func (t *trial) checkLakeRows(rides int) error {
	table, err := lake.Open(filepath.Join(t.dir, "lake"), lake.Latest)
	if err == nil && table.Rows() != int64(rides) {
		return fmt.Errorf("its lake has %d of the %d rides", table.Rows(), rides)
	}
	return err
}

// checkMessage fails unless a ride's message has our columns and, but for the score, our values.
func (t *trial) checkMessage(ctx context.Context, ride event.Ride) error {
	ours := event.Prediction{ID: ride.Trip.ID(), Ride: ride, Replay: event.BoolOf(false)}
	ours.Settled, ours.Revision = event.BoolOf(ride.Fare.Tip.Valid), event.IntOf(0)
	operators.Enrich(&ours, &atlas.Atlas{})
	columns := func(message []byte) (all map[string]any) {
		_ = json.Unmarshal(message, &all) // What is not JSON has none.
		for _, score := range event.ScoreColumns {
			if _, ok := all[score.Name]; ok {
				all[score.Name] = nil
			}
		}
		return all
	}
	want := event.PredictionColumns.AppendJSON(nil, &ours)
	for message, err := range t.output.Read(ctx, broker.Span{Subject: t.output.RideSubject(broker.Predictions, ride.Trip.Medallion)}) {
		if err != nil || reflect.DeepEqual(columns(message.Data), columns(want)) {
			return err
		}
	}
	return fmt.Errorf("it has no message like %s", want)
}
