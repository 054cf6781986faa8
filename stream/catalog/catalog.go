// Package catalog finds the pipelines on a NATS, gives each its default lake, and deletes them.
package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
)

// Phase is where a pipeline is in its life.
type Phase string

// The phases of a pipeline.
const (
	NeverRun Phase = "never run" // though it may have models or replays
	Running  Phase = "running"
	Stopped  Phase = "stopped"
	Deleting Phase = "partly deleted"
)

// Pipeline is what NATS knows of a pipeline.
type Pipeline struct {
	Name    string   `json:"name"`
	Phase   Phase    `json:"state"`
	Topics  []string `json:"topics"`
	Shards  int      `json:"shards"`
	Workers []string `json:"workers"`
	// Rides counts the predictions.
	Rides int64 `json:"rides"`
	// Lake is where the lake last was, or empty if there is none.
	Lake  string   `json:"lake"`
	Sinks []string `json:"sinks"`

	identity state.Identity
	renewed  time.Time    // when any worker last said that it runs
	store    *state.Store // nil unless it has run
	streams  []stream     // set only by List
}

// hasRun reports whether a worker has made the pipeline.
func (p *Pipeline) hasRun() bool { return p.store != nil }

// List returns the pipelines on a NATS, by name.
func List(ctx context.Context, js jetstream.JetStream) ([]Pipeline, error) {
	families, err := listFamilies(ctx, js)
	if err != nil {
		return nil, err
	}
	var pipelines []Pipeline
	for _, family := range families {
		p, found, err := family.pipeline(ctx, js)
		if err != nil {
			return nil, err
		}
		if found {
			pipelines = append(pipelines, p)
		}
	}
	slices.SortFunc(pipelines, func(a, b Pipeline) int { return strings.Compare(a.Name, b.Name) })
	return pipelines, nil
}

// Describe reads the state of one pipeline, which need not have run.
func Describe(ctx context.Context, js jetstream.JetStream, name string) (Pipeline, error) {
	p := neverRun(name)
	store, err := state.Inspect(ctx, js, name)
	if errors.Is(err, state.ErrNoPipeline) {
		return p, nil
	}
	if err == nil && !spelledOtherwise(ctx, js, name) {
		err = p.read(ctx, store)
	}
	if err != nil {
		return p, fmt.Errorf("the pipeline %q: %w", name, err)
	}
	return p, nil
}

func neverRun(name string) Pipeline {
	return Pipeline{Name: name, Phase: NeverRun, Topics: []string{}, Workers: []string{}, Sinks: []string{}}
}

// silence is how long after its last heartbeat a worker counts as gone.
const silence = 6 * state.Heartbeat

func (p *Pipeline) read(ctx context.Context, store *state.Store) (err error) {
	p.store = store
	layout := store.Layout
	p.Phase, p.Topics, p.Shards = Stopped, slices.Compact(layout.Topics[:]), layout.Shards
	if p.identity, err = store.Identity(ctx); err != nil {
		return err
	}
	p.Lake, p.Sinks = p.identity.LakePath, append(p.Sinks, p.identity.Sinks...)
	if p.identity.Pipeline == "" { // Format 1 has no identity.
		written, err := store.Sink(ctx, state.LakeSink, 0)
		if err != nil {
			return err
		}
		p.Lake = cmp.Or(p.Lake, written.Path)
	}
	for shard := range p.Shards {
		record, err := store.Shard(ctx, shard)
		if err == nil {
			err = p.addShard(record)
		}
		if err != nil {
			return fmt.Errorf("reading the status of shard %d: %w", shard, err)
		}
	}
	return nil
}

func (p *Pipeline) addShard(record state.Shard) error {
	if record.Owner != "" && time.Since(record.Renewed) < silence {
		p.Phase = Running
		if !slices.Contains(p.Workers, record.Owner) {
			p.Workers = append(p.Workers, record.Owner)
		}
		if record.Renewed.After(p.renewed) {
			p.renewed = record.Renewed
		}
	}
	if record.Status == nil {
		return nil
	}
	var progress operators.Progress
	err := json.Unmarshal(record.Status, &progress)
	p.Rides += progress.Ledger.Predictions
	return err
}
