package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

const (
	// searchesQueued bounds the questions that wait their turn. One search may read the ids of all rides.
	searchesQueued = 32
	searchTimeout  = 20 * time.Second
)

// A running task answers a ride's id with a [rideAnswer].
func rideSubject(n *broker.NATS, shard int) string {
	return fmt.Sprintf("_tipstream.%s.rides.%d", n.Name, shard)
}

// rideAnswer is empty if the shard does not remember the ride.
type rideAnswer struct {
	Found   *operators.Found   `json:"found,omitempty"`
	Rides   []event.Prediction `json:"rides,omitempty"` // for a question on [lookUpSubject]
	Failure string             `json:"failure,omitempty"`
}

// search is a question about a ride, and the work that answers it.
type search struct {
	question *nats.Msg
	finish   func() (*operators.Found, error)
}

// beginSearch is called by the goroutine that owns the pipeline.
func (t *task) beginSearch(question *nats.Msg, searches chan<- search) {
	var id event.ID
	if err := id.Parse(question.Data); err != nil {
		respond(question, rideAnswer{}, err)
		return
	}
	select {
	case searches <- search{question, t.pipeline.Find(id)}:
	default:
		respond(question, rideAnswer{}, errors.New("too many rides are being looked up at once: try again"))
	}
}

// finishSearches takes one at a time, so that look-ups never take more than one core from the rides.
func finishSearches(ctx context.Context, searches <-chan search) error {
	for {
		select {
		case s := <-searches:
			found, err := s.finish()
			respond(s.question, rideAnswer{Found: found}, err)
		case <-ctx.Done():
			return nil
		}
	}
}

func respond(question *nats.Msg, answer rideAnswer, err error) {
	if err != nil && !errors.Is(err, operators.ErrUnknownRide) {
		answer.Failure = err.Error()
	}
	data, _ := json.Marshal(answer) // A ride that has been published cannot fail.
	// After any other error, the asker gives up by itself.
	if err := question.Respond(data); errors.Is(err, nats.ErrMaxPayload) {
		respond(question, rideAnswer{}, errors.New("the answer is too large for NATS: raise its max_payload"))
	}
}

// Ride is a ride as the pipeline remembers it.
type Ride struct {
	operators.Found
	// AsOf is set if the worker of the ride's shard has died. The ride is from a checkpoint of this time.
	AsOf time.Time `json:"as_of,omitzero"`
}

// Checkpoints says how to read the rides of a shard that has no worker.
type Checkpoints struct {
	// StateDir saves fetching a checkpoint's files, if a worker has left them there.
	StateDir string
	// Atlas, unless nil, is the reference data that the ride is enriched with.
	Atlas *atlas.Atlas
}

// ErrNoWorker means that a ride may be in a shard that nothing runs.
var ErrNoWorker = errors.New("no worker runs it")

// Ride looks a ride up in every shard, and fails with [operators.ErrUnknownRide] if none remembers it.
// A shard that has no worker is read from its checkpoint, or gives [ErrNoWorker] if stopped is nil.
func (p *Pipeline) Ride(ctx context.Context, id event.ID, stopped *Checkpoints) (*Ride, error) {
	var ride *Ride
	var failure error
	for shard := range p.store.Layout.Shards {
		part, err := p.askForRide(ctx, shard, id)
		if errors.Is(err, ErrNoWorker) && stopped != nil {
			part, err = p.storedRide(ctx, shard, id, stopped)
		}
		switch {
		case errors.Is(err, operators.ErrUnknownRide):
		case err != nil:
			failure = fmt.Errorf("looking in shard %d: %w", shard, err)
		case len(part.Waiting) == 0:
			return part, nil
		case ride == nil:
			ride = part
		default: // A misplaced half waits in another shard than its partner.
			ride.Waiting = append(ride.Waiting, part.Waiting...)
		}
	}
	if ride == nil {
		return nil, cmp.Or(failure, operators.ErrUnknownRide)
	}
	return ride, nil
}

// ask puts a question about rides to the worker of a shard.
func (p *Pipeline) ask(ctx context.Context, subject string, question []byte) (answer rideAnswer, err error) {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	reply, err := p.NATS.JetStream.Conn().RequestWithContext(ctx, subject, question)
	if errors.Is(err, nats.ErrNoResponders) {
		return answer, ErrNoWorker
	} else if err != nil {
		return answer, fmt.Errorf("its worker does not answer: %w", err)
	}
	if err := json.Unmarshal(reply.Data, &answer); err != nil {
		return answer, err
	}
	if answer.Failure != "" {
		return answer, errors.New(answer.Failure)
	}
	return answer, nil
}

func (p *Pipeline) askForRide(ctx context.Context, shard int, id event.ID) (*Ride, error) {
	switch answer, err := p.ask(ctx, rideSubject(p.NATS, shard), id.AppendTo(nil)); {
	case err != nil:
		return nil, err
	case answer.Found == nil:
		return nil, operators.ErrUnknownRide
	default:
		return &Ride{Found: *answer.Found}, nil
	}
}

func (p *Pipeline) storedRide(ctx context.Context, shard int, id event.ID, from *Checkpoints) (*Ride, error) {
	var ride *Ride
	err := p.withCheckpoint(ctx, shard, from, func(pipeline *operators.Pipeline, asOf time.Time) error {
		found, err := pipeline.Find(id)()
		if err == nil {
			ride = &Ride{Found: *found, AsOf: asOf}
		}
		return err
	})
	if ride == nil {
		return nil, cmp.Or(err, operators.ErrUnknownRide)
	}
	return ride, nil
}

// withCheckpoint restores a shard's newest checkpoint, if it has one. See [Ride.AsOf] for the time.
func (p *Pipeline) withCheckpoint(
	ctx context.Context, shard int, from *Checkpoints, use func(pipeline *operators.Pipeline, asOf time.Time) error,
) error {
	record, err := p.store.Shard(ctx, shard)
	if err != nil || len(record.Checkpoints) == 0 {
		return err
	}
	dir := shardDir(from.StateDir, p.NATS.Name, shard)
	if _, err := os.Stat(dir); err != nil {
		if dir, err = os.MkdirTemp("", "tipstream-state-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	newest := record.Checkpoints[0]
	pipeline, store, err := openCheckpoint(ctx, p.store, &newest, dir, func(store operators.Store) *operators.Pipeline {
		return operators.NewPipeline(operators.Defaults(), store, cmp.Or(from.Atlas, &atlas.Atlas{}), nil)
	})
	if err != nil {
		return err
	}
	defer store.Close()
	if record.Owner == "" {
		return use(pipeline, time.Time{})
	}
	return use(pipeline, newest.Taken)
}

// Remember returns how long the pipeline can revise a ride that has settled.
func (p *Pipeline) Remember(ctx context.Context) (time.Duration, error) {
	identity, err := p.store.Identity(ctx)
	return identity.Remember, err
}

// OpenLake opens the pipeline's lake at an address or, with "", where it was last written.
// It returns nil if the pipeline has none.
func (p *Pipeline) OpenLake(ctx context.Context, address string) (*lake.Table, error) {
	identity, err := p.store.Identity(ctx)
	if err != nil || identity.Lake == "" {
		return nil, err
	}
	address = cmp.Or(address, identity.LakePath)
	table, err := lake.OpenContext(ctx, address, lake.Latest)
	if err == nil && table.ID() != identity.Lake {
		return nil, fmt.Errorf("the pipeline's lake is not at %s", address)
	}
	return table, err
}
