package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
	"github.com/tipstream/tipstream/stream/forget"
	"github.com/tipstream/tipstream/stream/sink/target"
)

func (a *app) forgetCommand() *cobra.Command {
	var job forget.Job
	var medallion, license string
	cmd := &cobra.Command{
		Use:   "forget --medallion M | --license L",
		Short: "Remove a driver's rides from a stopped pipeline, its lake and its sinks",
		Long: `Remove the rides of one cab or one licence from the output stream, the state, the reports
by cab, the lake with its old versions, and PostgreSQL, and name the places that it cannot
reach, such as Kafka. Given both, it removes the rides that have either.

Stop every worker first. Without --yes, only show what would go.`,
		Example: `  tipstream forget --medallion 7A21
  tipstream forget --license D1 --sink postgres://fleet@db/fleet --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if job.Driver, err = forget.ParseDriver(medallion, license); err != nil {
				return usageError{err}
			}
			return a.forget(cmd.Context(), &job)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&medallion, "medallion", "", "forget the rides of the cab with this `MEDALLION`")
	flags.StringVar(&license, "license", "", "forget the rides of the driver with this hack `LICENSE`")
	flags.BoolVar(&job.Remove, "yes", false, "remove them, and do not only show what would go")
	flags.StringArrayVar(&job.Sinks, "sink", nil, "also clear the sink at this `ADDRESS`; may be repeated")
	stateDirFlag(flags, &job.StateDir)
	return cmd
}

func (a *app) forget(ctx context.Context, job *forget.Job) (err error) {
	if len(job.Sinks) == 0 {
		job.Sinks = a.file.Sinks
	}
	if _, err := target.Parse(job.Sinks, a.brokers, a.log); err != nil {
		return usageError{err}
	}
	if job.Lake, err = a.findLake(ctx); err != nil {
		return err
	}
	if job.DefaultLakes, err = a.defaultLakes().All(); err != nil {
		return err
	}
	job.Name, job.StateDir = a.pipelineName(), a.stateDir(job.StateDir)
	job.Progress = func(stage string, done, total int64) {
		a.progress.show(ingest.Progress{Stage: stage, Done: done, Total: total})
	}
	var places []forget.Place
	err = a.withPipelineIfAny(ctx, func(pipeline *stream.Pipeline) (err error) {
		job.Pipeline = pipeline
		places, err = job.Run(ctx)
		return err
	})
	a.progress.clear()
	if errors.Is(err, forget.ErrNothing) {
		return fmt.Errorf("%w: check --data, --nats, --name and --lake", err)
	}
	if len(places) > 0 {
		err = cmp.Or(err, a.printPlaces(places))
	}
	switch {
	case err != nil:
		return err
	case !job.Remove:
		return errors.New("nothing was removed: add --yes to go ahead")
	case slices.ContainsFunc(places, func(place forget.Place) bool { return place.Outcome == forget.Missed }):
		return errors.New("the driver's rides are still in the places that were missed: see to those, and run this again")
	}
	return nil
}

// withPipelineIfAny passes nil if no pipeline has the name, or no NATS is named or has run under --data.
func (a *app) withPipelineIfAny(ctx context.Context, use func(*stream.Pipeline) error) error {
	noNATS := a.brokers.NATS == "" && !embedded.HasNATS(a.data)
	if noNATS && a.flags.Changed("data") {
		return use(nil)
	}
	found := false
	err := a.withPipeline(ctx, natsOnly, func(pipeline *stream.Pipeline) error {
		found = true
		return use(pipeline)
	})
	if !found && (errors.Is(err, state.ErrNoPipeline) || noNATS && errors.Is(err, broker.ErrUnreachable)) {
		return use(nil)
	}
	return err
}

func (a *app) printPlaces(places []forget.Place) error {
	result := report.Result{Columns: []string{"outcome", "place", "count", "what", "note"}}
	for _, place := range places {
		var count any
		if place.Count >= 0 {
			count = place.Count
		}
		result.Rows = append(result.Rows, []any{string(place.Outcome), place.Name, count, place.Things, place.Note})
	}
	return a.printResult(result)
}
