package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/lake"
)

type scoreFlags struct {
	fileFlags
	out, model string
	replace    bool
	force      bool
	teaching   model.Teaching
}

func (a *app) scoreCommand() *cobra.Command {
	flags := scoreFlags{teaching: model.TeachLive}
	cmd := &cobra.Command{
		Use:   "score FILE... [--out FILE] [--lake [DIR] [--replace]]",
		Short: "Predict the tips of files, with no brokers",
		Long: `Run the pipeline over files with no brokers. The predictions are those that the
stream would give, in order of pickup. They go to --out, to the lake if --lake is
given, or else to standard output. A ride enters a lake only once.

With --replace, the files take the place of their earlier versions in the lake, in
one commit. That is for a corrected month, a new model or new reference data. Live
rides, and those of other files, stay. If a day would lose most of its rides, nothing
is replaced without --force.

With --learn all, the model learns each tip once its ride has been dropped off.

` + filesHelp,
		Example: `  tipstream score trip_data_1.csv trip_fare_1.csv --out predictions.parquet
  tipstream score downloads --reference reference --lake
  tipstream score corrected.parquet --reference reference --lake --replace`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.score(cmd.Context(), flags, arguments)
		},
	}
	flags.add(cmd.Flags())
	flags.addSince(cmd.Flags())
	cmd.Flags().StringVar(&flags.out, "out", "", "write to `FILE`: .jsonl, .csv or .parquet")
	cmd.Flags().StringVar(&flags.model, "model", "",
		"use the model in `FILE`, or start learning from it (default: the built-in one)")
	cmd.Flags().BoolVar(&flags.replace, "replace", false, "put the rides in place of their earlier rows in the lake")
	cmd.Flags().BoolVar(&flags.force, "force", false, "with --replace, go on although a day loses most of its rides")
	learnFlag(cmd.Flags(), &flags.teaching)
	return cmd
}

func (a *app) score(ctx context.Context, flags scoreFlags, arguments []string) error {
	toLake := a.flags.Changed("lake") && a.lake != off
	if flags.replace && !toLake {
		return usagef("--replace changes the lake: add --lake")
	}
	if flags.replace && flags.since != "" {
		return usagef("--replace cannot go with --since, which takes only the rows that are new")
	}
	chosen, err := readModel(ctx, flags.model)
	if err != nil {
		return err
	}
	inputs, err := a.openFiles(ctx, flags.fileFlags, arguments, flags.out)
	if err != nil {
		return err
	}
	defer inputs.Close()
	if a.flags.Changed("learn") && flags.teaching == model.TeachLive {
		a.notef("files are not live rides, so nothing is learned: use --learn all")
	}
	var address string
	if toLake {
		if address, err = a.claimLake(ctx); err != nil {
			return err
		}
		if _, err := lake.Identify(address, false); err != nil { // before the work, and not at its commit
			return err
		}
	}
	var out *outTable[event.Prediction]
	if flags.out != "" || !toLake {
		if out, err = createTable(a, flags.out, a.predictionColumns(), inputs.Paths); err != nil {
			return err
		}
		defer out.discard()
	}
	reference, err := a.readAtlas(ctx)
	if err != nil {
		return err
	}
	if err := inputs.takeNewForScore(ctx, address); err != nil {
		return err
	}
	var few sample
	sampled := false
	scorer := batch.Scorer{
		Inputs:      inputs.Inputs,
		Atlas:       reference,
		Model:       chosen,
		Policy:      model.Policy{Teaching: flags.teaching},
		Force:       flags.force,
		Scored:      func(ride *event.Prediction) { sampled = sampled || few.offer(ride) },
		KeepBadRows: inputs.keepRejects,
		Notef:       a.notef,
	}

	var written *batch.Result
	if out != nil {
		if written, err = scorer.Score(ctx, out.Write); err != nil {
			return err
		}
		sampled = true // The sample has had them.
	}
	var load batch.Load
	if toLake {
		land := scorer.Load
		if flags.replace {
			land = scorer.Reload
		}
		if load, err = land(ctx, address); err != nil {
			return err
		}
	}
	if out != nil {
		if err := out.commit(); err != nil {
			return err
		}
	}
	if err := inputs.StoreMarks(); err != nil {
		return err
	}
	if flags.out == "" && !toLake {
		return nil // The predictions are on standard output.
	}
	return a.printScored(written, load, summary{BadRows: inputs.unread, Sample: few, UnusedColumns: inputs.Unused()})
}

// printScored completes and prints the summary of what went to --out or, without that, to the lake.
func (a *app) printScored(written *batch.Result, load batch.Load, s summary) error {
	result := cmp.Or(written, load.Result)
	s.Ledger, s.Accuracy, s.Model = result.Ledger, result.Accuracy, result.Model
	s.setRate(result.Ledger.Predictions, result.Elapsed)
	if s.Lake = load.Landed; written == nil {
		s.Rides = load.Landed.Added
		s.noAccuracy = load.Landed.Added+load.Landed.Replaced == 0 && len(result.Accuracy) == 0
	}

	const kept = "the lake keeps its predictions of the rides that it had, which the learner may have made differently"
	if load.OtherVersions && written != nil {
		a.notef("%s: the accuracy is that of --out", kept)
	} else if load.OtherVersions {
		a.notef(`%s, so no accuracy is shown: "tipstream query" reads what it has`, kept)
		s.Accuracy, s.noAccuracy = operators.Accuracies{}, true
	}
	return a.printSummary(s)
}
