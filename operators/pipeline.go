// Package operators holds the pipeline and its four operators: join, enrich,
// score and aggregate.
//
// Nothing here has a network, a disk or a clock. A caller feeds a [Pipeline]
// batches of records, tells it to advance, and publishes what it emits.
package operators

import (
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

// Config sets how long and how much a pipeline remembers.
type Config struct {
	// Window is how long a half waits for its partner.
	Window time.Duration
	// TipWait is how long a joined ride waits for its tip.
	TipWait time.Duration
	// Remember is how long a settled ride can be revised. After that only its id
	// is kept, and only if it came from a file.
	Remember time.Duration
	// Budget is how many changed rides gather in memory before they go to the store. It changes
	// no outcome. 0 means no limit.
	Budget int
	// MaxStateBytes caps [Remembered.Bytes], unless it is 0. At the cap the oldest settled rides are
	// forgotten. With none left, no new ride is read.
	MaxStateBytes int64
	// Shards is how many pipelines share the topics' partitions. 0 means 1.
	Shards int
	// OneTopic is set if both sides' lanes read one topic of whole rides.
	OneTopic bool
}

// Defaults returns the settings that suit a city's live traffic.
func Defaults() Config {
	return Config{
		Window: 24 * time.Hour, TipWait: 2 * time.Hour, Remember: 7 * 24 * time.Hour,
		Budget: 10_000, MaxStateBytes: 16 << 30,
	}
}

// Pipeline turns the records of one shard into predictions. It is not safe for
// concurrent use.
type Pipeline struct {
	// Model scores the rides that join from now on.
	Model *model.Model
	// Reports holds the shard's part of each report.
	Reports *report.Set

	join     *join
	atlas    *atlas.Atlas
	results  results
	changes  []report.Change
	accuracy Accuracies
	recent   recentErrors
	// reportParts counts the parts that the reports have in the last snapshot.
	reportParts int
}

// NewPipeline returns a pipeline that has read nothing and has no lanes. The store may be nil
// if there is no budget, and no snapshot is taken.
func NewPipeline(config Config, store Store, reference *atlas.Atlas, scorer *model.Model) *Pipeline {
	p := &Pipeline{Model: scorer, Reports: report.NewSet(), join: newJoin(config, store), atlas: reference}
	p.recent = newRecentErrors(config.Shards)
	p.join.noMedallion = func(vendor string) { p.Reports.AddMissingMedallions(vendor, 1) }
	return p
}

// Advance takes at most limit steps and returns how many it took. Fewer means that it needs
// more input, or has failed: see [Pipeline.Err]. An output is valid only during the call to emit.
//
// Outputs are emitted in batches, so later rides may have been scored by then. To change the
// model between any two rides, take one step at a time.
func (p *Pipeline) Advance(limit int, emit func(*Output)) (steps int) {
	for ; steps < limit; steps++ {
		result := p.results.next()
		out, ok := p.join.step(result)
		if !ok || p.Err() != nil {
			break
		}
		if out == nil {
			continue
		}
		result.news = true
		if out.Kind != event.Rejected {
			result.amends = out.Kind != event.Predicted
			Enrich(&out.Ride, p.atlas)
			result.news = p.join.published.admit(out)
			p.score(out)
			p.join.remember(&out.Ride)
		}
		if full := p.results.keep(); full {
			p.finish(emit)
		}
	}
	p.finish(emit)
	return steps
}

// finish aggregates and emits the results that have gathered.
func (p *Pipeline) finish(emit func(*Output)) {
	results := p.results.take()
	p.aggregate(results)
	for i := range results {
		if results[i].news {
			emit(results[i].out.asPublished())
		}
	}
}

// Err returns the failure of the store, after which the pipeline must be dropped. It wraps [ErrNewer]
// if the store holds what a later release wrote.
func (p *Pipeline) Err() error { return p.join.rides.err }

// score asks the model, unless the ride is to keep a score that has been published.
func (p *Pipeline) score(out *Output) {
	if out.score != "" {
		event.ScoreColumns.Unpack(out.score, &out.Ride)
	} else {
		p.Model.Score(&out.Ride)
	}
}

// Output is one message to publish.
type Output struct {
	event.Receipt
	// Replay is the replay that the output came from, if any.
	Replay event.ReplayID
	// Arrived is when the later half came, if Kind is Predicted.
	Arrived Millis
	// Ride is set unless Kind is Rejected.
	Ride event.Prediction
	// Reject is set if Kind is Rejected, all but the name of its topic.
	Reject event.Reject

	score      string // the packed [event.ScoreColumns] that the ride keeps, if any
	lastChance bool   // see finishRecovery
}

func (o *Output) asPublished() *Output {
	if o.Kind == event.Rejected {
		return o
	}
	asReadings(&o.Ride.Trip)
	o.Ride.Settled.Value = o.Outcome != event.TipAwaited
	return o
}

// Progress is what a pipeline has done so far.
type Progress struct {
	Ledger   Ledger           `json:"ledger"`
	Accuracy Accuracies       `json:"accuracy"`
	Recent   Accuracy         `json:"recent_accuracy"` // see [RecentRides]
	Offsets  []event.Position `json:"offsets"`         // the next offset to read in each lane
	Rejects  RecentRejects    `json:"recent_rejects"`

	Remembered Remembered `json:"remembered"`
	// StateFull is set while waiting halves and open rides alone fill the state.
	StateFull bool `json:"state_full,omitempty"`
	// Replaying counts the waiting halves of each replay that has any.
	Replaying map[event.ReplayID]int `json:"replaying,omitempty"`
	// Tallies are those of the latest replays.
	Tallies []Tally `json:"tallies,omitempty"`
}

// Progress returns a copy of the pipeline's counts and offsets.
func (p *Pipeline) Progress() Progress {
	j := p.join
	progress := Progress{
		Ledger: j.ledger, Accuracy: append(Accuracies{}, p.accuracy...), Recent: p.recent.sums,
		Rejects: j.rejects.summary(), Remembered: j.remembered(), StateFull: j.full(),
		Replaying: map[event.ReplayID]int{}, Tallies: slices.Clone(j.replays.tallies),
	}
	for _, waiting := range j.replays.waiting {
		for replay, halves := range waiting {
			progress.Replaying[replay] += halves
		}
	}
	for _, l := range j.lanes {
		progress.Offsets = append(progress.Offsets, event.Position{Lane: l.Lane, Offset: l.offset})
	}
	return progress
}
