package stream

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
)

// promotionEvery is how often a worker asks which model should serve.
const promotionEvery = time.Second

// Model returns the model that is serving.
func (w *Worker) Model() *model.Model { return w.model.Load() }

// modelFollower keeps a worker on the model that a user or the learner last chose.
type modelFollower struct {
	registry *registry.Registry
	model    *atomic.Pointer[model.Model]
	log      *slog.Logger

	serving registry.Serving
	failure trouble.Log
}

func (f *modelFollower) run(ctx context.Context) {
	for broker.Pause(ctx, promotionEvery) == nil {
		_ = f.check(ctx) // The tasks report it if NATS is down.
	}
}

// check switches models. If the new one cannot be read, the old one stays.
func (f *modelFollower) check(ctx context.Context) error {
	serving, err := f.registry.Serving(ctx)
	if err != nil || serving == f.serving {
		return err
	}
	next, err := f.registry.Load(ctx, serving.Model)
	if err != nil {
		f.failure.Logger = f.log
		f.failure.Report("cannot serve the model "+serving.Model+"; "+f.model.Load().Name+" stays", err)
		return nil
	}
	f.serving, f.failure = serving, trouble.Log{}
	before := f.model.Swap(next)
	level := slog.LevelInfo
	if before.Name == next.Name || !serving.Promoted && model.Family(before.Name) == model.Family(next.Name) {
		level = slog.LevelDebug // The learner's versions come every few seconds.
	}
	f.log.Log(ctx, level, "serving another model", "model", next.Name)
	return nil
}
