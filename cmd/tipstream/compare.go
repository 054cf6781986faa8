package main

import (
	"context"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/model"
)

func (a *app) compareCommand() *cobra.Command {
	var flags exampleFlags
	cmd := &cobra.Command{
		Use:   "compare A B [FILE...]",
		Short: "Compare two models on the same card rides",
		Long: `Score the card rides of some files, or of the lake, with two models, and say whether one
is clearly better. A and B are each a name in the registry, a model's file, or "builtin".`,
		Example: `  tipstream model compare builtin model.json yellow_tripdata_2025-02.parquet
  tipstream model compare january february --since 2025-03`,
		Args:              cobra.MinimumNArgs(2),
		ValidArgsFunction: a.completeModels(2, cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.compare(cmd.Context(), flags, [2]string(arguments), arguments[2:])
		},
	}
	flags.add(cmd.Flags())
	return cmd
}

func (a *app) compare(ctx context.Context, flags exampleFlags, names [2]string, files []string) (err error) {
	var models [2]*model.Model
	for i, name := range names {
		if models[i], err = a.findModel(ctx, name); err != nil {
			return err
		}
	}
	rides, err := a.openExamples(ctx, flags, files, "")
	if err != nil {
		return err
	}
	defer rides.close()
	comparer := model.NewComparer(models[0], models[1])
	err = rides.each(func(e *model.Example) error {
		comparer.Add(e)
		return nil
	})
	if err != nil {
		return err
	}
	result, err := comparer.Result()
	if err != nil {
		return err
	}
	return a.printComparison(result)
}

func (a *app) printComparison(c *model.Comparison) error {
	if a.format == formatJSON {
		return printJSON(a.stdout, c)
	}
	rows := [][]any{{"model", "mae", "flat_rate_mae", "expected_over_real", "in_range"}}
	for _, s := range []model.Standing{c.A, c.B} {
		rows = append(rows, []any{
			s.Name, rounded(s.MAE), rounded(s.BaselineMAE), a.orNone(s.ExpectedOverReal), a.orNone(s.InRange),
		})
	}
	if a.format == formatCSV {
		rows[0] = append(rows[0], "rides", "difference", "difference_low", "difference_high")
		rows[1] = append(rows[1], c.Rides, rounded(c.Difference), rounded(c.Low), rounded(c.High))
		rows[2] = append(rows[2], c.Rides, rounded(-c.Difference), rounded(-c.High), rounded(-c.Low))
		return printCSV(a.stdout, rows...)
	}
	if err := printTable(a.stdout, rows...); err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "\nOn %s card rides, the error of %s minus the error of %s is %+.4f dollars.\n",
		humanize.Comma(int64(c.Rides)), c.A.Name, c.B.Name, c.Difference)
	fmt.Fprintf(a.stdout, "Its 95%% interval is from %+.4f to %+.4f. ", c.Low, c.High)
	if c.Better == "" {
		fmt.Fprintln(a.stdout, "Neither is clearly better.")
	} else {
		fmt.Fprintf(a.stdout, "%s is better.\n", c.Better)
	}
	for _, s := range []model.Standing{c.A, c.B} {
		if s.Seen > 0 {
			fmt.Fprintf(a.stdout, "%s of these rides are from months that %s was trained on, so it may look better than it is.\n",
				humanize.Comma(int64(s.Seen)), s.Name)
		}
	}
	return nil
}

func rounded(value float64) float64 { return math.Round(value*1e4)/1e4 + 0 } // which turns -0 into 0

// orNone returns a measure that a model may lack, as a cell.
func (a *app) orNone(value *float64) any {
	switch {
	case value != nil:
		return rounded(*value)
	case a.format == formatTable:
		return "-"
	}
	return nil
}
