// Package operators holds the pipeline and its four operators: join, enrich,
// score and aggregate.
//
// Nothing here has a network, a disk or a clock. A caller feeds a [Pipeline]
// batches of records, tells it to advance, and publishes what it emits.
package operators

import (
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
	// Budget bounds each of the join's four tables: waiting trips, waiting
	// fares, rides that await a tip, and settled rides.
	Budget int
	// Shards is how many pipelines share the topics' partitions. 0 means 1.
	Shards int
}

// Defaults returns the settings that suit a city's live traffic.
func Defaults() Config {
	return Config{Window: 24 * time.Hour, TipWait: 2 * time.Hour, Budget: 500_000}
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
	accuracy Accuracies
	recent   recentErrors
}

// NewPipeline returns a pipeline that has read nothing and has no lanes.
func NewPipeline(config Config, reference *atlas.Atlas, scorer *model.Model) *Pipeline {
	p := &Pipeline{Model: scorer, Reports: report.NewSet(), join: newJoin(config), atlas: reference}
	p.recent = newRecentErrors(config.Shards)
	p.join.noMedallion = func(vendor string) { p.Reports.AddMissingMedallions(vendor, 1) }
	return p
}

// Advance takes at most limit steps and returns how many it took. Fewer means
// that it needs more input. An output is valid only during the call to emit.
func (p *Pipeline) Advance(limit int, emit func(*Output)) int {
	for steps := range limit {
		out, ok := p.join.step()
		if !ok {
			return steps
		}
		if out == nil {
			continue
		}
		switch ride := &out.Ride; out.Kind {
		case event.Predicted:
			Enrich(ride, p.atlas)
			p.score(ride)
			p.aggregate(ride)
			p.join.remember(ride)
		case event.Settled:
			p.amend(ride)
		}
		if p.join.published.admit(out) {
			asReadings(&out.Ride.Trip)
			emit(out)
		}
	}
	return limit
}

// score asks the model, unless the ride's prediction is in the stream already.
func (p *Pipeline) score(ride *event.Prediction) {
	if published := p.join.published.rides[ride.ID].score; published != "" {
		event.ScoreColumns.Unpack(published, ride)
	} else {
		p.Model.Score(ride)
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
}

// Progress is what a pipeline has done so far.
type Progress struct {
	Ledger   Ledger           `json:"ledger"`
	Accuracy Accuracies       `json:"accuracy"`
	Recent   Accuracy         `json:"recent_accuracy"` // see [RecentRides]
	Offsets  []event.Position `json:"offsets"`         // the next offset to read in each lane
	Rejects  RecentRejects    `json:"recent_rejects"`
	// Full lists the sides whose waiting halves have filled the budget.
	Full []event.Side `json:"full,omitempty"`
	// Replaying counts the waiting halves of each replay that has any.
	Replaying map[event.ReplayID]int `json:"replaying,omitempty"`
}

// Progress returns a copy of the pipeline's counts and offsets.
func (p *Pipeline) Progress() Progress {
	progress := Progress{
		Ledger: p.join.ledger, Accuracy: append(Accuracies{}, p.accuracy...), Recent: p.recent.sums,
		Rejects: p.join.rejects.summary(), Replaying: map[event.ReplayID]int{},
	}
	for _, side := range event.Sides {
		progress.Ledger.Side(side).Waiting = int64(p.join.waiting[side].len())
		if p.join.full(side) {
			progress.Full = append(progress.Full, side)
		}
		for replay, halves := range p.join.replaying[side] {
			progress.Replaying[replay] += halves
		}
	}
	for _, l := range p.join.lanes {
		progress.Offsets = append(progress.Offsets, event.Position{Lane: l.Lane, Offset: l.offset})
	}
	return progress
}
