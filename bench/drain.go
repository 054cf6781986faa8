package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// warmUp is the share of a backlog that is not timed, so that the JVMs have compiled their code.
const warmUp = 0.2

// drained is one contender's run through a backlog.
type drained struct {
	ridesASecond, ridesACPUSecond, peakMB, secondsToFirst float64
}

// drain has the contenders work through one backlog in turn.
func (b *bench) drain(ctx context.Context) error {
	contenders, err := b.contenders(ctx, forThroughput)
	if err != nil {
		return err
	}
	results, err := b.drainAll(ctx, inOrder, contenders)
	if err != nil || b.chart == "" {
		return err
	}
	return drawChart(b.chart, contenders, results)
}

// shards drains one backlog with one worker, split in several ways.
func (b *bench) shards(ctx context.Context) error {
	var contenders []contender
	for _, shards := range []string{"1", "2", "4"} {
		contenders = append(contenders, b.tipstream("--shards "+shards, "--shards", shards), b.tipstream("--shards "+shards+", no lake", "--shards", shards, "--lake=off"))
	}
	_, err := b.drainAll(ctx, inOrder, contenders)
	return err
}

// learning drains a backlog of live rides with the learner and without.
func (b *bench) learning(ctx context.Context) error {
	contenders := []contender{b.tipstream("--learn live"), b.tipstream("--learn off", "--learn=off")}
	_, err := b.drainAll(ctx, realLooking, contenders)
	return err
}

// drainAll prints and returns the medians of each contender.
func (b *bench) drainAll(ctx context.Context, backlog string, contenders []contender) (medians []drained, err error) {
	rides, err := b.preload(ctx, backlog, b.rides)
	if err != nil {
		return nil, err
	}
	runs, err := inTurns(b.rounds, contenders, func(c contender) (drained, error) { return b.drainOnce(ctx, c, rides) })
	if err != nil {
		return nil, err
	}
	fmt.Printf("%d rides, medians of %d\n\n", b.rides, b.rounds)
	printHeader("contender", "rides a second", "rides a CPU-second", "peak MB", "seconds to first",
		"rides a second against the first", "rides a CPU-second against the first")
	for i, own := range runs {
		m := drained{
			median(own, func(r drained) float64 { return r.ridesASecond }), median(own, func(r drained) float64 { return r.ridesACPUSecond }),
			median(own, func(r drained) float64 { return r.peakMB }), median(own, func(r drained) float64 { return r.secondsToFirst }),
		}
		medians = append(medians, m)
		fmt.Printf("| %s | %.0f | %.0f | %.0f | %.2f | %.2f | %.2f |\n",
			contenders[i].name, m.ridesASecond, m.ridesACPUSecond, m.peakMB, m.secondsToFirst,
			m.ridesASecond/medians[0].ridesASecond, m.ridesACPUSecond/medians[0].ridesACPUSecond)
	}
	return medians, nil
}

// inTurns runs each contender once a round, so that a slow spell of the machine falls on all.
func inTurns[R any](rounds int, contenders []contender, run func(contender) (R, error)) ([][]R, error) {
	runs := make([][]R, len(contenders))
	for range rounds {
		for i, c := range contenders {
			result, err := run(c)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			log.Printf("%s: %+v", c.name, result)
			runs[i] = append(runs[i], result)
		}
	}
	return runs, nil
}

func (b *bench) drainOnce(ctx context.Context, c contender, rides *backlog) (run drained, err error) {
	t, err := b.begin(ctx, c, rides.topics)
	if err != nil {
		return run, err
	}
	defer func() { err = cmp.Or(err, t.end(ctx)) }()
	warm, cpuWhenWarm := milestone{at: t.started}, time.Duration(0)
	if !rides.apart {
		if warm, err = t.await(ctx, int(warmUp*float64(rides.size))); err != nil {
			return run, err
		}
		cpuWhenWarm = cpuSoFar(t.cmd.Process.Pid)
	}
	done, err := t.await(ctx, rides.messages)
	if err != nil {
		return run, err
	}
	run.peakMB = peakMB(t.cmd.Process.Pid)
	timed, cpu := float64(rides.size-warm.messages), t.stop()-cpuWhenWarm // with the last checkpoint
	if c.lake {
		done.at = time.Now() // The lake has only now had its last commit.
	}
	run.ridesASecond, run.ridesACPUSecond = timed/done.at.Sub(warm.at).Seconds(), timed/cpu.Seconds()
	first, err := t.firstPrediction(ctx)
	if err != nil {
		return run, err
	}
	run.secondsToFirst = first.Sub(t.started).Seconds()
	return run, t.check(ctx, c, rides)
}

// milestone is how far an output has got, by the stream's own clock.
type milestone struct {
	messages int
	at       time.Time
}

func (t *trial) firstPrediction(ctx context.Context) (time.Time, error) {
	stream, err := t.output.JetStream.Stream(ctx, t.output.Stream())
	if err != nil {
		return time.Time{}, err
	}
	first, err := stream.GetMsg(ctx, 1, jetstream.WithGetMsgSubject(t.output.Subject(broker.Predictions)))
	if err != nil {
		return time.Time{}, err
	}
	return first.Time, nil
}

// progress counts the stream's messages, but for hourly rows and markers.
func (t *trial) progress(ctx context.Context) (milestone, error) {
	stream, err := t.output.JetStream.Stream(ctx, t.output.Stream())
	if err != nil {
		return milestone{}, err
	}
	hourly := t.output.Subject(broker.Hourly)
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(hourly))
	if err != nil {
		return milestone{}, err
	}
	reached := milestone{int(info.State.Msgs - info.State.Subjects[hourly]), info.State.LastTime}
	if info, err = stream.Info(ctx, jetstream.WithSubjectFilter(outlog.Log{NATS: t.output}.Fences())); err != nil {
		return milestone{}, err
	}
	for _, markers := range info.State.Subjects {
		reached.messages -= int(markers)
	}
	return reached, nil
}

// await returns when the stream has so many messages.
func (t *trial) await(ctx context.Context, messages int) (m milestone, err error) {
	for m.messages < messages && err == nil {
		if m.messages > 0 && time.Since(m.at) > time.Minute {
			return m, fmt.Errorf("it has stalled after %d messages", m.messages)
		}
		select {
		case <-t.exited:
			return m, fmt.Errorf("it ended after %d messages", m.messages)
		case <-time.After(250 * time.Millisecond):
			m, err = t.progress(ctx)
		}
	}
	return m, err
}
