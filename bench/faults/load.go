//go:build linux

package main

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream/broker"
)

// load sends rides with late tips, changes, repeats, missing halves and some garbage. It goes
// quickly up to the number allowed, and trickles on beyond, so there is always work.
type load struct {
	*cluster
	allowed atomic.Int64
	// sending is held by a fault during which nothing may be sent.
	sending sync.Mutex
}

func (l *load) run(ctx context.Context) error {
	publisher, err := broker.NewPublisher(ctx, l.brokers)
	if err != nil {
		return err
	}
	defer publisher.Close()
	var batch []broker.Record
	send := func() error {
		l.sending.Lock()
		defer l.sending.Unlock()
		// Sending a whole batch again makes more repeats, as a real producer would.
		err := retry(ctx, func() error { return publisher.Publish(ctx, batch) })
		batch = nil
		return err
	}
	turn := 0
	for records := range l.turns() {
		batch = append(batch, records...)
		turn++
		allowed := int(l.allowed.Load())
		ahead := turn >= allowed && allowed <= l.rides
		if turn%400 == 0 || ahead && turn%15 == 0 {
			if err := errors.Join(send(), broker.Pause(ctx, 50*time.Millisecond)); err != nil {
				return err
			}
		}
	}
	return send()
}

// turns yields the records that are due with each ride, and then the changes that are left.
func (l *load) turns() iter.Seq[[]broker.Record] {
	feed := synthetic.Config{
		Seed: l.seed, Rides: l.rides, Start: event.Wall(time.Date(2013, 1, 30, 0, 0, 0, 0, time.UTC)),
		Live: true, Late: 0.1, Repeats: 0.02, Missing: 0.02,
	}
	return func(yield func([]broker.Record) bool) {
		later := schedule{rides: l.rides, due: map[int][]broker.Record{}}
		turn := 0
		for events := range synthetic.Turns(feed) {
			turn++
			for _, e := range events {
				later.add(turn, e)
			}
			records := later.take(turn)
			if turn%1000 == 0 {
				side := event.Side(turn / 1000 % 2)
				garbage := broker.Record{Side: side, Medallion: events[0].Trip.Medallion, JSON: []byte("garbage")}
				records = append(records, garbage)
			}
			if !yield(records) {
				return
			}
		}
		for _, turn := range slices.Sorted(maps.Keys(later.due)) {
			if !yield(later.take(turn)) {
				return
			}
		}
	}
}
