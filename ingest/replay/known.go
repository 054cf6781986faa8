package replay

import (
	"context"
	"errors"
	"time"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// Outcome says how many of some files' rides the pipeline had already, and how many are new.
type Outcome struct {
	stream.ReplayedRides
	// Unread counts the offsets up to their last record that no worker has read. The rest is complete if it is 0.
	Unread int64
	// Unowned is set if a shard has no worker.
	Unowned bool
	// MayBeCorrections is set if the new rides are rows with no key, and came among known ones.
	MayBeCorrections bool
	// ForgottenIDs counts the rides of files that the pipeline would no longer know, because of its cap.
	ForgottenIDs int64
}

// OutcomeOf says what has come of a plan's files so far.
func OutcomeOf(ctx context.Context, pipeline *stream.Pipeline, plan *ingest.Plan) (outcome Outcome, err error) {
	if plan.Replay != nil {
		left, err := pipeline.Backlog(ctx, plan.Replay)
		if err != nil {
			return outcome, err
		}
		outcome.Unread, outcome.Unowned, outcome.ForgottenIDs = left.Unread, left.Unowned, left.ForgottenIDs
		if left.Rides != nil {
			outcome.ReplayedRides = *left.Rides
		}
	}
	outcome.MayBeCorrections = plan.Keyless && outcome.Known > 0 && outcome.New > 0
	outcome.Known += plan.LoadedRides
	return outcome, nil
}

// EarlyOutcome is for a command that does not wait. It gives running workers a moment to read what was sent.
func (j *Job) EarlyOutcome(ctx context.Context, plan *ingest.Plan) (Outcome, error) {
	const moment = 2 * time.Second
	pipeline, err := stream.Open(ctx, j.Brokers)
	if errors.Is(err, state.ErrNoPipeline) {
		outcome := Outcome{Unowned: true}
		for _, replay := range plan.Replays() {
			outcome.Unread += replay.Trips + replay.Fares
		}
		return outcome, nil
	} else if err != nil {
		return Outcome{}, err
	}
	defer pipeline.Close()
	for started := time.Now(); ; {
		outcome, err := OutcomeOf(ctx, pipeline, plan)
		if err != nil || outcome.Unread == 0 || outcome.Unowned || time.Since(started) > moment {
			return outcome, err
		}
		if err := broker.Pause(ctx, moment/40); err != nil {
			return outcome, err
		}
	}
}
