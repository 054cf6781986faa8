package main

import (
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/operators/report"
)

func (a *app) featuresCommand() *cobra.Command {
	var flags exampleFlags
	var out string
	var allPayments bool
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
			source, err := a.openExamples(cmd.Context(), flags, arguments, out)
			if err != nil {
				return err
			}
			defer source.close()
			rows, err := createTable(a, out, model.ExportColumns, source.paths)
			if err != nil {
				return err
			}
			defer rows.discard()
			if err := source.each(func(example *model.Example) error {
				if allPayments || example.ByCard() {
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
	cmd.Flags().BoolVar(&allPayments, "all-payments", false, "also write cash rides, whose tips are recorded as 0")
	return cmd
}
