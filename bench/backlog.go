package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream/broker"
)

// backlog is rides in two topics, and what is needed to check an output against them.
type backlog struct {
	topics   broker.Config
	size     int
	messages int // that it should give
	// apart is set if all its trips come first. The work on those ends before the first message.
	apart bool

	// Only generated rides have these.
	ridesOfCab map[string]int
	last       event.Ride // as it is when it is predicted
}

var firstPickup = event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC))

// The names of backlogs. Any other is like the first.
const (
	inOrder = "backlog"
	// tipsLater has each trip with a fare that lacks the tip, and the whole fare tipLag rides later.
	tipsLater = "tips-later"
	// halvesApart has all the trips, and then the fares in random order.
	halvesApart = "halves-apart"
	// tipsApart has all the trips, then fares without tips, and then with them, each in another random order.
	tipsApart = "tips-apart"
)

// tipLag is a quarter of an hour of New York's rides in 2013. It is more than one of publish's batches,
// so that a tip is never older than its trip by Kafka's clock.
const tipLag = 5000

// preload fills the topics of a name, unless it has already.
func (b *bench) preload(ctx context.Context, name string, size int) (*backlog, error) {
	if b.backlogs[name] != nil {
		return b.backlogs[name], nil
	}
	rides := &backlog{
		topics:     b.topics(name),
		size:       size,
		messages:   size,
		apart:      name == halvesApart || name == tipsApart,
		ridesOfCab: map[string]int{},
	}
	b.backlogs[name] = rides
	for _, part := range rides.parts(name) {
		if err := publish(ctx, rides.topics, part, flatOut); err != nil {
			return nil, err
		}
	}
	if name == tipsLater || name == tipsApart {
		rides.messages *= 2
		rides.last = *withoutTip(&rides.last)
	}
	return rides, command(ctx, "sync").Run()
}

// parts returns what is sent, one after the other. The backlog learns what to expect as they are.
func (l *backlog) parts(name string) []events {
	fleet := generated(l.size)
	source := func() event.Ride {
		ride := passingForReal(fleet())
		l.last = ride
		l.ridesOfCab[ride.Trip.Medallion]++
		return ride
	}
	var held heldFares
	shuffled := func(seed uint64, as form) events {
		order := rand.New(rand.NewPCG(seed, 0)).Perm(l.size)
		return next(held.source(func(count int) int { return order[count] }), l.size, as)
	}
	switch name {
	case tipsLater:
		return withLateTips(source, l.size)
	case halvesApart:
		return []events{next(source, l.size, held.holdFare), shuffled(1, asFare)}
	case tipsApart:
		asOpenFare := func(ride *event.Ride) []synthetic.Event { return asFare(withoutTip(ride)) }
		return []events{next(source, l.size, held.holdFare), shuffled(1, asOpenFare), shuffled(2, asFare)}
	default:
		return []events{next(source, l.size, asWhole)}
	}
}

// withLateTips returns the rides, each with the tip of an earlier one, and then the tips that are left.
func withLateTips(source func() event.Ride, rides int) []events {
	var open []*event.Ride
	oldestTip := func() []synthetic.Event {
		ride := open[0]
		open = open[1:]
		return asFare(ride)
	}
	withEarlierTip := func(ride *event.Ride) []synthetic.Event {
		open = append(open, ride)
		if len(open) <= tipLag {
			return asWhole(withoutTip(ride))
		}
		return slices.Concat(asWhole(withoutTip(ride)), oldestTip())
	}
	lastTips := func(yield func([]synthetic.Event) bool) {
		for len(open) > 0 {
			if !yield(oldestTip()) {
				return
			}
		}
	}
	return []events{next(source, rides, withEarlierTip), lastTips}
}
