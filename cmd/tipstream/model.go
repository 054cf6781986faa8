package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream/broker"
)

func (a *app) modelCommand() *cobra.Command {
	// onRegistry runs a command that takes at most one name.
	onRegistry := func(do func(context.Context, *registry.Registry, string) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, arguments []string) error {
			return a.withRegistry(cmd.Context(), natsOnly, func(models *registry.Registry, _ *broker.NATS) error {
				return do(cmd.Context(), models, strings.Join(arguments, ""))
			})
		}
	}
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the models of the registry",
		Example: "  tipstream model list",
		Args:    cobra.NoArgs,
		RunE:    onRegistry(a.listModels),
	}
	show := &cobra.Command{
		Use:               "show [NAME|FILE]",
		Short:             "Describe a model, by default the one that serves",
		Example:           "  tipstream model show builtin",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeModels(1, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			m, err := a.findModel(cmd.Context(), strings.Join(arguments, ""))
			if err != nil {
				return err
			}
			return a.showModel(m)
		},
	}
	promote := &cobra.Command{
		Use:   "promote NAME",
		Short: "Have a model serve; promote an older one to roll back",
		Long: `Have a model serve until another is promoted, however well it does. The learner never
replaces it. Promoting "builtin" hands the choice back to the learner.`,
		Example:           "  tipstream model promote builtin",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels(1, cobra.ShellCompDirectiveNoFileComp),
		RunE:              onRegistry(a.promoteTo),
	}
	remove := &cobra.Command{
		Use:               "delete NAME",
		Short:             "Remove a model that does not serve from the registry",
		Example:           "  tipstream model delete january",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeModels(1, cobra.ShellCompDirectiveNoFileComp),
		RunE:              onRegistry(a.deleteModel),
	}
	return group("model", "List, compare, import and promote models",
		list, show, a.compareCommand(), a.importCommand(), a.exportCommand(), promote, remove, a.featuresCommand())
}

// withRegistry opens the registry of the pipeline that withBrokers finds.
func (a *app) withRegistry(ctx context.Context, needs needs, use func(*registry.Registry, *broker.NATS) error) error {
	return a.withBrokers(needs, func(config broker.Config) error {
		nats, err := broker.DialNATS(ctx, config)
		if err != nil {
			return err
		}
		defer nats.Close()
		models, err := registry.Open(ctx, nats.JetStream, nats.Name)
		if err != nil {
			return err
		}
		return use(models, nats)
	})
}

// findModel takes the name of a model or of its file, or "" for the one that serves.
func (a *app) findModel(ctx context.Context, name string) (m *model.Model, err error) {
	if name == model.BuiltinName {
		return model.Builtin(), nil
	}
	if info, err := os.Stat(name); err == nil && !info.IsDir() || storage.IsRemote(name) {
		return readModel(ctx, name)
	}
	err = a.withRegistry(ctx, natsOnly, func(models *registry.Registry, _ *broker.NATS) (err error) {
		if name == "" {
			m, err = models.LoadServing(ctx)
		} else {
			m, err = models.Load(ctx, name)
		}
		return err
	})
	if err != nil && name != "" {
		return nil, fmt.Errorf("there is no file %s, and the registry does not give it: %w", name, err)
	}
	return m, err
}

func (a *app) promoteTo(ctx context.Context, models *registry.Registry, name string) error {
	const importIt = "%s is a file: put it in the registry with \"tipstream model import %[1]s --promote\""
	if storage.IsRemote(name) {
		return fmt.Errorf(importIt, storage.Printable(name))
	}
	err := models.Promote(ctx, name)
	if _, noFile := os.Stat(name); errors.Is(err, registry.ErrNoModel) && noFile == nil {
		return fmt.Errorf(importIt, name)
	} else if err != nil {
		return err
	}
	if name == model.BuiltinName {
		a.notef("%s now serves, until the learner has something better; running workers switch within seconds", name)
	} else {
		a.notef("%s now serves; running workers switch within seconds", name)
		a.notef("learning stops until \"tipstream model promote builtin\"")
	}
	return nil
}

func (a *app) deleteModel(ctx context.Context, models *registry.Registry, name string) error {
	if err := models.Delete(ctx, name); err != nil {
		return err
	}
	a.notef("%s is deleted", name)
	return nil
}

func (a *app) exportCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:               "export [NAME] [--out FILE]",
		Short:             "Write a model's file, by default that of the one that serves",
		Long:              "Write a model to --out or standard output, for --model or \"tipstream model import\".",
		Example:           "  tipstream model export january --out january.json",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeModels(1, cobra.ShellCompDirectiveNoFileComp),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.exportModel(cmd.Context(), strings.Join(arguments, ""), out)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write to `FILE`")
	return cmd
}

func (a *app) exportModel(ctx context.Context, name, path string) error {
	m, err := a.findModel(ctx, name)
	if err != nil {
		return err
	}
	if path == "" {
		data, err := m.Encode()
		if err == nil {
			_, err = a.stdout.Write(data)
		}
		return err
	}
	file, err := createOut(path, name)
	if err != nil {
		return err
	}
	defer file.discard()
	if err := writeModel(file, m); err != nil {
		return err
	}
	a.notef("%s is in %s", m.Name, path)
	return nil
}

func (a *app) listModels(ctx context.Context, models *registry.Registry, _ string) error {
	entries, errList := models.List(ctx)
	serving, errServing := models.Serving(ctx)
	if err := cmp.Or(errList, errServing); err != nil {
		return err
	}
	list := report.Result{Columns: []string{"name", "serving", "kind", "rides", "mae", "flat_rate_mae", "added"}}
	for _, entry := range append([]registry.Entry{{}}, entries...) {
		row := []any{entry.Name, entry.Name == serving.Model, "unreadable", nil, nil, nil, nil}
		m, err := models.Load(ctx, entry.Name)
		if errors.Is(err, registry.ErrNoModel) {
			continue // The learner has just deleted it.
		}
		if err == nil {
			if row[0], row[2] = m.Name, string(m.Card.Kind); m.Card.Rides > 0 {
				row[3] = m.Card.Rides
			}
			// A test of format 1 on all payments was against a flat rate of about 0.
			if test := m.Card.Test; test != nil && (test.CardRides > 0 || !m.Card.AllPayments) {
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
	rows := [][]any{
		{"name", m.Name}, {"kind", m.Card.Kind}, {"features", strings.Join(m.FeatureNames(), " ")},
		{"flat rate", fmt.Sprintf("%.1f%%", 100*m.FlatRate)},
	}
	if m.Card.Rides > 0 {
		rows = append(rows, []any{"trained on", trainedOn(m.Card)})
	}
	if test := m.Card.Test; test != nil {
		rows = append(append(rows, []any{"tested on", int64(test.Rides)}, nil), a.scoreRows(test)...)
	}
	return printTable(a.stdout, rows...)
}

func trainedOn(card model.Card) string {
	rides := "card rides"
	if card.AllPayments {
		rides = "rides of all payments"
	}
	if card.Synthetic {
		rides = "synthetic " + rides
	}
	text := fmt.Sprintf("%s %s, from %s to %s", humanize.Comma(int64(card.Rides)), rides, card.FirstPickup, card.LastPickup)
	if card.Kind == model.Learned {
		text += ", on top of the model that the learner started from"
	}
	return text
}
