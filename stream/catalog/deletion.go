package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/local"
	"github.com/tipstream/tipstream/stream/broker"
)

// ErrRunning means that a pipeline cannot be deleted, because a worker runs it.
var ErrRunning = errors.New("it is running: stop its workers first")

// DeleteOptions say where a pipeline is, and how much of it is to go.
type DeleteOptions struct {
	Brokers broker.Config
	// StateDir is the folder in which this machine's workers keep their rides.
	StateDir string
	// Lakes has its default lake, under the address NATS.
	Lakes Lakes
	NATS  string
	// WithLake deletes the default lake too.
	WithLake bool
	// KeepTopics keeps even the topics that it made, and WithoutKafka leaves Kafka alone.
	KeepTopics, WithoutKafka bool
}

// Action is what a deletion does with a part.
type Action string

// The actions of a deletion.
const (
	Delete Action = "delete"
	Keep   Action = "keep"
)

// Part is something that a pipeline has or uses.
type Part struct {
	Action Action
	Kind   string
	Name   string
	// Note says what it holds, or why it stays.
	Note string

	// apply, if it is set, does nothing when it is repeated.
	apply func(context.Context) error
}

// Deletion is the plan to delete a pipeline.
//
// It first marks the pipeline's state, so that no worker starts on what is left, and removes that
// state last. So wherever it stops, a new plan finds all the rest.
type Deletion struct {
	// Parts are in the order in which they go.
	Parts []Part

	options  DeleteOptions
	nats     *broker.NATS
	kafka    *broker.Kafka // nil without Kafka
	pipeline Pipeline
	others   []Pipeline
	ownGroup bool
}

// PlanDeletion changes nothing. It fails with [ErrRunning], or with [state.ErrNoPipeline] if nothing would go.
func PlanDeletion(ctx context.Context, options DeleteOptions) (*Deletion, error) {
	nats, err := broker.DialNATS(ctx, options.Brokers)
	if err != nil {
		return nil, err
	}
	d := &Deletion{options: options, nats: nats}
	if err := d.plan(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close releases the connections.
func (d *Deletion) Close() {
	if d.kafka != nil {
		d.kafka.Close()
	}
	d.nats.Close()
}

func (d *Deletion) plan(ctx context.Context) (err error) {
	if d.others, err = List(ctx, d.nats.JetStream); err != nil {
		return err
	}
	d.pipeline = neverRun(d.nats.Name)
	if i := slices.IndexFunc(d.others, func(p Pipeline) bool { return p.Name == d.nats.Name }); i >= 0 {
		d.pipeline = d.others[i]
		d.others = slices.Delete(d.others, i, i+1)
	}
	if !d.options.WithoutKafka {
		if err := d.planKafka(ctx); err != nil {
			return err
		}
	}
	if len(d.pipeline.streams) == 0 && !d.ownGroup {
		return d.noSuchPipeline()
	}
	if err := d.checkStopped(ctx); err != nil {
		return err
	}
	if err := d.planLake(ctx); err != nil {
		return err
	}
	d.planSinks()
	d.planStateDir()
	d.planStreams()
	return nil
}

func (d *Deletion) noSuchPipeline() error {
	remedy := `"tipstream pipeline list" shows those that are`
	for _, other := range d.others {
		if strings.EqualFold(other.Name, d.nats.Name) {
			remedy = fmt.Sprintf("did you mean %q?", other.Name)
		}
	}
	return fmt.Errorf("%w: nothing named %q is on the NATS at %s; %s",
		state.ErrNoPipeline, d.nats.Name, d.nats.Address(), remedy)
}

// checkStopped waits for the signs of a killed worker to fade, and fails as soon as one proves alive.
func (d *Deletion) checkStopped(ctx context.Context) error {
	if !d.pipeline.hasRun() && !d.ownGroup {
		return nil
	}
	if d.pipeline.hasRun() {
		if err := d.pipeline.store.CheckNoCommand(ctx); err != nil {
			return err
		}
	}
	patience := silence
	if d.ownGroup {
		patience = d.kafka.Session()
	}
	deadline := time.Now().Add(patience + 2*state.Heartbeat)
	for {
		now, members, err := d.signsOfLife(ctx)
		switch {
		case err != nil:
			return err
		case now.Phase != Running && members == 0:
			return nil
		case now.renewed.After(d.pipeline.renewed), time.Now().After(deadline):
			return fmt.Errorf("the pipeline %q cannot be deleted: %w%s", d.nats.Name, ErrRunning, whoRuns(now))
		}
		if err := broker.Pause(ctx, state.Heartbeat/4); err != nil {
			return err
		}
	}
}

func (d *Deletion) signsOfLife(ctx context.Context) (now Pipeline, members int, err error) {
	if d.pipeline.hasRun() {
		now, err = Describe(ctx, d.nats.JetStream, d.nats.Name)
	}
	if err == nil && d.ownGroup {
		members, err = d.kafka.GroupMembers(ctx)
	}
	return now, members, err
}

func whoRuns(p Pipeline) string {
	if len(p.Workers) == 0 {
		return " (its consumer group has members)"
	}
	return " (" + strings.Join(p.Workers, ", ") + ")"
}

func (d *Deletion) keep(kind, name, why string) {
	d.Parts = append(d.Parts, Part{Action: Keep, Kind: kind, Name: name, Note: why})
}

func (d *Deletion) planStateDir() {
	dir := filepath.Join(d.options.StateDir, d.nats.Name)
	if _, err := os.Stat(dir); err != nil {
		return
	}
	remove := func(context.Context) error { return local.RemoveStores(dir) }
	d.Parts = append(d.Parts, Part{Delete, "folder", dir, "this machine's copy of the checkpoints", remove})
}

func (d *Deletion) planStreams() {
	for _, s := range d.pipeline.streams {
		note := fmt.Sprintf("%s (%s)", s.role.holds, humanize.IBytes(s.bytes))
		d.Parts = append(d.Parts, Part{Delete, "stream", s.name, note, func(ctx context.Context) error {
			if err := d.nats.JetStream.DeleteStream(ctx, s.name); !errors.Is(err, jetstream.ErrStreamNotFound) {
				return err
			}
			return nil
		}})
	}
}

// Apply deletes the pipeline.
func (d *Deletion) Apply(ctx context.Context) error {
	if hasRole(d.pipeline.streams, stateRole) {
		if err := state.MarkDeleting(ctx, d.nats.JetStream, d.nats.Name); err != nil {
			return fmt.Errorf("marking the pipeline for deletion: %w", err)
		}
	}
	if err := d.checkStopped(ctx); err != nil { // A worker may have started since the plan.
		return err
	}
	for _, part := range d.Parts {
		if part.apply == nil {
			continue
		}
		if err := part.apply(ctx); err != nil {
			return fmt.Errorf("the pipeline is only partly deleted, and the same command goes on from there: the %s %s: %w",
				part.Kind, part.Name, err)
		}
	}
	return nil
}
