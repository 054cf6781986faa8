package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"
)

// warmUp is the share of a backlog that is not timed, so that the JVMs have compiled their code.
const warmUp = 0.2

// drain has the contenders work through one backlog in turn, with each form of the message.
func (b *bench) drain(ctx context.Context) error {
	whole, err := b.contenders(ctx, forThroughput, false)
	if err != nil {
		return err
	}
	sparse, err := b.contenders(ctx, forThroughput, true)
	if err != nil {
		return err
	}
	results, err := b.drainGenerated(ctx, inOrder, slices.Concat(whole, sparse))
	if err != nil {
		return err
	}
	printRatios(results)
	if b.chart == "" {
		return nil
	}
	return drawChart(b.chart, results)
}

// live drains a backlog in which each tip comes as a second fare, so that each ride is published twice.
func (b *bench) live(ctx context.Context) error {
	rides, err := b.preload(ctx, tipsLater, b.rides)
	if err != nil {
		return err
	}
	return b.drainBesideLimit(ctx, rides)
}

// drainBesideLimit is for work that the peers cannot do. It runs tipstream with some flags, and the
// pass-through, with each form of the message.
func (b *bench) drainBesideLimit(ctx context.Context, rides *backlog, flags ...string) error {
	var contenders []contender
	for _, c := range []contender{b.tipstream(ours, flags...), b.tipstream(ours, append(flags, omitNullsFlag)...)} {
		limit, err := b.passThroughLike(ctx, c, rides)
		if err != nil {
			return err
		}
		contenders = append(contenders, c, limit)
	}
	results, err := b.drainAll(ctx, rides, contenders)
	if err == nil {
		printRatios(results)
	}
	return err
}

// shards drains one backlog with one worker, split in several ways.
func (b *bench) shards(ctx context.Context) error {
	var contenders []contender
	for _, shards := range []string{"--shards=1", "--shards=2", "--shards=4"} {
		contenders = append(contenders, b.tipstream(shards, shards), b.tipstream(shards+", no lake", shards, noLakeFlag))
	}
	_, err := b.drainGenerated(ctx, inOrder, contenders)
	return err
}

// learning drains a backlog with the learner and without.
func (b *bench) learning(ctx context.Context) error {
	contenders := []contender{b.tipstream("--learn live"), b.tipstream("--learn off", "--learn=off")}
	_, err := b.drainGenerated(ctx, inOrder, contenders)
	return err
}

func (b *bench) drainGenerated(ctx context.Context, backlog string, contenders []contender) ([]result, error) {
	rides, err := b.preload(ctx, backlog, b.rides)
	if err != nil {
		return nil, err
	}
	return b.drainAll(ctx, rides, contenders)
}

// drainAll prints and returns the medians of each contender.
func (b *bench) drainAll(ctx context.Context, rides *backlog, contenders []contender) ([]result, error) {
	runs, err := inTurns(b.rounds, contenders, func(c contender) (drained, error) { return b.drainOnce(ctx, c, rides) })
	if err != nil {
		return nil, err
	}
	results := make([]result, len(contenders))
	for i, c := range contenders {
		results[i] = result{c, medians(runs[i])}
	}
	fmt.Printf("%d rides, medians of %d\n\n", rides.size, b.rounds)
	printResults(results)
	return results, nil
}

// inTurns runs each contender once a round, so that a slow spell of the machine falls on all.
func inTurns[R any](rounds int, contenders []contender, run func(contender) (R, error)) ([][]R, error) {
	runs := make([][]R, len(contenders))
	for range rounds {
		for i, c := range contenders {
			result, err := run(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.label(), err)
			}
			log.Printf("%s: %+v", c.label(), result)
			runs[i] = append(runs[i], result)
		}
	}
	return runs, nil
}

func (b *bench) drainOnce(ctx context.Context, c contender, rides *backlog) (run drained, err error) {
	const (
		diskBytesPerMessage = 3500
		mostTouchedBytes    = 8 << 30
	)
	touchMemory(min(diskBytesPerMessage*rides.messages, mostTouchedBytes))
	t, err := b.begin(ctx, c, rides.topics)
	if err != nil {
		return run, err
	}
	defer func() { err = errors.Join(err, t.end(ctx)) }()
	warm, before := milestone{at: t.started}, b.cpuSoFar(t)
	first, err := t.firstPrediction(ctx)
	if err != nil {
		return run, err
	}
	run.secondsToFirst = first.Sub(t.started).Seconds()
	if !rides.apart {
		if warm, err = t.await(ctx, int(warmUp*float64(rides.messages))); err != nil {
			return run, err
		}
		if warm.messages >= rides.messages {
			return run, errors.New("the backlog is too short to time: use more -rides")
		}
		before = b.cpuSoFar(t)
	}
	done, err := t.await(ctx, rides.messages)
	if err != nil {
		return run, err
	}
	run.peakMB = t.stop() // with the last checkpoint
	if c.lake {
		done.at = time.Now() // The lake has only now had its last commit.
	}
	after := b.cpuSoFar(t)
	after.contender = t.cpu()

	timed := float64(rides.size) * (1 - float64(warm.messages)/float64(rides.messages))
	run.ridesASecond = timed / done.at.Sub(warm.at).Seconds()
	run.micros = after.microsARide(before, timed)
	run.storedBytes = done.storedBytes
	return run, t.check(ctx, c, rides)
}
