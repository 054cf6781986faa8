package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
)

func (a *app) modelCommand() *cobra.Command {
	list := &cobra.Command{
		Use: "list", Short: "List the models of the registry", Example: "  tipstream model list", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withRegistry(cmd.Context(), natsOnly, func(registry *state.Registry) error { return a.listModels(cmd.Context(), registry) })
		},
	}
	show := &cobra.Command{
		Use: "show [NAME|FILE]", Short: "Describe a model, by default the one that serves", Example: "  tipstream model show builtin", Args: cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeModels(cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			m, err := a.findModel(cmd.Context(), strings.Join(arguments, ""))
			if err != nil {
				return err
			}
			return a.showModel(m)
		},
	}
	promote := &cobra.Command{
		Use: "promote NAME", Short: "Have a model serve; promote an older one to roll back", Example: "  tipstream model promote builtin", Args: cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels(cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.withRegistry(cmd.Context(), natsOnly, func(registry *state.Registry) error { return a.promoteTo(cmd.Context(), registry, arguments[0]) })
		},
	}
	return group("model", "List, import and promote models", list, show, a.importCommand(), promote, a.featuresCommand())
}

func (a *app) findModel(ctx context.Context, name string) (m *model.Model, err error) {
	if name == model.Builtin().Name {
		return model.Builtin(), nil
	}
	if info, err := os.Stat(name); err == nil && !info.IsDir() {
		return loadModel(name)
	}
	err = a.withRegistry(ctx, natsOnly, func(registry *state.Registry) (err error) {
		if name == "" {
			name, err = registry.Serving(ctx)
		}
		if err == nil {
			m, err = stream.LoadModel(ctx, registry, name)
		}
		return err
	})
	return m, err
}

func (a *app) listModels(ctx context.Context, registry *state.Registry) error {
	entries, errList := registry.List(ctx)
	serving, errServing := registry.Serving(ctx)
	if err := cmp.Or(errList, errServing); err != nil {
		return err
	}
	list := report.Result{Columns: []string{"name", "serving", "kind", "rides", "mae", "flat_rate_mae", "added"}}
	for _, entry := range append([]state.Entry{{}}, entries...) {
		row := []any{entry.Name, entry.Name == serving, "unreadable", nil, nil, nil, nil}
		if m, err := stream.LoadModel(ctx, registry, entry.Name); err == nil {
			if row[0], row[2] = m.Name, string(m.Card.Kind); m.Card.Rides > 0 {
				row[3] = m.Card.Rides
			}
			if test := m.Card.Test; test != nil {
				row[4], row[5] = math.Round(test.Model.MAE*1e3)/1e3, math.Round(test.Baseline.MAE*1e3)/1e3
			}
		}
		if !entry.Added.IsZero() {
			row[6] = clock(entry.Added)
		}
		list.Rows = append(list.Rows, row)
	}
	return a.printResult(list)
}

func (a *app) showModel(m *model.Model) error {
	if a.format != formatTable {
		return printJSON(a.stdout, struct {
			Name string `json:"name"`
			model.Card
			FlatRate float64  `json:"flat_rate"`
			Features []string `json:"features"`
		}{m.Name, m.Card, m.FlatRate, m.FeatureNames()})
	}
	rows := [][]any{{"name", m.Name}, {"kind", m.Card.Kind}, {"features", strings.Join(m.FeatureNames(), " ")}, {"flat rate", fmt.Sprintf("%.1f%%", 100*m.FlatRate)}}
	if card := m.Card; card.Rides > 0 {
		rides := map[bool]string{false: "card rides", true: "rides of all payments"}[card.AllPayments] + map[bool]string{true: ", some synthetic"}[card.Synthetic]
		rows = append(rows, []any{"trained on", fmt.Sprintf("%s %s, from %s to %s", humanize.Comma(int64(card.Rides)), rides, card.FirstPickup, card.LastPickup)})
	}
	if test := m.Card.Test; test != nil {
		rows = append(append(rows, []any{"tested on", int64(test.Rides)}, nil), scoreRows(test)...)
	}
	return printTable(a.stdout, rows...)
}

func (a *app) importCommand() *cobra.Command {
	var flags keepFlags
	var importer model.Importer
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Add LightGBM's text models, or a file of ours, to the registry",
		Long: `Make one model of up to three of LightGBM's: a binary one for whether there is a tip, a
regression for its amount, and a multiclass one for its class. The built-in model stands
in for either of the first two. Train them on what "tipstream model features" writes.`,
		Example: `  tipstream model import tipped.txt rate.txt --promote
  tipstream model import model.json`,
		Args: cobra.RangeArgs(1, 3),
		RunE: func(cmd *cobra.Command, paths []string) error {
			m, err := a.importModel(&importer, paths, flags.name)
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
			return a.showModel(m)
		},
	}
	flags.add(cmd.Flags())
	choiceVar(cmd.Flags(), &importer.Unit, "predicts", "what the regression was trained on (default: told by the size of its output)", model.Rate, model.Dollars)
	return cmd
}

func (a *app) importModel(importer *model.Importer, paths []string, name string) (*model.Model, error) {
	for _, path := range paths {
		data, err := readModelFile(path)
		if err != nil {
			return nil, err
		}
		if len(paths) == 1 && !model.IsLightGBM(data) {
			m, err := loadModel(path)
			if err != nil {
				return nil, err
			}
			m.Name = cmp.Or(name, m.Name)
			return m, model.CheckName(m.Name)
		}
		use, err := importer.Add(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		a.notef("%s predicts %s", path, use)
	}
	return importer.Model(name)
}

func (a *app) featuresCommand() *cobra.Command {
	var flags fileFlags
	var out string
	var options model.Options
	cmd := &cobra.Command{
		Use:   "features [FILE...] [--out FILE]",
		Short: "List the features, or write those of some rides for training elsewhere",
		Long: `Without files or --out, list the features that a model may use. Otherwise write a row for
each card ride of the files, or of the lake: its features, and then pickup_datetime and
the answers, which are not features.`,
		Example: `  tipstream model features yellow_tripdata_2025-01.parquet --out features.parquet`,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if len(arguments) == 0 && out == "" {
				list := report.Result{Columns: []string{"name", "categorical"}}
				for _, f := range model.Features {
					list.Rows = append(list.Rows, []any{f.Name, f.Categorical})
				}
				return a.printResult(list)
			}
			source, err := a.openRides(cmd.Context(), flags, arguments, out)
			if err != nil {
				return err
			}
			defer source.close()
			rows, err := createTable(a, out, model.ExportColumns, source.paths)
			if err != nil {
				return err
			}
			defer rows.discard()
			if err := source.each(func(ride *event.Prediction) error {
				if example := options.Example(ride); example != nil {
					return rows.Write(example.Export())
				}
				return nil
			}); err != nil {
				return err
			}
			return rows.commit()
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().StringVar(&out, "out", "", "write to `FILE`: .csv, .jsonl or .parquet")
	cmd.Flags().BoolVar(&options.AllPayments, "all-payments", false, "also write cash rides, whose tips are recorded as 0")
	return cmd
}
