package main

import (
	"context"
	"errors"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
)

func (a *app) convertCommand() *cobra.Command {
	var flags fileFlags
	var out string
	var limit int64
	cmd := &cobra.Command{
		Use:   "convert FILE... [--out FILE]",
		Short: "Turn taxi files of any layout into one row a ride",
		Long: `Write one row a ride under the event field names, to --out or standard output.

` + filesHelp,
		Example: `  tipstream convert records.xml --out rides.csv
  tipstream convert trip_data_1.csv trip_fare_1.csv --out rides.parquet
  tipstream convert yellow_tripdata_2025-01.parquet --limit 5`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if limit < 0 {
				return usagef("--limit cannot be negative")
			}
			return a.convert(cmd.Context(), flags, arguments, out, limit)
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().StringVar(&out, "out", "", "write to `FILE`: .csv, .jsonl or .parquet")
	cmd.Flags().Int64Var(&limit, "limit", 0, "stop after `N` rides")
	return cmd
}

func (a *app) convert(ctx context.Context, flags fileFlags, arguments []string, path string, limit int64) error {
	inputs, err := a.openFiles(ctx, flags, arguments, path)
	if err != nil {
		return err
	}
	defer inputs.Close()
	out, err := a.createRideTable(path, a.rideColumns(), inputs.Paths)
	if err != nil {
		return err
	}
	defer out.discard()
	if err := checkTimesFirst(ctx, inputs, path, limit); err != nil {
		return err
	}

	var rides int64
	enough := errors.New("enough")
	err = batch.Rides(ctx, inputs.Inputs, func(ride *event.Ride) error {
		err := out.Write(ride)
		if rides++; err == nil && rides == limit {
			return enough
		}
		return err
	})
	if err != nil && !errors.Is(err, enough) {
		return err
	}
	inputs.NoteFindings()
	if err := inputs.keepRejects(); err != nil {
		return err
	}
	if rides == 0 {
		return batch.ErrNoRides
	}
	if err := out.commit(); err != nil || path == "" {
		return err
	}
	a.notef("wrote %s rides to %s", humanize.Comma(rides), path)
	if a.format != formatJSON {
		return nil
	}
	return printJSON(a.stdout, converted{Rides: rides, BadRows: inputs.bad, UnusedColumns: inputs.Unused()})
}

// converted is the summary of what went to --out.
type converted struct {
	Rides         int64    `json:"rides"`
	BadRows       int64    `json:"bad_rows"`
	UnusedColumns []string `json:"unused_columns"`
}

// checkTimesFirst looks ahead for a wrong label of times, unless nothing is seen until every file has been read.
func checkTimesFirst(ctx context.Context, inputs *files, path string, limit int64) error {
	const quickLook = 50_000
	switch {
	case limit > 0:
		return inputs.CheckTimes(ctx, max(limit, quickLook))
	case path == "":
		return inputs.CheckTimes(ctx, 0)
	}
	return nil
}
