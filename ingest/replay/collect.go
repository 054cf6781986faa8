package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/rejects"
)

// Collector reads back the predictions of a plan's files.
type Collector struct {
	NATS *broker.NATS
	Plan *ingest.Plan
	// JoinOn is the pipeline's, and tells which ride a rejected record is of.
	JoinOn decode.JoinKey
	// Recipe is what the worker scores with. Pinned is set if the user named its model.
	Recipe batch.Recipe
	Pinned bool
	// Lake is nil if the pipeline has none.
	Lake *Lake
}

// visitor is shown a prediction, and the replay that it is of.
type visitor func(event.ReplayID, *event.Prediction) (enough bool, err error)

var errDropped = errors.New("the stream has dropped some of these predictions")

// All passes every prediction to write. If some were made earlier, with another model or other
// reference data, it returns a *[batch.MismatchError], and what was written must be discarded.
func (c *Collector) All(ctx context.Context, write func(*event.Prediction) error) error {
	if len(c.Plan.Replays()) == 0 { // A database had no new row.
		return nil
	}
	rides, err := c.selectRides(ctx)
	if err != nil {
		return err
	}
	if rides.dropped && c.Lake == nil {
		return fmt.Errorf("%w, so %s", errDropped, scoreAgain)
	}
	return c.read(ctx, rides, func(ride *event.Prediction) (bool, error) { return false, write(ride) })
}

// Some offers predictions until it is told that they are enough, and checks those as All does.
func (c *Collector) Some(ctx context.Context, offer func(*event.Prediction) (enough bool)) error {
	if len(c.Plan.Replays()) == 0 {
		return nil
	}
	rides, err := c.selectRides(ctx)
	if err != nil {
		return err
	}
	err = c.read(ctx, rides, func(ride *event.Prediction) (bool, error) { return offer(ride), nil })
	if errors.Is(err, errDropped) || errors.Is(err, stream.ErrLakePaused) { // A few were only wished for.
		return nil
	}
	return err
}

func (c *Collector) read(ctx context.Context, rides selection, visit func(*event.Prediction) (bool, error)) error {
	earlier := newEarlierRides(c.Recipe, c.Pinned)
	found := false
	fromLake := rides.dropped && c.Lake != nil
	visitChecked := func(replay event.ReplayID, ride *event.Prediction) (bool, error) {
		found = true
		enough, err := visit(ride)
		if err == nil && (fromLake || !c.isNew(replay)) { // The lake may have had a ride before its replay.
			err = earlier.check(replay, ride)
		}
		return enough, err
	}
	var err error
	if fromLake {
		err = c.Lake.read(ctx, visitChecked)
	} else {
		err = readPredictions(ctx, c.NATS, rides, visitChecked)
	}
	if err != nil {
		return err
	}
	if !found && !rides.dropped {
		return batch.ErrNoRides
	}
	return earlier.checkReplays()
}

// isNew reports whether all of a replay was sent just now.
func (c *Collector) isNew(replay event.ReplayID) bool {
	return c.Plan.Replay != nil && c.Plan.Replay.ID == replay && !c.Plan.Resumes
}

// ReadStream passes every prediction that the stream has to write.
func ReadStream(ctx context.Context, nats *broker.NATS, write func(*event.Prediction) error) error {
	all := selection{wants: func(broker.Origin) bool { return true }}
	return readPredictions(ctx, nats, all, func(_ event.ReplayID, ride *event.Prediction) (bool, error) {
		return false, write(ride)
	})
}

func readPredictions(ctx context.Context, nats *broker.NATS, rides selection, visit visitor) error {
	var ride event.Prediction
	span := broker.Span{Subject: nats.Subject(broker.Predictions), After: rides.after}
	for message, err := range nats.Read(ctx, span) {
		if err != nil {
			return err
		}
		origin, ours := message.Origin()
		if !ours || !rides.wants(origin) {
			continue
		}
		if err := ride.UnmarshalJSON(message.Data); err != nil {
			return err
		}
		if enough, err := visit(origin.Replay, &ride); enough || err != nil {
			return err
		}
	}
	return nil
}

// selection says where some predictions start in the stream, and which they are.
type selection struct {
	after   uint64
	wants   func(broker.Origin) bool
	dropped bool // the stream no longer reaches back to after
}

// selectRides finds the rides of the plan's replays. One that the pipeline had already was predicted
// before them, and is known by its duplicates.
func (c *Collector) selectRides(ctx context.Context) (selection, error) {
	nats, replays := c.NATS, c.Plan.Replays()
	replayed := func(origin broker.Origin) bool {
		return slices.ContainsFunc(replays, func(r broker.Replay) bool { return r.ID == origin.Replay })
	}
	first := slices.MinFunc(replays, func(a, b broker.Replay) int { return a.Started.Compare(b.Started) })
	after, err := nats.Rewind(ctx, first.After)
	if err != nil {
		return selection{}, err
	}
	extent, err := nats.Describe(ctx)
	if err != nil {
		return selection{}, err
	}
	isDropped := func() bool { return extent.First > after+1 || first.Stream != "" && first.Stream != extent.ID }
	if isDropped() {
		return selection{after: after, wants: replayed, dropped: true}, nil
	}
	repeated, err := c.repeatedRides(ctx, after, replayed)
	if err != nil {
		return selection{}, err
	}
	if len(repeated) > 0 {
		after = 0
	}
	return selection{
		after:   after,
		wants:   func(origin broker.Origin) bool { return replayed(origin) || repeated[origin.Receipt.ID] },
		dropped: isDropped(),
	}, nil
}

func (c *Collector) repeatedRides(
	ctx context.Context, after uint64, replayed func(broker.Origin) bool,
) (map[event.ID]bool, error) {
	nats := c.NATS
	topic := decode.Topic{Mapping: decode.Mapping{JoinOn: c.JoinOn}}
	reader := rejects.NewReader([2]decode.Topic{topic, topic}, nats.OneTopic())
	repeated := map[event.ID]bool{}
	for message, err := range nats.Read(ctx, broker.Span{Subject: nats.Subject(broker.Rejects), After: after}) {
		if err != nil {
			return nil, err
		}
		origin, _ := message.Origin()
		reject := rejects.Entry{Side: origin.Receipt.At.Side}
		if !replayed(origin) || json.Unmarshal(message.Data, &reject.Reject) != nil || reject.Reason != event.Duplicate {
			continue
		}
		if record, err := reader.Read(ctx, &reject, reject.Value()); err == nil {
			repeated[record.Trip.ID()] = true
		}
	}
	return repeated, nil
}
