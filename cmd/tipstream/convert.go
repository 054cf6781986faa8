package main

import (
	"context"
	"errors"
	"math"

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
			if limit > 0 && flags.since != "" {
				return usagef("--limit cannot go with --since, which would take the rest for written")
			}
			return a.convert(cmd.Context(), flags, arguments, out, limit)
		},
	}
	flags.add(cmd.Flags())
	flags.addSince(cmd.Flags())
	cmd.Flags().StringVar(&out, "out", "", "write to `FILE`: .csv, .jsonl or .parquet")
	cmd.Flags().Int64Var(&limit, "limit", 0, "stop after `N` rides")
	return cmd
}

func (a *app) convert(ctx context.Context, flags fileFlags, arguments []string, path string, limit int64) error {
	if limit > 0 {
		flags.firstRides = 2 * int(min(max(limit, quickLook), math.MaxInt/2)) // Some rows may be bad.
	}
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
	if err := inputs.takeNewForOutput(ctx, "convert"); err != nil {
		return err
	}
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
	if rides == 0 && len(inputs.Sources) > 0 {
		return batch.ErrNoRides
	}
	if err := out.commit(); err != nil {
		return err
	}
	if err := inputs.StoreMarks(); err != nil || path == "" {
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

// quickLook is how many rows are enough to judge times by.
const quickLook = 50_000

// checkTimesFirst looks ahead for a wrong label of times, unless nothing is seen until every file has been read.
func checkTimesFirst(ctx context.Context, inputs *files, path string, limit int64) error {
	switch {
	case limit > 0:
		return inputs.CheckTimes(ctx, max(limit, quickLook))
	case path == "":
		return inputs.CheckTimes(ctx, 0)
	}
	return nil
}
