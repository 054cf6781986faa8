package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	healthyRate     = 200
	partitions      = 4
	longestBaseline = time.Minute
	reverseWarmUp   = 5 * time.Second
)

// phase is a time in which one kind of bulk is sent beside the healthy rides.
type phase struct {
	name   string
	length time.Duration
	bulk   events // or nil
	// rate is what the sender achieved, in rides a second.
	rate float64
}

// reverse sends all the trips, and then all their fares from the last to the first. Meanwhile it times healthy
// rides on the same partitions, as it does before with no other load, and with as many whole rides a second.
func (b *bench) reverse(ctx context.Context) (err error) {
	t, err := b.beginEmpty(ctx, "reverse", b.tipstream(ours, fmt.Sprint("--partitions=", partitions)))
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, t.end(ctx)) }()

	phases, bulkRides := b.reversePhases()
	var length time.Duration
	for _, p := range phases {
		length += p.length
	}
	feed, subjects := healthyFeed(t.output.Config, length)
	limited, cancel := context.WithTimeout(ctx, 2*length+patience)
	defer cancel()
	parts, limited := errgroup.WithContext(limited)
	started := time.Now().Add(time.Second / 2)
	var waits []time.Duration
	parts.Go(func() (err error) {
		waits, err = feed.run(limited, t.output, subjects, started)
		return err
	})
	parts.Go(func() error { return b.sendPhases(limited, t.output.Config, phases, started) })
	if err := parts.Wait(); err != nil {
		return err
	}

	rides := bulkRides + len(feed.halves)
	if err := t.awaitLedger(ctx, joinedLedger(rides, rides, 0)); err != nil {
		return err
	}
	peak := t.stop()
	if err := t.checkLakeRows(rides); err != nil {
		return err
	}
	fmt.Printf("All %d rides joined, in at most %.0f MB. Healthy rides, %d a second:\n\n", b.rides, peak, healthyRate)
	printPhases(phases, feed, waits)
	return nil
}

// The places of the phases that others are compared with. The warm-up is before them.
const unloadedPhase, loadedPhase = 2, 3

// reversePhases also returns how many rides their bulk has.
func (b *bench) reversePhases() (phases []phase, rides int) {
	timeFor := func(rides int) time.Duration { return time.Duration(rides) * time.Second / time.Duration(b.rate) }
	warmUpRides := int(reverseWarmUp.Seconds()) * b.rate
	baselineRides := min(b.rides, int(longestBaseline.Seconds())*b.rate)
	earlier := synthetic.NewFleet(3, b.rides, event.Wall(time.Date(2012, 1, 1, 0, 0, 0, 0, time.UTC))).Next
	var held heldFares
	backwards := held.source(func(count int) int { return b.rides - 1 - count })
	return []phase{
		{name: "warm-up", length: reverseWarmUp, bulk: next(earlier, warmUpRides, asWhole)},
		{name: "nothing, until the warm-up has drained", length: reverseWarmUp},
		{name: "nothing", length: timeFor(baselineRides)},
		{name: "whole rides", length: timeFor(baselineRides), bulk: next(earlier, baselineRides, asWhole)},
		{name: "lone trips", length: timeFor(b.rides), bulk: next(generated(b.rides), b.rides, held.holdFare)},
		{name: "their fares, in reverse", length: timeFor(b.rides), bulk: next(backwards, b.rides, asFare)},
	}, warmUpRides + baselineRides + b.rides
}

// sendPhases keeps to the phases' times, by which the healthy rides are told apart.
func (b *bench) sendPhases(ctx context.Context, topics broker.Config, phases []phase, start time.Time) error {
	for i := range phases {
		p := &phases[i]
		if err := broker.Pause(ctx, time.Until(start)); err != nil {
			return err
		}
		log.Printf("sending %s for %s", p.name, p.length)
		if p.bulk != nil {
			if err := publish(ctx, topics, p.bulk, b.rate); err != nil {
				return err
			}
			p.rate = float64(b.rate) * p.length.Seconds() / time.Since(start).Seconds()
		}
		start = start.Add(p.length)
	}
	return nil
}

// healthyFeed has rides of one cab on each partition, so that its subscribers need not read the bulk.
func healthyFeed(topics broker.Config, length time.Duration) (feed *steadyFeed, subjects []string) {
	var cabs [partitions]string
	partitionOf := broker.Partitioner(partitions)
	for number := 0; len(subjects) < partitions; number++ {
		cab := fmt.Sprint(event.SyntheticPrefix, "HEALTHY", number)
		if cabs[partitionOf(cab)] == "" {
			cabs[partitionOf(cab)] = cab
			subjects = append(subjects, topics.RideSubject(broker.Predictions, cab))
		}
	}
	rides := (int(length.Seconds()) + 1) * healthyRate
	// Live rides are later than any history.
	fleet := synthetic.NewFleet(2, rides, event.Wall(time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)))
	number := 0
	inTurn := func(ride *event.Ride) []synthetic.Event {
		number++
		ride.Trip.Medallion, ride.Trip.HackLicense = cabs[number%partitions], fmt.Sprint(number)
		ride.Fare.Key = ride.Trip.Key
		return asWhole(ride)
	}
	return newSteadyFeed(next(fleet.Next, rides, inTurn), healthyRate), subjects
}

func printPhases(phases []phase, feed *steadyFeed, waits []time.Duration) {
	measured := make([]delays, len(phases))
	for i, p := range phases {
		rides := feed.ridesIn(p.length)
		measured[i] = percentiles(waits[:rides])
		waits = waits[rides:]
	}
	unloaded, loaded := measured[unloadedPhase], measured[loadedPhase]
	printHeader("beside", "of those a second", "p50, ms", "p99, ms",
		"p50 against nothing", "p99 against nothing", "p50 against whole rides", "p99 against whole rides")
	for i := unloadedPhase; i < len(phases); i++ {
		d := measured[i]
		fmt.Printf("| %s | %.0f | %.1f | %.1f | %.2f | %.2f | %.2f | %.2f |\n", phases[i].name, phases[i].rate,
			d.p50, d.p99, d.p50/unloaded.p50, d.p99/unloaded.p99, d.p50/loaded.p50, d.p99/loaded.p99)
	}
}
