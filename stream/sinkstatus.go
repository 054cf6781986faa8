package stream

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/state"
)

// Sink says how one of a pipeline's sinks is doing.
type Sink struct {
	// Name is "lake", or the sink's address without its secrets.
	Name string `json:"name"`
	// Lag is the number of the output stream's messages from the sink's place to the newest
	// output, for the shard where that is most. It is 0 once the sink has everything.
	Lag uint64 `json:"lag"`
	// Paused is why it cannot be written, if it cannot.
	Paused string `json:"paused,omitempty"`
}

// Lake is the state of a pipeline's lake.
type Lake struct {
	Format int `json:"format"`
	state.Table
	// Sequence is the last of the output stream that it has passed for every shard, and Stream that stream's id.
	Sequence uint64 `json:"sequence"`
	Stream   string `json:"stream,omitempty"`
	// Gap is set if messages have gone from the stream before the lake had them.
	Gap    bool   `json:"gap,omitempty"`
	Paused string `json:"paused,omitempty"`
}

// addSinks completes a status that has its shards.
func (p *Pipeline) addSinks(ctx context.Context, status *Status) error {
	identity, err := p.store.Identity(ctx)
	if err != nil {
		return err
	}
	if identity.Pipeline == "" { // Format 1 had no identity, so only its record tells of a lake.
		if whole, err := p.store.Sink(ctx, state.LakeSink, 0); err != nil {
			return err
		} else if whole.Path != "" {
			identity.Lake = "not known"
		}
	}
	places, err := sinkPlaces(ctx, p.store, &identity, identity.Stream)
	if err != nil {
		return err
	}
	status.Sinks = []Sink{}
	for _, place := range places {
		s := Sink{Name: place.name, Paused: place.paused}
		for shard, record := range place.records {
			record.MoveTo(identity.Stream)
			newest := record.Added // The shard may have had no output since, but the sink lacks what came before.
			if last := status.Shards[shard].lastOutput; last.Stream == identity.Stream {
				newest = max(newest, last.Sequence)
			}
			if passed := p.store.Passed(record, identity.Stream); newest > passed {
				s.Lag = max(s.Lag, newest-passed)
			}
		}
		status.Sinks = append(status.Sinks, s)
		if place.name == state.LakeSink {
			status.Lake = lakeStatus(place, &identity)
		}
	}
	return nil
}

// lakeStatus takes the table from the writer that has seen its newest version.
func lakeStatus(place sinkPlace, identity *state.Identity) *Lake {
	newest := slices.MaxFunc(place.records, func(a, b state.Sink) int { return cmp.Compare(a.Version, b.Version) })
	newest.Path = cmp.Or(newest.Path, identity.LakePath)
	return &Lake{
		Format: newest.Format, Table: newest.Table,
		Sequence: place.passed, Stream: identity.Stream, Gap: place.gap, Paused: place.paused,
	}
}

// SinksBehind names the sinks that lack some of the pipeline's output, each within a sentence.
func (p *Pipeline) SinksBehind(ctx context.Context) (behind []string, err error) {
	status, _, err := p.shards(ctx)
	if err != nil {
		return nil, err
	}
	if err := p.addSinks(ctx, status); err != nil {
		return nil, fmt.Errorf("reading the sinks' status: %w", err)
	}
	for _, s := range status.Sinks {
		if s.Lag > 0 {
			behind = append(behind, sinkTitle(s.Name))
		}
	}
	return behind, nil
}
