package stream

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// guardEvery is how often a running worker looks at its surroundings.
const guardEvery = time.Second

// guard holds a worker's surroundings to its pipeline's identity: before the worker joins the
// group, and as it runs. It also records the incidents that a person should know of.
type guard struct {
	kafka   *broker.Kafka
	outlog  outlog.Log
	store   *state.Store
	replays *broker.Replays
	config  *Config
	log     *slog.Logger

	// repartitioned gets a value when the topics have gained partitions.
	repartitioned     chan struct{}
	partitions        [2]int
	known             atomic.Pointer[state.Identity]
	stateMissingSince atomic.Pointer[time.Time]
}

// identity returns the pipeline's, as it was last read.
func (g *guard) identity() *state.Identity { return g.known.Load() }

func (g *guard) accepts(change Change) bool { return slices.Contains(g.config.Accept, change) }

// incident logs something that skips, repeats or gives up data, and counts it in the status.
func (g *guard) incident(ctx context.Context, format string, args ...any) {
	what := fmt.Sprintf(format, args...)
	g.log.Warn(what)
	if err := g.store.AddIncident(ctx, what); err != nil {
		g.log.Warn("that could not be counted in the status", "cause", err)
	}
}

func (g *guard) recordAccepted(ctx context.Context, difference *MismatchError) {
	g.incident(ctx, "%s; --accept %s goes on all the same", difference.What, difference.Change)
}

// observe looks at the surroundings, and changes nothing.
func (g *guard) observe(ctx context.Context, identity *state.Identity) (*surroundings, error) {
	s := &surroundings{names: g.store.Layout.Topics, sinks: g.config.sinkNames(), settings: settingsOf(g.config)}
	var err error
	if s.topics, err = g.kafka.DescribeTopics(ctx); err != nil {
		return nil, fmt.Errorf("asking Kafka about the topics: %w", err)
	}
	if s.compacted, err = g.kafka.CompactedTopics(ctx); broker.IsUnauthorized(err) && !s.topics.Missing() {
		s.compacted, s.policyUnseen = s.names[:], true
	} else if err != nil {
		s.compacted = identity.Compacted
	}
	if g.config.Lake == "" {
		return s, nil
	}
	whole, err := storage.Abs(g.config.Lake)
	if err != nil {
		return nil, err
	}
	s.lakePath = storage.Printable(whole)
	if s.lake, err = lake.Identify(g.config.Lake, false); err != nil && identity.Lake != "" {
		s.lake, err = identity.Lake, nil // The lake's follower pauses and says why, and checks the id when it can.
	}
	return s, err
}

// admit lets a worker in if its surroundings are the pipeline's, or their changes are accepted.
// A pipeline with no identity yet takes them as they are.
func (g *guard) admit(ctx context.Context, groupOwner string, makeTopics func(context.Context) error) error {
	identity, err := g.store.Identity(ctx)
	if err != nil {
		return err
	}
	found, err := g.observe(ctx, &identity)
	if err != nil {
		return err
	}
	differences, err := g.differencesAtStart(ctx, found, &identity)
	if err != nil {
		return err
	}
	if groupOwner != "" && groupOwner != identity.Pipeline {
		differences = append(differences, foreignGroup(g.kafka.Name))
	}
	var refusals []error
	for _, difference := range differences {
		if !g.accepts(difference.Change) {
			refusals = append(refusals, difference)
		}
	}
	if len(refusals) > 0 {
		return errors.Join(refusals...)
	}

	if found.topics.Missing() {
		if err := makeTopics(ctx); err != nil {
			return err
		}
		if found, err = g.observe(ctx, &identity); err != nil {
			return err
		}
	}
	if err := checkPartitions(g.store.Layout, found.topics.Partitions); err != nil {
		return err
	}
	if err := g.adopt(ctx, found, identity); err != nil {
		return err
	}
	for _, difference := range differences {
		g.recordAccepted(ctx, difference)
	}
	g.partitions = found.topics.Partitions
	_, err = g.ensureOutput(ctx)
	return err
}

// differencesAtStart knows little of a pipeline with no identity: it is new, or of format 1.
func (g *guard) differencesAtStart(
	ctx context.Context, found *surroundings, identity *state.Identity,
) ([]*MismatchError, error) {
	if identity.Pipeline != "" {
		expected, err := g.withNewSinks(ctx, *identity, found.sinks)
		return found.differences(expected), err
	}
	assumed := state.Identity{}
	found.adopt(&assumed)
	assumed.Compacted = nil
	written, err := g.store.Sink(ctx, state.LakeSink, 0)
	if err != nil {
		return nil, err
	}
	if written.Rides > 0 && found.lakePath != "" && found.lake == "" {
		assumed.Lake, assumed.LakePath = "not known", written.Path
	} else if found.lake == "" {
		found = new(*found)
		found.lakePath = "" // It is made once the worker is let in.
	}
	return found.differences(&assumed), nil
}

// withNewSinks lets a pipeline gain sinks unasked while no worker runs it, since that loses nothing.
func (g *guard) withNewSinks(ctx context.Context, identity state.Identity, sinks []string) (*state.Identity, error) {
	for shard := range g.store.Layout.Shards {
		record, err := g.store.Shard(ctx, shard)
		if err != nil || workerOf(record) != "" {
			return &identity, err
		}
	}
	identity.Sinks = slices.Concat(identity.Sinks, sinks)
	return &identity, nil
}

// adopt stores the surroundings as the pipeline's, and forgets what belonged to the old ones.
func (g *guard) adopt(ctx context.Context, found *surroundings, before state.Identity) (err error) {
	if found.lakePath != "" && found.lake == "" {
		if found.lake, err = lake.Identify(g.config.Lake, true); err != nil {
			return err
		}
	}
	identity := before
	found.adopt(&identity)
	if reflect.DeepEqual(identity, before) {
		return nil
	}
	extent, err := g.outlog.Ensure(ctx)
	if err != nil {
		return err
	}
	dropped := max(extent.First, 1) - 1
	if before.Pipeline == "" {
		identity.Stream = extent.ID
		if len(identity.AllSinks()) > 0 { // They cannot be given what format 1 has dropped.
			identity.Intact = dropped
		}
		return g.store.SetIdentity(ctx, &identity)
	}
	if identity.Topics != before.Topics {
		if err := g.forgetReplayOffsets(ctx, func(*broker.Replay) bool { return true }); err != nil {
			return err
		}
	}
	for _, name := range addedSinks(&before, &identity) {
		end := state.StreamPlace{Stream: extent.ID, Sequence: extent.Last}
		if err := g.store.AddSink(ctx, name, dropped, end); err != nil {
			return err
		}
		if name != state.LakeSink && dropped > 0 { // A new lake has been accepted, which says so.
			g.incident(ctx, "%s starts after the stream's first %d messages, which have been dropped",
				sinkTitle(name), dropped)
		}
	}
	return g.store.SetIdentity(ctx, &identity)
}

// addedSinks names the sinks that a pipeline gains. Another lake counts as one.
func addedSinks(before, now *state.Identity) []string {
	return slices.DeleteFunc(slices.Clone(now.AllSinks()), func(name string) bool {
		if name == state.LakeSink {
			return now.Lake == before.Lake
		}
		return slices.Contains(before.Sinks, name)
	})
}

// watch returns when ctx ends, or with the first change that lasts.
func (g *guard) watch(ctx context.Context) error {
	var suspected *MismatchError
	for broker.Pause(ctx, guardEvery) == nil {
		difference, err := g.check(ctx)
		switch {
		case errors.Is(err, state.ErrNewer), isFatal(err):
			return fatalError{err}
		case err != nil: // The tasks report it if a broker is down.
		case difference != nil && suspected != nil && *difference == *suspected:
			return difference
		default: // One broker's view of a topic may lag for a moment.
			suspected = difference
		}
	}
	return nil
}

func (g *guard) check(ctx context.Context) (*MismatchError, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	identity, err := g.ensureOutput(ctx)
	if err != nil {
		return nil, err
	}
	found, err := g.observe(ctx, identity)
	if err != nil {
		return nil, err
	}
	if differences := found.differences(identity); len(differences) > 0 {
		return differences[0], nil
	}
	if found.topics.Partitions != g.partitions {
		g.partitions = found.topics.Partitions
		select {
		case g.repartitioned <- struct{}{}:
		default:
		}
	}
	return nil, nil
}
