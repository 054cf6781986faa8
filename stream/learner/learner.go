// Package learner learns from a pipeline's settled rides, and their revisions, while it runs.
//
// The learner follows the output stream, and publishes versions of the model to the registry,
// where every worker finds them. It holds nothing up: it rests most of the time, passes over
// rides that it has no time for, and never keeps the stream from dropping a message.
//
// Its only state is the version that serves, which names the last message that it knows. A
// new learner goes on from there, and reads the messages before it again to grow trees on.
package learner

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// lookback is how many of the latest messages a learner starts with.
	lookback = 250_000
	// mostBehind is how many may wait before it passes over them.
	mostBehind = 2 * lookback
	// publishEvery bounds how often the workers load a new version.
	publishEvery = 2 * time.Second
	// checkEvery is how often it asks whether a user has promoted a model.
	checkEvery = time.Second
)

// Learner is the learner of one pipeline. If two run at once, each starts again whenever the
// other publishes, and no harm is done.
type Learner struct {
	NATS     *broker.NATS
	Registry *registry.Registry
	Store    *state.Store
	Policy   model.Policy
	// Busy reports whether the worker has a backlog, which leaves the learner less time.
	Busy func() bool
	Log  *slog.Logger

	status state.Learner
}

var errPromoted = errors.New(`a promoted model serves; "tipstream model promote builtin" hands back to the learner`)

// Run learns until ctx ends. It waits out every failure.
func (l *Learner) Run(ctx context.Context) {
	l.status = state.Learner{Learns: string(l.Policy.Teaching)}
	if l.Policy.Teaching == model.TeachNone {
		l.show(ctx)
		return
	}
	failure := trouble.Log{Logger: l.Log, Patience: 10 * time.Second}
	for {
		err := l.follow(ctx, func() { failure.Clear("learning again") })
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, registry.ErrOverruled):
			continue
		case errors.Is(err, errPromoted):
			failure.Clear("the learner stands by")
		default:
			failure.Report("the learner is paused; the model that serves stays", err)
		}
		if l.status.Paused != err.Error() {
			l.status.Paused = err.Error()
			l.show(ctx)
		}
		if broker.Pause(ctx, checkEvery) != nil {
			return
		}
	}
}

func (l *Learner) show(ctx context.Context) {
	if err := l.Store.SetLearner(ctx, l.status); err != nil {
		l.Log.Debug("the learner's status was not stored", "cause", err)
	}
}

// course is one unbroken run of learning, from the version that served at its start.
type course struct {
	learner *model.Learner
	pace    pacer
	// known is the last message that the first version had learned, and caughtUp the stream's
	// last at the start. Versions from before that would be stale, and are not published.
	known, caughtUp uint64
	// read is the last message read, and versionAt the last that the newest version knows.
	read, versionAt broker.Mark

	serving     registry.Serving
	published   string // the name of the model that serves
	publishedAt time.Time
}

func (c *course) learn(lesson model.Lesson, at broker.Mark) error {
	lesson.Recalled = at.Sequence <= c.known
	before := c.learner.Model()
	err := c.learner.Take(lesson)
	if c.learner.Model() != before {
		c.versionAt = at
	}
	return err
}

// follow runs one course, until anything fails. It calls well whenever all is so.
func (l *Learner) follow(ctx context.Context, well func()) error {
	ctx, cancel := l.NATS.WhileConnected(ctx)
	defer cancel()
	c, err := l.begin(ctx)
	if err != nil {
		return err
	}
	c.learner.Rest = func() error { return c.pace.rest(ctx) }
	l.status.Paused, l.status.Rides = "", c.learner.Rides()
	l.show(ctx)

	span := broker.Span{Follow: true, MaySkip: true, Idle: func(broker.Mark) error {
		well()
		return l.checkIn(ctx, c)
	}}
	for {
		span.After = c.read.Sequence
		if err := l.readUntilBehind(ctx, c, span); err != nil {
			return err
		}
		last, err := l.NATS.LastSequence(ctx)
		if err != nil {
			return err
		}
		if l.status.Skipped == 0 {
			l.Log.Info("rides come faster than the learner may work, so it learns from some of them")
		}
		l.status.Skipped += last - min(last, c.read.Sequence)
		c.read = broker.Mark{Sequence: last}
	}
}

func (l *Learner) begin(ctx context.Context) (*course, error) {
	serving, err := l.Registry.Serving(ctx)
	if err != nil {
		return nil, err
	}
	if serving.Promoted {
		return nil, errPromoted
	}
	last, err := l.NATS.LastSequence(ctx)
	if err != nil {
		return nil, err
	}
	c := &course{
		learner: model.NewLearner(model.Builtin()), pace: newPacer(l.Busy),
		caughtUp: last, read: broker.Mark{Sequence: last - min(last, lookback)},
		serving: serving, published: model.BuiltinName,
	}
	if serving.Model == "" {
		return c, nil
	}
	c.published = serving.Model
	version, err := l.Registry.Load(ctx, serving.Model)
	if errors.Is(err, registry.ErrNoModel) {
		return c, nil // It is learned again.
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", serving.Model, err)
	}
	c.learner.Resume(version)
	c.known, err = l.NATS.Rewind(ctx, broker.Mark{Sequence: serving.Sequence, Stamp: serving.Stamp})
	return c, err
}

// readUntilBehind returns nil once too many messages are waiting.
func (l *Learner) readUntilBehind(ctx context.Context, c *course, span broker.Span) error {
	var ride event.Prediction
	checked, waited := time.Now(), true
	for message, err := range l.NATS.Read(ctx, span) {
		if err != nil {
			return err
		}
		if waited {
			c.pace.resume()
		}
		if lesson, ok := l.lessonIn(&message, &ride); ok {
			if err := c.learn(lesson, message.Mark); err != nil {
				return err
			}
		}
		if c.read.Stamp != 0 { // It had been reading, so the stream has dropped what lies between.
			l.status.Skipped += message.Sequence - min(message.Sequence, c.read.Sequence+1)
		}
		c.read = message.Mark
		if time.Since(checked) > checkEvery {
			if err := l.checkIn(ctx, c); err != nil {
				return err
			}
			checked = time.Now()
		}
		if err := c.pace.rest(ctx); err != nil {
			return err
		}
		waited = message.Pending == 0
		if message.Pending > mostBehind {
			break
		}
	}
	return nil
}

// lessonIn reports whether a message settles or revises a ride of a kind that teaches. It decodes into ride.
func (l *Learner) lessonIn(message *broker.Message, ride *event.Prediction) (model.Lesson, bool) {
	origin, ours := message.Origin()
	revises := origin.Receipt.Replaces()
	if !ours || !origin.Receipt.Settles() && !revises || !l.Policy.Takes(origin.Replay != 0) {
		return model.Lesson{}, false
	}
	if ride.UnmarshalJSON(message.Data) != nil || !l.Policy.Admits(ride) {
		return model.Lesson{}, false
	}
	example := model.ExampleOf(ride)
	return model.Lesson{ID: ride.ID, Revision: ride.Revision.Value, Example: example, Revises: revises}, true
}

// checkIn gives way to a model that has been promoted, or else publishes what is new.
func (l *Learner) checkIn(ctx context.Context, c *course) error {
	serving, err := l.Registry.Serving(ctx)
	if err != nil {
		return err
	}
	if serving.Revision > c.serving.Revision { // A replica may give an older one.
		return registry.ErrOverruled
	}
	if l.status.Rides != c.learner.Rides() {
		l.status.Rides = c.learner.Rides()
		l.show(ctx)
	}
	version := c.learner.Model()
	if version.Name == c.published || c.read.Sequence < c.caughtUp || time.Since(c.publishedAt) < publishEvery {
		return nil
	}
	c.serving.Sequence, c.serving.Stamp = c.versionAt.Sequence, c.versionAt.Stamp
	if c.serving, err = l.Registry.Publish(ctx, version, c.serving); err != nil {
		return err
	}
	c.published, c.publishedAt = version.Name, time.Now()
	return l.Registry.Prune(ctx)
}
