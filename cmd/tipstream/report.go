package main

import (
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/stream"
)

func (a *app) reportCommand() *cobra.Command {
	var least int64
	var names []string
	for _, r := range report.Catalogue {
		names = append(names, r.Name)
	}
	cmd := &cobra.Command{
		Use:   "report [NAME]",
		Short: "Show a live report, or list them",
		Long:  "Show an exact aggregate over every ride that has joined, in a running pipeline or in a\nstopped one under --data. Without a name, list the reports.",
		Example: `  tipstream report
  tipstream report tips-by-passengers
  tipstream report busy-medallions --min 8 --format csv`,
		Args:      cobra.MaximumNArgs(1),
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
			return a.withPipeline(cmd.Context(), natsOnly, func(pipeline *stream.Pipeline) error {
				result, err := pipeline.Report(cmd.Context(), r, least)
				if err != nil {
					return err
				}
				if !result.AsOf.IsZero() {
					a.notef("a worker did not answer, so this is as of its checkpoint at %s", clock(result.AsOf))
				}
				return a.printResult(result.Result)
			})
		},
	}
	cmd.Flags().Int64Var(&least, "min", 0, "only groups with more than `N` trips (default: 100 for busy-medallions)")
	return cmd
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
