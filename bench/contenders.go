package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/stream/broker"
)

// contender is a program that turns rides into messages.
type contender struct {
	name string
	// command is given the flags of its pipeline, and a folder of its own.
	command func(flags []string, dir string) []string

	lake       bool // it writes one
	peer       bool // it is Kafka Streams or Flink
	omitNulls  bool // its messages have no null fields
	ownColumns bool // its messages may have other fields than ours
}

const (
	ours        = "tipstream"
	passThrough = "pass-through"

	omitNullsFlag = "--omit-nulls"
	noLakeFlag    = "--lake=off"
)

// label tells a contender from the same program with another message.
func (c contender) label() string {
	if c.omitNulls {
		return c.name + ", no nulls"
	}
	return c.name
}

func (b *bench) tipstream(name string, more ...string) contender {
	more = slices.Concat(strings.Fields(b.workerFlags), more)
	return contender{
		name:      name,
		lake:      !slices.Contains(more, noLakeFlag),
		omitNulls: slices.Contains(more, omitNullsFlag),
		command: func(flags []string, dir string) []string {
			return slices.Concat(runCommand(b.path("tipstream"), dir), []string{"--state-dir", stateDir(dir)}, flags, more)
		},
	}
}

// otherBuild is the one that -against names. It may have no --state-dir, and other columns than ours.
func (b *bench) otherBuild(name string, more ...string) contender {
	return contender{name: name, lake: true, ownColumns: true, command: func(flags []string, dir string) []string {
		return slices.Concat(runCommand(b.against, dir), flags, more)
	}}
}

func runCommand(program, dir string) []string {
	return []string{program, "run", "--data", dir, "--http=127.0.0.1:0"}
}

func stateDir(dir string) string { return filepath.Join(dir, "state") }

// passThroughLike returns the pass-through, with messages of the size that a contender's have on a backlog.
func (b *bench) passThroughLike(ctx context.Context, like contender, rides *backlog) (contender, error) {
	size, err := b.messageBytes(ctx, like, rides)
	if err != nil {
		return contender{}, fmt.Errorf("measuring the messages of %s: %w", like.label(), err)
	}
	return contender{name: passThrough, omitNulls: like.omitNulls, command: func(flags []string, _ string) []string {
		return append([]string{b.path("passthrough"), fmt.Sprint("--size=", size)}, flags...)
	}}, nil
}

// messageBytes returns the mean size of the first rides that a contender publishes.
func (b *bench) messageBytes(ctx context.Context, c contender, rides *backlog) (mean int, err error) {
	t, err := b.begin(ctx, c, rides.topics)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, t.end(ctx)) }()
	sample := min(rides.messages, 4*tipLag)
	if _, err := t.await(ctx, sample); err != nil {
		return 0, err
	}
	t.stop()
	var bytes, count int
	for message, err := range t.output.Read(ctx, broker.Span{}) {
		if err != nil {
			return 0, err
		}
		if strings.HasPrefix(message.ID(), "p:") || strings.HasPrefix(message.ID(), "s:") {
			bytes += len(message.Data)
			count++
		}
		if count == sample {
			break
		}
	}
	return bytes / max(count, 1), nil
}

// contenders returns all that publish one form of the message: tipstream first, and the pass-through last.
func (b *bench) contenders(ctx context.Context, collector string, omitNulls bool) ([]contender, error) {
	peers, err := b.tunedPeers(ctx)
	if err != nil {
		return nil, err
	}
	all := []contender{b.tipstream(ours, omitNullsFlag)}
	if !omitNulls {
		all = []contender{b.tipstream(ours), b.tipstream(ours+", no lake", noLakeFlag)}
		if b.against != "" {
			all = append(all, b.otherBuild("the other build"))
		}
	}
	for _, p := range peers {
		all = append(all, p.with(collector, omitNulls))
	}
	sample, err := b.preload(ctx, "sample", 5000)
	if err != nil {
		return nil, err
	}
	limit, err := b.passThroughLike(ctx, all[0], sample)
	return append(all, limit), err
}
