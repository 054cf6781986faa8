//go:build linux

package main

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream/broker"
)

// load sends rides with late tips, repeats, missing halves and some garbage. It goes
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
	turn := int64(0)
	feed := synthetic.Config{Seed: l.seed, Rides: l.rides, Start: event.Wall(time.Date(2013, 1, 30, 0, 0, 0, 0, time.UTC)), Live: true, Late: 0.1, Repeats: 0.02, Missing: 0.02}
	for events := range synthetic.Turns(feed) {
		for _, e := range events {
			// Three rides in four come with their tips, so their first fares are left out.
			if e.Side == event.Trips || e.Fare.Tip.Valid || e.Trip.ID()[0]%4 == 0 {
				batch = append(batch, e.Record())
			}
		}
		if turn++; turn%1000 == 0 {
			batch = append(batch, broker.Record{Side: event.Side(turn / 1000 % 2), Medallion: events[0].Trip.Medallion, JSON: []byte("garbage")})
		}
		ahead := turn >= l.allowed.Load() && l.allowed.Load() <= int64(l.rides)
		if turn%400 == 0 || ahead && turn%15 == 0 {
			if err := errors.Join(send(), broker.Pause(ctx, 50*time.Millisecond)); err != nil {
				return err
			}
		}
	}
	return send()
}
