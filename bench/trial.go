package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// trial is one contender that is running, with a pipeline of its own.
type trial struct {
	*process
	output *broker.NATS
	dir    string
	// pipeline is nil until a status has been read.
	pipeline *stream.Pipeline
}

func (b *bench) begin(ctx context.Context, c contender, topics broker.Config) (_ *trial, err error) {
	b.trials++
	topics.Name = fmt.Sprint("trial", b.trials)
	t := &trial{dir: b.path(topics.Name)}
	if err := os.Mkdir(t.dir, 0o700); err != nil {
		return nil, err
	}
	if t.output, err = broker.DialNATS(ctx, topics); err != nil {
		return nil, err
	}
	_, err = outlog.Log{NATS: t.output}.Ensure(ctx)
	if err == nil {
		words := c.command(flags(topics), t.dir)
		t.process, err = start(command(ctx, words[0], words[1:]...))
	}
	if err != nil {
		t.output.Close()
		return nil, err
	}
	return t, nil
}

// end leaves the brokers and the disk as the next contender should find them.
func (t *trial) end(ctx context.Context) error {
	t.stop()
	defer t.output.Close()
	if t.pipeline != nil {
		t.pipeline.Close()
	}
	return errors.Join(
		t.output.JetStream.DeleteStream(ctx, t.output.Stream()),
		os.RemoveAll(t.dir),
		command(ctx, "sync").Run(),
	)
}

// milestone is how far an output has got, by the stream's own clock.
type milestone struct {
	messages int
	at       time.Time
	// storedBytes is the mean size of a message in the stream's files.
	storedBytes float64
	// dropped is set once the stream has reached its cap.
	dropped bool
}

// streamState describes the stream, and counts the messages of each subject that matches a filter.
func (t *trial) streamState(ctx context.Context, filter string) (jetstream.StreamState, error) {
	stream, err := t.output.JetStream.Stream(ctx, t.output.Stream())
	if err != nil {
		return jetstream.StreamState{}, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return jetstream.StreamState{}, err
	}
	return info.State, nil
}

// progress counts the stream's messages, but for hourly rows and markers.
func (t *trial) progress(ctx context.Context) (milestone, error) {
	hourly := t.output.Subject(broker.Hourly)
	state, err := t.streamState(ctx, hourly)
	if err != nil {
		return milestone{}, err
	}
	reached := milestone{
		messages:    int(state.Msgs - state.Subjects[hourly]),
		at:          state.LastTime,
		storedBytes: float64(state.Bytes) / float64(state.Msgs),
		dropped:     state.FirstSeq > 1,
	}
	if reached.dropped { // Only tipstream drops, and only its ledger still knows how many there were.
		status, err := t.counts(ctx)
		if err != nil {
			return milestone{}, err
		}
		reached.messages = int(status.Predictions + status.Fares.Settling)
		return reached, nil
	}
	if state, err = t.streamState(ctx, outlog.Log{NATS: t.output}.Fences()); err != nil {
		return milestone{}, err
	}
	for _, markers := range state.Subjects {
		reached.messages -= int(markers)
	}
	return reached, nil
}

// await returns when the stream has so many messages.
func (t *trial) await(ctx context.Context, messages int) (m milestone, err error) {
	for m.messages < messages && err == nil {
		if m.messages > 0 && time.Since(m.at) > time.Minute {
			return m, fmt.Errorf("it has stalled after %d of %d messages", m.messages, messages)
		}
		select {
		case <-t.exited:
			return m, fmt.Errorf("it ended after %d messages", m.messages)
		case <-time.After(100 * time.Millisecond):
			m, err = t.progress(ctx)
		}
	}
	return m, err
}

// firstPrediction waits for one, and returns when it was stored.
func (t *trial) firstPrediction(ctx context.Context) (time.Time, error) {
	if _, err := t.await(ctx, 1); err != nil {
		return time.Time{}, err
	}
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
