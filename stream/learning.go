package stream

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/stream/learner"
)

// followLearner starts or stops the learner, which belongs to shard 0's owner. It outlives
// a term, so that a rebalance does not make it start again.
func (w *Worker) followLearner(ctx context.Context, owner bool) {
	switch {
	case owner && w.stopLearner == nil:
		l := &learner.Learner{NATS: w.NATS, Store: w.store, Policy: w.config.Learn, Busy: w.busy, Log: w.config.Log}
		if w.models != nil {
			l.Registry = w.models.registry
		}
		ctx, cancel := context.WithCancel(ctx)
		stopped := make(chan struct{})
		go func() {
			defer close(stopped)
			l.Run(ctx)
		}()
		w.stopLearner = func() {
			cancel()
			<-stopped
		}
	case !owner && w.stopLearner != nil:
		w.stopLearner()
		w.stopLearner = nil
	}
}

// busy reports whether any of the worker's tasks has had a backlog lately.
func (w *Worker) busy() bool { return time.Since(time.UnixMilli(w.lastBacklog.Load())) < time.Second }
