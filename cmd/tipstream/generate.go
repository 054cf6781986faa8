package main

import (
	"cmp"
	"context"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/state/storage"
)

func (a *app) generateCommand() *cobra.Command {
	var config synthetic.Config
	var dir, start string
	cmd := &cobra.Command{
		Use:   "generate --rides N --out DIR",
		Short: "Write synthetic trips and fares",
		Long: `Write trip_data.csv and trip_fare.csv with synthetic rides that follow the
distributions of 2013. Every medallion starts with SYNTHETIC.`,
		Example: `  tipstream generate --rides 100000 --out synthetic
  tipstream generate --rides 1000 --out feed --live --late 0.1 --repeats 0.01 --missing 0.01`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if len(start) == len(time.DateOnly) {
				start += " 00:00:00"
			}
			if err := config.Start.Parse([]byte(start)); err != nil {
				return usagef("--start: %w", err)
			}
			for _, share := range []float64{config.Late, config.Repeats, config.Missing} {
				if !(share >= 0 && share <= 1) {
					return usagef("--late, --repeats and --missing are shares from 0 to 1")
				}
			}
			if config.Rides < 1 {
				return usagef("--rides must be at least 1")
			}
			return a.generate(cmd.Context(), config, dir)
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&config.Rides, "rides", 10_000, "make `N` rides")
	flags.StringVar(&dir, "out", "", "write into `DIR`")
	flags.Uint64Var(&config.Seed, "seed", 1, "one `SEED` gives one set of rides")
	flags.StringVar(&start, "start", "2013-01-01", "the `DATE` of the first pickup")
	flags.Float64Var(&config.Late, "late", 0, "the `SHARE` of rides with one half out of order")
	flags.Float64Var(&config.Repeats, "repeats", 0, "the `SHARE` of rides with one half written twice")
	flags.Float64Var(&config.Missing, "missing", 0, "the `SHARE` of rides with one half left out")
	flags.BoolVar(&config.Live, "live", false, "write trips.jsonl and fares.jsonl for \"publish\", with each tip coming after its fare")
	_ = cmd.MarkFlagRequired("out") // It fails only if there is no such flag.
	return cmd
}

func (a *app) generate(ctx context.Context, config synthetic.Config, dir string) error {
	names, format := [2]string{"trip_data.csv", "trip_fare.csv"}, table.CSV
	if config.Live {
		names, format = [2]string{"trips.jsonl", "fares.jsonl"}, table.JSONLines
	}
	if err := storage.MakeFolder(dir); err != nil {
		return err
	}
	var files [2]*outFile
	for i, name := range names {
		file, err := createOut(storage.Join(dir, name))
		if err != nil {
			return err
		}
		defer file.discard()
		files[i] = file
	}
	if err := synthetic.Write(ctx, config, format, files[0], files[1]); err != nil {
		return err
	}
	if err := cmp.Or(files[0].commit(), files[1].commit()); err != nil {
		return err
	}
	a.notef("wrote %s synthetic rides to %s and %s", humanize.Comma(int64(config.Rides)), files[0].path, files[1].path)
	return nil
}
