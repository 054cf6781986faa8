package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// The quiet rides last for three checkpoints.
	quietRate  = 10
	quietRides = 30 * quietRate
	// openStreamCap holds a minute of output, which the lake needs. All of it would take 4 KB a ride.
	openStreamCap = "--max-stream-size=6GiB"
)

// openRun is a worker whose rides all await their tips.
type openRun struct {
	*trial
	// The two sources give the same rides: one to open them, and one to settle them.
	toOpen, toSettle func() event.Ride
	opened, settled  int
	tipCents         int64
	peakMB           float64
}

// open sends rides without their tips, and then all the tips. It measures the state at a tenth of the
// rides, at all of them, and when they have settled.
func (b *bench) open(ctx context.Context) (err error) {
	t, err := b.beginEmpty(ctx, "open", b.tipstream(ours, openStreamCap))
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, t.end(ctx)) }()
	r := &openRun{trial: t, toOpen: generated(b.rides), toSettle: generated(b.rides)}
	printHeader("rides", "local bytes a ride", "checkpoint's bytes a ride", "rides a second, flat out",
		"MB uploaded a minute at that rate", "bytes uploaded a ride", fmt.Sprintf("a checkpoint at %d a second, KB", quietRate),
		"takeover on the same disk, s", "on an empty disk, s", "peak MB so far")

	if err := r.measureOpen(ctx, b.rides/10); err != nil {
		return err
	}
	// Only the last fifth is measured, so that its uploads are those of a large state.
	if _, err := r.load(ctx, b.rides*4/5-r.opened, r.opening, flatOut); err != nil {
		return err
	}
	if err := r.measureOpen(ctx, b.rides); err != nil {
		return err
	}
	settling, err := r.load(ctx, r.opened-r.settled, r.settling, flatOut)
	if err != nil {
		return err
	}
	fmt.Printf("| %d settled | %s | | | | %.0f |\n", r.settled, settling.cells(), r.peak())
	r.stop()
	if err := r.checkTips(ctx, b.path("tipstream")); err != nil {
		return err
	}
	fmt.Printf("\nEvery one of the %d tips is in the lake.\n", r.settled)
	return nil
}

// measureOpen opens rides until there are so many, and prints a row.
func (r *openRun) measureOpen(ctx context.Context, rides int) error {
	busy, err := r.load(ctx, rides-r.opened, r.opening, flatOut)
	if err != nil {
		return err
	}
	quiet, err := r.load(ctx, quietRides, r.opening, quietRate)
	if err != nil {
		return err
	}
	sameDisk, err := r.takeOver(ctx, func(string) error { return nil })
	if err != nil {
		return err
	}
	emptyDisk, err := r.takeOver(ctx, os.RemoveAll)
	if err != nil {
		return err
	}
	quietKB := median(quiet.uploads, func(bytes int) float64 { return float64(bytes) / 1e3 })
	fmt.Printf("| %d open | %s | %.0f | %.1f | %.1f | %.0f |\n",
		rides, busy.cells(), quietKB, sameDisk.Seconds(), emptyDisk.Seconds(), r.peak())
	return nil
}

// opening counts so many more rides as sent, and returns them without their tips.
func (r *openRun) opening(rides int) events {
	r.opened += rides
	return next(r.toOpen, rides, func(ride *event.Ride) []synthetic.Event { return asWhole(withoutTip(ride)) })
}

// settling does the same for the tips of the oldest open rides. Every other one comes with only its key.
func (r *openRun) settling(rides int) events {
	r.settled += rides
	alone := false
	return next(r.toSettle, rides, func(ride *event.Ride) []synthetic.Event {
		r.tipCents += ride.Fare.Tip.Cents
		if alone {
			ride.Fare = event.Fare{Key: ride.Fare.Key, Tip: ride.Fare.Tip}
		}
		alone = !alone
		return asFare(ride)
	})
}

// loaded is what a load cost, and the state after it.
type loaded struct {
	rides   int
	elapsed time.Duration
	uploads []int // the bytes of each checkpoint, up to the first that has all of the load

	remembered, localBytes, checkpointBytes int
}

// load sends rides or tips, and returns when a checkpoint has them all.
func (r *openRun) load(ctx context.Context, rides int, of func(rides int) events, rate int) (loaded, error) {
	if rides <= 0 {
		return loaded{}, fmt.Errorf("-rides is too few: %d have been sent already", r.opened)
	}
	records := of(rides)
	want := joinedLedger(r.opened, r.settled, r.settled)
	log.Printf("going on to %d rides, of which %d settled", r.opened, r.settled)
	result := loaded{rides: rides, remembered: r.opened}
	started := time.Now()
	parts, sending := errgroup.WithContext(ctx)
	parts.Go(func() error { return publish(sending, r.output.Config, records, rate) })
	parts.Go(func() error {
		newest := started
		_, err := r.awaitStatus(sending, func(status *stream.Status) bool {
			if result.elapsed == 0 && status.Read() >= want.Read() {
				result.elapsed = time.Since(started)
			}
			if shard := status.Shards[0]; shard.Checkpoint.After(newest) {
				newest, result.checkpointBytes = shard.Checkpoint, shard.StateBytes
				result.uploads = append(result.uploads, shard.UploadedBytes)
			}
			return result.elapsed > 0 && newest.After(started.Add(result.elapsed))
		})
		return err
	})
	if err := parts.Wait(); err != nil {
		return result, err
	}
	result.localBytes = folderBytes(stateDir(r.dir))
	return result, r.awaitLedger(ctx, want)
}

func (l loaded) cells() string {
	var uploaded float64
	for _, bytes := range l.uploads {
		uploaded += float64(bytes)
	}
	return fmt.Sprintf("%d | %d | %.0f | %.0f | %.0f", l.localBytes/l.remembered, l.checkpointBytes/l.remembered,
		float64(l.rides)/l.elapsed.Seconds(), uploaded/1e6/l.elapsed.Minutes(), uploaded/float64(l.rides))
}

// takeOver stops the worker, treats its state's folder, and starts another. It returns the time from
// that start until the oldest open ride has settled, which needs the state.
func (r *openRun) takeOver(ctx context.Context, treat func(dir string) error) (time.Duration, error) {
	r.peak()
	r.stop()
	if err := treat(stateDir(r.dir)); err != nil {
		return 0, err
	}
	if err := publish(ctx, r.output.Config, r.settling(1), flatOut); err != nil {
		return 0, err
	}
	after, err := r.output.LastSequence(ctx)
	if err != nil {
		return 0, err
	}
	successor, err := start(command(ctx, r.cmd.Args[0], r.cmd.Args[1:]...))
	if err != nil {
		return 0, err
	}
	r.process = successor
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	span := broker.Span{Subject: r.output.Subject(broker.Settled), After: after, Follow: true}
	settlement, err := receive(limited, r.output, span, 1)
	if err != nil {
		return 0, err
	}
	return settlement[0].at.Sub(r.started), nil
}

// peak returns the most memory that this worker or any before it has had.
func (r *openRun) peak() float64 {
	r.peakMB = max(r.peakMB, peakMB(r.cmd.Process.Pid))
	return r.peakMB
}

func (r *openRun) checkTips(ctx context.Context, program string) error {
	type totals struct{ Rides, Tips, Cents int64 }
	const sql = "SELECT count(*) rides, count(tip_amount) tips, (sum(tip_amount) * 100)::BIGINT cents FROM rides"
	answer, err := command(ctx, program, "query", "--data", r.dir, sql).Output()
	if err != nil {
		return err
	}
	var got totals
	if err := json.Unmarshal(answer, &got); err != nil {
		return err
	}
	if want := (totals{int64(r.opened), int64(r.opened), r.tipCents}); got != want {
		return fmt.Errorf("the lake has %+v, and should have %+v", got, want)
	}
	return nil
}
