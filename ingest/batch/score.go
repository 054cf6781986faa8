package batch

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
)

// Scorer gives files the predictions that the stream would, in order of pickup.
type Scorer struct {
	Inputs *ingest.Inputs
	Atlas  *atlas.Atlas
	// Model scores the rides, or is where learning starts. Nil means the built-in one.
	Model *model.Model
	// Policy says whether the rides teach the model.
	Policy model.Policy
	// Force lets [Scorer.Reload] remove most of a day's rides.
	Force bool

	// Scored is shown each prediction.
	Scored func(*event.Prediction)
	// KeepBadRows is called once every bad row has been reported.
	KeepBadRows func() error
	// Notef tells the user something that is not a result.
	Notef func(format string, args ...any)
}

// Result is what came of scoring.
type Result struct {
	Ledger   operators.Ledger
	Accuracy operators.Accuracies
	Model    string // the last that served
	Elapsed  time.Duration
}

// Score passes each prediction to write.
func (s *Scorer) Score(ctx context.Context, write func(*event.Prediction) error) (*Result, error) {
	started := time.Now()
	sorted, err := s.sort(ctx)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	plan, err := s.plan(sorted, nil)
	if err != nil {
		return nil, err
	}
	result, err := s.run(ctx, sorted, plan, func(*ingest.Row) error { return nil }, write)
	if err != nil {
		return nil, err
	}
	result.Elapsed = time.Since(started)
	return result, nil
}

func (s *Scorer) firstModel() *model.Model {
	if s.Model == nil {
		return model.Builtin()
	}
	return s.Model
}

func (s *Scorer) learns() bool { return s.Policy.Takes(true) }

func (s *Scorer) sort(ctx context.Context) (*ingest.Sorted, error) {
	sorted, err := s.Inputs.Sort(ctx)
	if err != nil {
		return nil, err
	}
	if err := sorted.CheckPairs(); err != nil {
		sorted.Close()
		return nil, err
	}
	return sorted, nil
}

// plan leaves out the files that repeat another, or that were loaded earlier.
func (s *Scorer) plan(sorted *ingest.Sorted, loaded []broker.Replay) (*ingest.Plan, error) {
	plan, err := sorted.Plan(loaded, nil)
	if err != nil {
		return nil, err
	}
	sorted.NoteSkipped(plan, s.Notef)
	return plan, nil
}

// run shows every row to see, and scores those of the files that the plan does not skip.
func (s *Scorer) run(
	ctx context.Context, sorted *ingest.Sorted, plan *ingest.Plan,
	see func(*ingest.Row) error, write func(*event.Prediction) error,
) (*Result, error) {
	scoring := newPipeline(s.Inputs, s.Atlas, s.firstModel(), func(ride *event.Prediction) error {
		s.Scored(ride)
		return write(ride)
	})
	if s.learns() {
		scoring.tutor = &operators.Tutor{Learner: model.NewLearner(s.firstModel()), Policy: s.Policy}
		scoring.tutor.Learner.Rest = ctx.Err
	}
	if err := s.feed(scoring, sorted, plan, see); err != nil {
		return nil, err
	}
	if err := s.KeepBadRows(); err != nil {
		return nil, err
	}

	result := scoring.result()
	if plan.Replay != nil && result.Ledger.Predictions == 0 {
		return nil, ErrNoRides
	}
	if plan.Replay != nil && s.learns() && scoring.tutor.Learner.Rides() == 0 {
		s.Notef("nothing was learned: only card rides with a tip teach, and synthetic ones do not")
	}
	return result, nil
}

func (s *Scorer) feed(scoring *pipeline, sorted *ingest.Sorted, plan *ingest.Plan, see func(*ingest.Row) error) error {
	progress := ingest.Progress{Stage: "scoring"}
	for _, file := range sorted.Files {
		progress.Total += file.Rows
	}
	for row, err := range sorted.Rows() {
		if err == nil {
			err = see(row)
		}
		if err == nil && plan.Skipped[row.Source] == "" {
			err = scoring.add(row)
		}
		if err != nil {
			return err
		}
		progress.Done++
		if progress.Done%8192 == 0 {
			s.Inputs.Report(progress)
		}
	}
	return scoring.flush()
}
