package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

func (a *app) reportCommand() *cobra.Command {
	var least int64
	var ofLake bool
	var names []string
	for _, r := range report.Catalogue {
		names = append(names, r.Name)
	}
	cmd := &cobra.Command{
		Use:   "report [NAME]",
		Short: "Show a report, or list them",
		Long: `Show an exact aggregate over every ride that has joined, in a running pipeline or in a
stopped one under --data. With --lake, or if there is no pipeline, it is over the rides
in the lake. Without a name, list the reports.`,
		Example: `  tipstream report
  tipstream report tips-by-passengers
  tipstream report busy-medallions --min 8 --format csv
  tipstream report vendor-totals --lake`,
		Args: func(cmd *cobra.Command, arguments []string) error {
			// This is before the environment fills in flags. A lake that is named there does not hide its pipeline.
			ofLake = cmd.Flags().Changed("lake") && a.lake != off
			return cobra.MaximumNArgs(1)(cmd, arguments)
		},
		ValidArgs: names,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if len(arguments) == 0 {
				list := report.Result{Columns: []string{"name", "about"}}
				for _, r := range report.Catalogue {
					list.Rows = append(list.Rows, []any{r.Name, r.About})
				}
				return a.printResult(list)
			}
			r, err := report.Find(arguments[0])
			if err != nil {
				return usageError{err}
			}
			if a.flags.Changed("min") {
				least++
			} else {
				least = r.Least()
			}
			if ofLake {
				return a.reportOnLake(cmd.Context(), r, least)
			}
			return a.report(cmd.Context(), r, least)
		},
	}
	cmd.Flags().Int64Var(&least, "min", 0, "only groups with more than `N` trips (default: 100 for busy-medallions)")
	return cmd
}

func (a *app) report(ctx context.Context, r *report.Report, least int64) error {
	err := a.withPipeline(ctx, natsOnly, func(pipeline *stream.Pipeline) error {
		result, err := pipeline.Report(ctx, r, least)
		if err != nil {
			return err
		}
		if !result.AsOf.IsZero() {
			a.notef("a worker did not answer, so this is as of its checkpoint at %s", clock(result.AsOf))
		}
		return a.printResult(result.Result)
	})
	if !a.meansNoPipeline(err) {
		return err
	}
	if ofLake := a.reportOnLake(ctx, r, least); !errors.Is(ofLake, batch.ErrNoLake) {
		return ofLake
	}
	return err
}

// meansNoPipeline tells a pipeline that has never run from one whose NATS, which the user has named, is down.
func (a *app) meansNoPipeline(err error) bool {
	if a.brokers.NATS != "" {
		return errors.Is(err, state.ErrNoPipeline)
	}
	return errors.Is(err, state.ErrNoPipeline) || err != nil && !embedded.Exists(a.data) &&
		(a.flags.Changed("data") || errors.Is(err, broker.ErrUnreachable))
}

func (a *app) reportOnLake(ctx context.Context, r *report.Report, least int64) error {
	address, err := a.findLake(ctx)
	if err != nil {
		return err
	}
	result, version, err := batch.Report(ctx, address, r, least)
	if err != nil {
		return err
	}
	a.notef("this is of the rides in the lake %s, at version %d", address, version)
	return a.printResult(result)
}

func (a *app) printResult(result report.Result) error {
	out := newResultWriter(a.stdout, a.format)
	if err := out.begin(result.Columns); err != nil {
		return err
	}
	for _, row := range result.Rows {
		if err := out.write(row); err != nil {
			return err
		}
	}
	return out.flush()
}
