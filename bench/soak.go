package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tipstream/tipstream/stream"
)

// soaked is a stretch of a long run.
type soaked struct {
	rides              int64
	elapsed            time.Duration
	micros             cpuCosts
	natsReadFromDisk   float64 // bytes
	longestPause       time.Duration
	peakMB, natsPeakMB float64
	checkpointMB       float64
}

func (s soaked) ridesASecond() float64 { return float64(s.rides) / s.elapsed.Seconds() }

// soak drains a backlog with the default settings, and then one ten times larger.
func (b *bench) soak(ctx context.Context) error {
	printHeader("backlog", "done", "rides a second", "worker's µs a ride", "nats-server's", "Kafka's",
		"bytes a ride that nats-server reads from disk", "longest pause, s", "peak MB", "nats-server's",
		"a checkpoint's upload, MB")
	short, err := b.soakOnce(ctx, inOrder, 1)
	if err != nil {
		return err
	}
	long, err := b.soakOnce(ctx, "soak", 10)
	if err != nil {
		return err
	}
	fmt.Println()
	printHeader("rides", "rides a second", fmt.Sprint("of the rate at ", b.rides), "peak MB", "nats-server's")
	fmt.Printf("| %d | %.0f | %.2f | %.0f | %.0f |\n",
		10*b.rides, long.ridesASecond(), long.ridesASecond()/short.ridesASecond(), long.peakMB, long.natsPeakMB)
	return nil
}

// soakOnce prints a row for each part of a backlog, and returns the rate and the peaks of the whole.
func (b *bench) soakOnce(ctx context.Context, backlog string, parts int) (whole soaked, err error) {
	rides, err := b.preload(ctx, backlog, parts*b.rides)
	if err != nil {
		return whole, err
	}
	if err := b.restartNATS(ctx); err != nil { // It would still hold the memory of earlier trials.
		return whole, err
	}
	t, err := b.begin(ctx, b.tipstream(ours), rides.topics)
	if err != nil {
		return whole, err
	}
	defer func() { err = errors.Join(err, t.end(ctx)) }()
	// The clock starts with the first prediction, since a start would weigh ten times more on the short run.
	first, err := t.awaitStatus(ctx, func(status *stream.Status) bool { return status.Predictions > 0 })
	if err != nil {
		return whole, err
	}
	done, started := first.Predictions, time.Now()
	for part := 1; part <= parts; part++ {
		s, err := b.watch(ctx, t, done, int64(part*b.rides))
		if err != nil {
			return whole, err
		}
		done += s.rides
		whole.peakMB = max(whole.peakMB, s.peakMB)
		whole.natsPeakMB = max(whole.natsPeakMB, s.natsPeakMB)
		fmt.Printf("| %d | %d | %.0f | %.1f | %.1f | %.1f | %.0f | %.1f | %.0f | %.0f | %.1f |\n",
			rides.size, part*b.rides, s.ridesASecond(), s.micros.contender, s.micros.nats, s.micros.kafka,
			s.natsReadFromDisk/float64(s.rides), s.longestPause.Seconds(), s.peakMB, s.natsPeakMB, s.checkpointMB)
	}
	whole.rides, whole.elapsed = done-first.Predictions, time.Since(started)
	t.stop()
	return whole, t.checkLakeRows(rides.size)
}

// watch measures a worker from one count of predictions until it has reached another.
func (b *bench) watch(ctx context.Context, t *trial, from, to int64) (s soaked, err error) {
	worker := t.cmd.Process.Pid
	if err := errors.Join(resetPeak(worker), resetPeak(b.natsPID)); err != nil {
		return s, err
	}
	started, moved := time.Now(), time.Now()
	cpu, read := b.cpuSoFar(t), readSoFar(b.natsPID)
	last, err := t.awaitStatus(ctx, func(status *stream.Status) bool {
		s.longestPause = max(s.longestPause, time.Since(moved))
		if status.Predictions > from+s.rides {
			s.rides, moved = status.Predictions-from, time.Now()
		}
		return status.Predictions >= to
	})
	if err != nil {
		return s, err
	}
	s.elapsed = time.Since(started)
	s.micros = b.cpuSoFar(t).microsARide(cpu, float64(s.rides))
	s.natsReadFromDisk = readSoFar(b.natsPID) - read
	s.peakMB, s.natsPeakMB = peakMB(worker), peakMB(b.natsPID)
	s.checkpointMB = float64(last.Shards[0].UploadedBytes) / 1e6
	return s, nil
}
