package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

type scoreFlags struct {
	fileFlags
	out, model string
	teaching   model.Teaching
}

func (a *app) scoreCommand() *cobra.Command {
	flags := scoreFlags{teaching: model.TeachLive}
	cmd := &cobra.Command{
		Use:   "score FILE... [--out FILE] [--lake [DIR]]",
		Short: "Predict the tips of files, with no brokers",
		Long: `Run the pipeline over files with no brokers. The predictions are those that the
stream would give, in order of pickup. They go to --out, to the lake if --lake is
given, or else to standard output. A ride enters a lake only once.

With --learn all, the model learns each tip once its ride has been dropped off.

` + filesHelp,
		Example: `  tipstream score trip_data_1.csv trip_fare_1.csv --out predictions.parquet
  tipstream score downloads --reference reference --lake`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.score(cmd.Context(), flags, arguments)
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().StringVar(&flags.out, "out", "", "write to `FILE`: .jsonl, .csv or .parquet")
	cmd.Flags().StringVar(&flags.model, "model", "",
		"use the model in `FILE`, or start learning from it (default: the built-in one)")
	learnFlag(cmd.Flags(), &flags.teaching)
	return cmd
}

func (a *app) score(ctx context.Context, flags scoreFlags, arguments []string) error {
	path := flags.out
	chosen, err := loadModel(flags.model)
	if err != nil {
		return err
	}
	inputs, err := a.openFiles(ctx, flags.fileFlags, arguments, path)
	if err != nil {
		return err
	}
	defer inputs.Close()
	job := scoring{app: a, inputs: inputs, model: cmp.Or(chosen, model.Builtin())}
	job.policy.Teaching = flags.teaching
	if a.flags.Changed("learn") && flags.teaching == model.TeachLive {
		a.notef("files are not live rides, so nothing is learned: use --learn all")
	}
	toLake := a.flags.Changed("lake") && a.lakePath() != ""
	var out *outTable[event.Prediction]
	if path != "" || !toLake {
		if out, err = createTable(a, path, event.PredictionColumns, inputs.Paths); err != nil {
			return err
		}
		defer out.discard()
	}
	if job.atlas, err = a.loadAtlas(); err != nil {
		return err
	}

	var result *summary
	if out != nil {
		if result, _, err = job.run(ctx, nil, out.Write); err == nil {
			err = out.commit()
		}
	}
	if err == nil && toLake {
		var loaded *summary
		loaded, err = job.load(ctx)
		result = cmp.Or(result, loaded)
	}
	if err != nil || result == nil || path == "" && !toLake {
		return err
	}
	return a.printSummary(*result)
}

// scoring is files to be scored.
type scoring struct {
	*app
	inputs *files
	atlas  *atlas.Atlas
	model  *model.Model
	policy model.Policy
}

// load puts the files that the lake lacks into it, in one commit.
func (s *scoring) load(ctx context.Context) (*summary, error) {
	table, err := lake.Open(s.lakePath(), lake.Latest)
	if err != nil {
		return nil, err
	}
	batch := table.Begin("")
	defer batch.Abort()
	result, digests, err := s.run(ctx, table, batch.Add)
	if err != nil || result == nil {
		return nil, err
	}
	if err := batch.CommitFiles(digests); errors.Is(err, lake.ErrConflict) {
		return nil, fmt.Errorf("%w to add some of these rides: run this again for the rest", err)
	} else if err != nil {
		return nil, err
	}
	if batch.Repeats > 0 {
		s.notef("%s of these rides were already in the lake", humanize.Comma(batch.Repeats))
	}
	s.notef("the lake %s is at version %d", s.lakePath(), table.Version)
	return result, table.Maintain()
}

// run scores the files, except those that a table has. It returns the digests of
// the others, and no summary if there are none.
func (s *scoring) run(ctx context.Context, table *lake.Table, write func(*event.Prediction) error) (*summary, []uint64, error) {
	started := time.Now()
	sorted, err := s.inputs.Sort(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer sorted.Close()
	if err := sorted.CheckPairs(); err != nil {
		return nil, nil, err
	}
	var earlier []broker.Replay
	for _, file := range sorted.Files {
		for _, digest := range file.Digests() {
			if table == nil {
				break
			}
			if when, loaded := table.Loaded(digest); loaded {
				earlier = append(earlier, broker.Replay{Files: []broker.ReplayFile{{Digests: []uint64{digest}}}, Trips: 1, Fares: 1, Finished: when})
			}
		}
	}
	plan, err := sorted.Plan(earlier, nil)
	if err != nil {
		return nil, nil, err
	}
	if s.noteSkipped(sorted, plan); plan.Replay == nil {
		return nil, nil, nil
	}

	result := &summary{Model: s.model.Name, BadRows: s.inputs.bad}
	local := stream.NewLocal(s.atlas, s.model, func(o *operators.Output) error {
		if o.Kind == event.Rejected {
			r := &o.Reject
			return s.inputs.reject(&ingest.BadRow{File: r.Topic, Line: int(r.Offset), Cause: string(r.Reason) + ": " + r.Detail, Text: r.Record})
		}
		result.Sample.offer(&o.Ride)
		return write(&o.Ride)
	})
	if s.policy.Takes(true) {
		local.Tutor = &operators.Tutor{Learner: model.NewLearner(s.model), Policy: s.policy}
		local.Tutor.Learner.Rest = ctx.Err
	}
	if err := s.feed(local, sorted, plan); err != nil {
		return nil, nil, err
	}
	if err := s.inputs.keepRejects(); err != nil {
		return nil, nil, err
	}
	progress := local.Progress()
	if progress.Ledger.Predictions == 0 {
		return nil, nil, errNoRides
	}
	result.Ledger, result.Accuracy = progress.Ledger, progress.Accuracy
	if local.Tutor != nil {
		result.Model = local.Tutor.Learner.Model().Name
		if local.Tutor.Learner.Rides() == 0 {
			s.notef("nothing was learned: only card rides with a tip teach, and synthetic ones do not")
		}
	}
	result.setRate(result.Predictions, time.Since(started))
	var digests []uint64
	for _, file := range plan.Replay.Files {
		digests = append(digests, file.Digests...)
	}
	return result, digests, nil
}

// feed passes the planned rows through a pipeline.
func (s *scoring) feed(local *stream.Local, sorted *ingest.Sorted, plan *ingest.Plan) error {
	progress := ingest.Progress{Stage: "scoring", Total: plan.Replay.Trips + plan.Replay.Fares}
	for half, err := range sorted.Halves(plan) {
		if err != nil {
			return err
		}
		if err := local.Add(half.Side, &half.Ride, sorted.Files[half.Source].Name, half.Line); err != nil {
			return err
		}
		if progress.Done++; progress.Done%8192 == 0 {
			s.progress.show(progress)
		}
	}
	return local.Flush()
}
