package main

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/web"
)

type trainFlags struct {
	exampleFlags
	keepFlags
	options model.Options
	page    string
}

func (a *app) trainCommand() *cobra.Command {
	flags := trainFlags{options: model.DefaultOptions()}
	cmd := &cobra.Command{
		Use:   "train [FILE...]",
		Short: "Train a tip model, and evaluate it",
		Long: `Train a model on the card rides of some files, or of the lake. It is first fitted to
the earlier 60% by pickup time and tested on the rest, and then fitted to them all. The
evaluation is printed, and written as a page of HTML. The model goes to --out, or else
into the pipeline's registry.

` + filesHelp,
		Example: `  tipstream train yellow_tripdata_2025-01.parquet --promote
  tipstream train --since 2024 --cab-type green --out model.json
  tipstream train trip_*.csv --out tutorial.json --kind linear --all-payments --split random \
      --features trip_distance,passenger_count,payment_type,vendor_id`,
		RunE: func(cmd *cobra.Command, arguments []string) error { return a.train(cmd.Context(), flags, arguments) },
	}
	f, options := cmd.Flags(), &flags.options
	flags.exampleFlags.add(f)
	flags.keepFlags.add(f)
	f.StringVar(&flags.page, "html", "", "write the evaluation to `FILE` (default: the model's name or file, with .html)")
	choiceVar(f, &options.Kind, "kind", "a forest that gives the tip's distribution, boosted trees, or regressions",
		model.Counting, model.Trees, model.Linear)
	choiceVar(f, &options.Split, "split", "test on the last pickups, or on random ones", model.ByTime, model.AtRandom)
	f.StringSliceVar(&options.Features, "features", options.Features, "the `NAMES` that the model may use; \"tipstream model features\" lists them")
	f.BoolVar(&options.AllPayments, "all-payments", false, "also train on cash rides, whose tips are recorded as 0")
	f.Float64Var(&options.TestShare, "test-share", options.TestShare, "the `SHARE` of rides to test on")
	f.IntVar(&options.MostRides, "max-rides", options.MostRides, "of more than `N` rides, use a random sample")
	f.Float64Var(&options.Ridge, "regularisation", options.Ridge, "the `WEIGHT` of a linear model's squared coefficients")
	f.Uint64Var(&options.Seed, "seed", options.Seed, "one `SEED` gives one model")
	return cmd
}

func (a *app) train(ctx context.Context, flags trainFlags, arguments []string) error {
	flags.options.Name = flags.name
	trainer, err := model.NewTrainer(flags.options)
	if err != nil {
		return usageError{err}
	}
	source, err := a.openExamples(ctx, flags.exampleFlags, arguments, flags.out)
	if err != nil {
		return err
	}
	defer source.close()
	keeper, err := a.newKeeper(ctx, flags.keepFlags, source.paths)
	if err != nil {
		return err
	}
	defer keeper.discard()
	err = source.each(func(e *model.Example) error {
		trainer.Add(e)
		return nil
	})
	if err != nil {
		return err
	}
	if usable, kept := trainer.Rides(); kept < usable {
		a.notef("using a random %s of %s rides; --max-rides changes that", humanize.Comma(int64(kept)), humanize.Comma(int64(usable)))
	}
	training, err := trainer.Train(ctx)
	if err != nil {
		return err
	}
	if training.Evaluation == nil {
		err = keeper.keep(ctx, training.Model)
	} else {
		err = a.keepWithEvaluation(ctx, flags, keeper, training, source.paths)
	}
	if err != nil {
		return err
	}
	return keeper.promote(ctx, training.Model.Name, func(*broker.NATS) registry.Judge {
		return func(serving *model.Model) error { return training.CheckPromotion(ctx, serving) }
	})
}

func (a *app) keepWithEvaluation(
	ctx context.Context, flags trainFlags, k *keeper, t *model.Training, inputs []string,
) error {
	stem := cmp.Or(strings.TrimSuffix(flags.out, filepath.Ext(flags.out)), t.Model.Name)
	path := cmp.Or(flags.page, stem+".html")
	page, err := createOut(path, append(inputs, flags.out)...)
	if err != nil {
		return err
	}
	defer page.discard()
	if err := web.WriteEvaluation(page, t.Model, t.Evaluation); err != nil {
		return err
	}
	if err := k.keep(ctx, t.Model); err != nil {
		return err
	}
	if err := page.commit(); err != nil {
		return err
	}
	a.notef("its evaluation, with plots, is in %s", path)
	return a.printEvaluation(t.Model, t.Evaluation)
}
