package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// The output stream can be deleted, or purged of messages that a sink or a recovery still
// needs. Kafka has what they were made from, so the pipeline makes them again:
//
//   - A stream that has lost such messages is given a new id, so both cases are a new stream.
//   - The identity records the old one, and how much of it every sink had.
//   - Each task goes back to its newest checkpoint with no output after that.
//   - The lake and PostgreSQL look the new stream's rides up by id, so they take each only once.

// ensureOutput makes the output stream if it has gone, and returns the identity that names it.
func (g *guard) ensureOutput(ctx context.Context) (*state.Identity, error) {
	for {
		// The identity is read first. If it is still the same when it is stored, the stream is the newer.
		identity, err := g.store.Identity(ctx)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, g.stateIsMissing(err)
		} else if err != nil {
			return nil, err
		}
		g.stateMissingSince.Store(nil)
		if known := g.identity(); identity.Pipeline == "" || known != nil && known.Pipeline != identity.Pipeline {
			return nil, fatalError{errStateLost}
		}
		extent, err := g.outlog.Ensure(ctx)
		if err != nil {
			return nil, err
		}
		if extent.ID != identity.Stream {
			err = g.replaceStream(ctx, identity, extent)
		} else if lost, failure := g.hasLostMessages(ctx, &identity, extent); lost {
			err = g.outlog.Disown(ctx, extent.ID)
		} else if failure != nil {
			return nil, failure
		} else {
			g.known.Store(&identity)
			return &identity, nil
		}
		if err != nil && !errors.Is(err, state.ErrChanged) {
			return nil, err
		}
	}
}

var errStateLost = errors.New("NATS no longer has the pipeline's state: restore it from a backup, " +
	"or run once with --accept group to make a new pipeline, which reads the topics from their start")

// stateIsMissing waits a while before it gives up, since a server that is starting may not yet know every stream.
func (g *guard) stateIsMissing(err error) error {
	const patience = 10 * time.Second
	g.stateMissingSince.CompareAndSwap(nil, new(time.Now()))
	if since := g.stateMissingSince.Load(); since != nil && time.Since(*since) > patience {
		return fatalError{errStateLost}
	}
	return err
}

// hasGapAfter reports whether the stream has dropped a message after a sequence, beyond those
// that the pipeline knows to be gone.
func hasGapAfter(sequence uint64, extent broker.Extent, identity *state.Identity) bool {
	return extent.First > max(sequence, identity.Intact)+1
}

// hasLostMessages reports whether a message that is still needed has gone.
func (g *guard) hasLostMessages(ctx context.Context, identity *state.Identity, extent broker.Extent) (bool, error) {
	lost := func(neededAfter uint64) bool {
		return hasGapAfter(max(neededAfter, g.store.WholeAfter(identity)), extent, identity)
	}
	places, err := sinkPlaces(ctx, g.store, identity, extent.ID)
	if err != nil {
		return false, err
	}
	for _, place := range places {
		if lost(place.passed) || place.gap {
			g.log.Warn("the stream lacks messages that "+sinkTitle(place.name)+" needs",
				"stream_starts_at", extent.First, "sink_has", place.passed, "sink_paused", place.paused)
			return true, nil
		}
	}
	if !lost(0) {
		return false, nil
	}
	for shard := range g.store.Layout.Shards {
		record, err := g.store.Shard(ctx, shard)
		if err != nil {
			return false, err
		}
		// A shard that was released published nothing after its checkpoint.
		if record.Owner != "" && len(record.Checkpoints) > 0 {
			if newest := record.Checkpoints[0]; newest.Stream == extent.ID && lost(newest.Sequence) {
				g.log.Warn("the stream lacks messages that a recovery needs",
					"stream_starts_at", extent.First, "shard", shard, "checkpoint_has", newest.Sequence)
				return true, nil
			}
		}
	}
	return false, nil
}

func (g *guard) replaceStream(ctx context.Context, identity state.Identity, extent broker.Extent) error {
	lost := state.LostStream{ID: identity.Stream}
	var err error
	if lost.Kept, err = sunk(ctx, g.store, &identity); err != nil {
		return err
	}
	const remembered = 8
	identity.Lost = append(slices.Clone(identity.Lost[max(0, len(identity.Lost)+1-remembered):]), lost)
	identity.Stream, identity.Intact = extent.ID, extent.Last
	if err := g.store.SetIdentity(ctx, &identity); err != nil {
		return err
	}
	what := "since the last checkpoints"
	if len(identity.AllSinks()) > 0 {
		what = fmt.Sprintf("after its message %d, the last that every sink has,", lost.Kept)
	}
	g.incident(ctx, "the stream %s has been deleted or purged; any output %s is made again from Kafka, "+
		"and subscribers may see some of it twice", g.outlog.NATS.Stream(), what)
	return nil
}

// outputIsKept reports whether all that was published up to a checkpoint of a lost stream is in the sinks.
func outputIsKept(checkpoint *state.Checkpoint, identity *state.Identity) bool {
	for _, lost := range slices.Backward(identity.Lost) {
		if lost.ID == checkpoint.Stream {
			return checkpoint.LastOutput <= lost.Kept
		}
	}
	return len(identity.Lost) == 0 // The stream was replaced under format 1, which went on from there.
}
