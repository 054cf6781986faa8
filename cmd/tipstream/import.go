package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/learner"
)

func (a *app) importCommand() *cobra.Command {
	var flags keepFlags
	var importer model.Importer
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Add LightGBM's text models, or a file of ours, to the registry",
		Long: `Make one model of up to three of LightGBM's: a binary one for whether there is a tip, a
regression for its amount, and a multiclass one for its class. The built-in model stands
in for either of the first two. Train them on what "tipstream model features" writes.
--promote judges the model on the latest rides of the pipeline's stream.`,
		Example: `  tipstream model import tipped.txt rate.txt --promote
  tipstream model import model.json`,
		Args: cobra.RangeArgs(1, 3),
		RunE: func(cmd *cobra.Command, paths []string) error {
			m, err := a.importModel(cmd.Context(), &importer, paths, flags.name)
			if err != nil {
				return err
			}
			keeper, err := a.newKeeper(cmd.Context(), flags, paths)
			if err != nil {
				return err
			}
			defer keeper.discard()
			if err := keeper.keep(cmd.Context(), m); err != nil {
				return err
			}
			if err := a.showModel(m); err != nil {
				return err
			}
			return keeper.promote(cmd.Context(), m.Name, func(nats *broker.NATS) registry.Judge {
				return registry.JudgeOnRides(m, learner.RecentRides(cmd.Context(), nats), func() {
					a.notef("the stream has too few card rides to compare %s with the serving model", m.Name)
				})
			})
		},
	}
	flags.add(cmd.Flags())
	choiceVar(cmd.Flags(), &importer.Unit, "predicts",
		"what the regression was trained on (default: told by the size of its output)", model.Rate, model.Dollars)
	return cmd
}

func (a *app) importModel(
	ctx context.Context, importer *model.Importer, paths []string, name string,
) (*model.Model, error) {
	for _, path := range paths {
		data, err := readModelFile(ctx, path)
		if err != nil {
			return nil, err
		}
		if len(paths) == 1 && !model.IsLightGBM(data) {
			m, err := readModel(ctx, path)
			if err != nil {
				return nil, err
			}
			m.Name = cmp.Or(name, m.Name)
			return m, model.CheckNewName(m.Name)
		}
		use, err := importer.Add(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		a.notef("%s predicts %s", path, use)
	}
	return importer.Model(name)
}
