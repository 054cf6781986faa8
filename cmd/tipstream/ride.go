package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
)

func (a *app) rideCommand() *cobra.Command {
	var stateDir string
	cmd := &cobra.Command{
		Use:   "ride ID | MEDALLION LICENSE PICKUP",
		Short: "Show a remembered ride as it stands",
		Long: `Show a ride at its last revision, or the trip or fare that is waiting for the other.
Name it by its id, which is in each prediction and in the lake, or by its key.

The pipeline may be running, or stopped under --data.`,
		Example: `  tipstream ride 6a840d229043f552f1bc4f8ca8d89a1e
  tipstream ride 7A21 D1 "2013-01-01 15:11:48"`,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			id, err := rideNamed(arguments)
			if err != nil {
				return usageError{err}
			}
			return a.ride(cmd.Context(), id, a.stateDir(stateDir))
		},
	}
	stateDirFlag(cmd.Flags(), &stateDir)
	return cmd
}

func rideNamed(arguments []string) (id event.ID, err error) {
	switch len(arguments) {
	case 1:
		if err := id.Parse([]byte(arguments[0])); err != nil {
			return id, fmt.Errorf("the ride's id %w", err)
		}
		return id, nil
	case 3:
		key := event.Key{Medallion: arguments[0], HackLicense: arguments[1]}
		err := key.Pickup.Parse([]byte(arguments[2]))
		return key.ID(), err
	}
	return id, errors.New("give a ride's id, or its medallion, licence and pickup time")
}

func stateDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "state-dir", "",
		"the `DIR`, on a local disk, of the rides that are not in memory (default: state under --data)")
}

func (a *app) stateDir(flag string) string { return cmp.Or(flag, filepath.Join(a.data, "state")) }

func (a *app) ride(ctx context.Context, id event.ID, stateDir string) error {
	stopped := &stream.Checkpoints{StateDir: stateDir}
	if a.reference != "" {
		var err error
		if stopped.Atlas, err = a.loadAtlas(); err != nil {
			return err
		}
	}
	return a.withPipeline(ctx, natsOnly, func(pipeline *stream.Pipeline) error {
		ride, err := pipeline.Ride(ctx, id, stopped)
		if errors.Is(err, operators.ErrUnknownRide) {
			return fmt.Errorf(`%w: it has not come, or is older than --remember; "tipstream query" reads the lake`, err)
		} else if err != nil {
			return err
		}
		if !ride.AsOf.IsZero() {
			a.notef("no worker is running, so this is as of the checkpoint at %s", clock(ride.AsOf))
		}
		switch a.format {
		case formatJSON:
			return printJSON(a.stdout, ride)
		case formatCSV:
			return printCSV(a.stdout, rideRows(&ride.Found)...)
		}
		fmt.Fprintf(a.stdout, "%s\n\n", describeStage(&ride.Found))
		return printTable(a.stdout, rideRows(&ride.Found)...)
	})
}

func describeStage(found *operators.Found) string {
	switch {
	case found.Ride != nil && found.Ride.Settled.Value:
		return fmt.Sprintf("The ride has settled, and is at revision %d.", found.Ride.Revision.Value)
	case found.Ride != nil:
		return fmt.Sprintf("The ride awaits its tip, and is at revision %d.", found.Ride.Revision.Value)
	case len(found.Waiting) == 0:
		return `Only the ride's id is remembered, so that it is not counted again. "tipstream query" reads the lake.`
	case len(found.Waiting) > 1:
		return "The ride has not joined: its fare is only a tip so far, or is in another shard than its trip."
	case found.Waiting[0].Half == event.Trips.Half():
		return "The trip is waiting for its fare."
	default:
		return "The fare is waiting for its trip."
	}
}

// rideRows has a row for each field that is not null.
func rideRows(found *operators.Found) [][]any {
	rows := [][]any{{"field", "value"}, {"stage", found.Stage}}
	for _, half := range found.Waiting {
		rows = append(rows,
			[]any{half.Half, string(half.Record)},
			[]any{half.Half + "_since", clock(half.Since)},
			[]any{half.Half + "_partition", half.Partition},
			[]any{half.Half + "_offset", half.Offset},
		)
	}
	if found.Ride == nil {
		return rows
	}
	for _, column := range event.PredictionColumns {
		if field := column.Field(found.Ride); !field.Null() {
			rows = append(rows, []any{column.Name, string(field.AppendTo(nil))})
		}
	}
	return rows
}
