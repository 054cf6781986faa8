package stream

import (
	"context"
	"slices"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream/broker"
)

// Replay is a replay of files, and what came of it.
type Replay struct {
	broker.Replay
	// Rides is nil until a worker has read some of it, and once many later replays have followed.
	Rides *ReplayedRides `json:"rides,omitempty"`
}

// ReplayedRides says how many of a replay's rides the pipeline had already.
type ReplayedRides struct {
	New   int64 `json:"new"`
	Known int64 `json:"known"`
	// Differing counts the records of known rides that had other values, which were not taken.
	Differing int64 `json:"differing_records"`
}

func (s *Status) ridesOf(replay *broker.Replay) *ReplayedRides {
	var sum operators.Tally
	for _, tally := range s.tallies {
		if tally.Replay == replay.ID {
			sum.Add(tally)
		}
	}
	if sum == (operators.Tally{}) {
		return nil
	}
	// A replay that was interrupted sends some records twice, which says nothing of what was known.
	notNew := max(0, max(replay.Trips, replay.Fares)-sum.New)
	return &ReplayedRides{New: sum.New, Known: min(sum.Known(), notNew), Differing: sum.Differing}
}

// Backlog is what is left to do of a finished replay.
type Backlog struct {
	Unread  int64 // offsets before its end
	Waiting int   // halves
	// Unowned is set if a shard has no worker.
	Unowned bool
	// ForgottenIDs is that of [operators.Remembered].
	ForgottenIDs int64
	// Rides is what has come of it so far, or nil.
	Rides *ReplayedRides
}

// Backlog says how far the workers have got with a replay.
func (p *Pipeline) Backlog(ctx context.Context, replay *broker.Replay) (Backlog, error) {
	status, progress, err := p.shards(ctx)
	if err != nil {
		return Backlog{}, err
	}
	return Backlog{
		Unread:  unread(progress.Offsets, replay.Offsets),
		Waiting: progress.Replaying[replay.ID],
		Unowned: slices.ContainsFunc(status.Shards, func(s Shard) bool { return s.Worker == "" }),
		Rides:   status.ridesOf(replay),

		ForgottenIDs: status.Remembered.ForgottenIDs,
	}, nil
}

// Await returns when every record of a finished replay has its outcome in the
// stream or, if the replay has only one side, has been read.
func (p *Pipeline) Await(ctx context.Context, replay *broker.Replay, report func(Backlog)) error {
	for {
		left, err := p.Backlog(ctx, replay)
		if err != nil {
			return err
		}
		report(left)
		if left.Unread == 0 && (left.Waiting == 0 || !replay.BothSides()) {
			return nil
		}
		if err := broker.Pause(ctx, statusEvery/2); err != nil {
			return err
		}
	}
}
