package replay

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

const awaitingWorker = `waiting for a worker: if none is starting, start one with "tipstream run"`

// AwaitPipeline opens the pipeline, as soon as a worker has made it.
func (j *Job) AwaitPipeline(ctx context.Context) (*stream.Pipeline, error) {
	noWorker := sync.OnceFunc(func() { j.Notef(awaitingWorker) })
	for {
		pipeline, err := stream.Open(ctx, j.Brokers)
		if !errors.Is(err, state.ErrNoPipeline) {
			return pipeline, err
		}
		noWorker()
		if err := broker.Pause(ctx, time.Second); err != nil {
			return nil, err
		}
	}
}

// Await returns when every row of the files has its outcome.
func (j *Job) Await(ctx context.Context, pipeline *stream.Pipeline, plan *ingest.Plan) error {
	const usualStart = 3 * time.Second // in which a worker takes its shards
	started := time.Now()
	noWorker := sync.OnceFunc(func() { j.Notef(awaitingWorker) })
	for _, replay := range plan.Replays() {
		total := replay.Trips + replay.Fares
		err := pipeline.Await(ctx, &replay, func(left stream.Backlog) {
			j.Inputs.Report(ingest.Progress{Stage: "joining", Done: max(0, total-left.Unread), Total: total})
			if left.Unowned && time.Since(started) > usualStart {
				noWorker()
			}
		})
		if ctx.Err() != nil {
			return errInterrupted
		} else if err != nil {
			return err
		}
	}
	return nil
}
