package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/catalog"
)

func (a *app) pipelineCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List the pipelines on a NATS",
		Example: "  tipstream pipeline list",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withFolderFirst(natsOnly, func(config broker.Config) error {
				return a.listPipelines(cmd.Context(), config)
			})
		},
	}
	return group("pipeline", "List, reshard and delete pipelines", list, a.reshardCommand(), a.deletePipelineCommand())
}

func (a *app) listPipelines(ctx context.Context, config broker.Config) error {
	nats, err := broker.DialNATS(ctx, config)
	if err != nil {
		return err
	}
	defer nats.Close()
	pipelines, err := catalog.List(ctx, nats.JetStream)
	if err != nil {
		return err
	}
	if len(pipelines) == 0 {
		a.notef("there is no pipeline on this NATS")
	}
	if a.format == formatJSON {
		for _, p := range pipelines {
			if err := printJSON(a.stdout, p); err != nil {
				return err
			}
		}
		return nil
	}
	list := report.Result{Columns: []string{"name", "state", "topics", "shards", "rides", "lake", "sinks"}}
	for _, p := range pipelines {
		topics, sinks := strings.Join(p.Topics, " "), strings.Join(p.Sinks, " ")
		list.Rows = append(list.Rows, []any{p.Name, string(p.Phase), topics, int64(p.Shards), p.Rides, p.Lake, sinks})
	}
	return a.printResult(list)
}

func (a *app) deletePipelineCommand() *cobra.Command {
	var options catalog.DeleteOptions
	var yes bool
	cmd := &cobra.Command{
		Use:   "delete [NAME]",
		Short: "Delete a stopped pipeline, so that its name can be used afresh",
		Long: `Delete a stopped pipeline, by default that of --name: its output, state, models and consumer
group, and the topics that it made and nobody else uses. Its lake and its tables in
PostgreSQL stay. Without --yes, only show what would go and what would stay.`,
		Example: `  tipstream pipeline delete trial
  tipstream pipeline delete trial --yes --with-lake`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if len(arguments) == 1 {
				a.brokers.Name = arguments[0]
			}
			if _, err := a.brokers.Resolve(); err != nil {
				return usageError{err}
			}
			if a.brokers.Name == "" { // as from a variable that is not set, which must not mean "taxi"
				return usagef("the pipeline's name is empty")
			}
			needs := bothBrokers
			if options.WithoutKafka {
				needs = natsOnly
			}
			options.StateDir, options.Lakes = a.stateDir(options.StateDir), a.defaultLakes()
			options.NATS = cmp.Or(a.brokers.NATSAddress(), catalog.EmbeddedNATS)
			return a.withFolderFirst(needs, func(config broker.Config) error {
				options.Brokers = config
				return a.deletePipeline(cmd.Context(), options, yes)
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&yes, "yes", false, "delete it, and do not only show what would go")
	flags.BoolVar(&options.WithLake, "with-lake", false, "also delete its default lake under --data")
	flags.BoolVar(&options.KeepTopics, "keep-topics", false, "keep even the topics that it made")
	flags.BoolVar(&options.WithoutKafka, "without-kafka", false, "leave Kafka alone, as when it no longer exists")
	stateDirFlag(flags, &options.StateDir)
	return cmd
}

func (a *app) deletePipeline(ctx context.Context, options catalog.DeleteOptions, yes bool) error {
	deletion, err := catalog.PlanDeletion(ctx, options)
	if err != nil {
		return err
	}
	defer deletion.Close()
	plan := report.Result{Columns: []string{"action", "kind", "name", "note"}}
	for _, action := range []catalog.Action{catalog.Delete, catalog.Keep} {
		for _, part := range deletion.Parts {
			if part.Action == action {
				plan.Rows = append(plan.Rows, []any{string(action), part.Kind, part.Name, part.Note})
			}
		}
	}
	if err := a.printResult(plan); err != nil {
		return err
	}
	if !yes {
		return errors.New("nothing was deleted: add --yes to go ahead")
	}
	if err := deletion.Apply(ctx); err != nil {
		return err
	}
	a.notef("the pipeline %q is deleted", options.Brokers.Name)
	return nil
}
