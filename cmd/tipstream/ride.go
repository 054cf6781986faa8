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
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
)

func (a *app) rideCommand() *cobra.Command {
	var stateDir string
	cmd := &cobra.Command{
		Use:   "ride ID | RIDE_ID | MEDALLION LICENSE PICKUP",
		Short: "Show a remembered ride as it stands",
		Long: `Show a ride at its last revision, or the trip or fare that is waiting for the other.
Name it by its id, which is in each prediction and in the lake, or by its key. In a
pipeline whose file has join_on, the key is the ride_id.

The pipeline may be running, or stopped under --data.`,
		Example: `  tipstream ride 6a840d229043f552f1bc4f8ca8d89a1e
  tipstream ride 7A21 D1 "2013-01-01 15:11:48"
  tipstream ride T-1001`,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if len(arguments) != 1 && len(arguments) != 3 {
				return usagef("give a ride's id, or its medallion, licence and pickup time")
			}
			return a.ride(cmd.Context(), arguments, a.stateDir(stateDir))
		},
	}
	stateDirFlag(cmd.Flags(), &stateDir)
	return cmd
}

// ridesNamed returns the ids that one argument, or three, may mean.
func ridesNamed(arguments []string, joinOn decode.JoinKey) ([]event.ID, error) {
	if len(arguments) == 1 {
		return ridesWithID(arguments[0], joinOn)
	}
	var ride event.Ride
	ride.Trip.Medallion, ride.Trip.HackLicense = arguments[0], arguments[1]
	if err := ride.Trip.Pickup.Parse([]byte(arguments[2])); err != nil {
		return nil, err
	}
	if joinOn.Apply(&ride, [2]bool{true, true}) != nil {
		return nil, errors.New("the pipeline joins on ride_id: give that, or the ride's id")
	}
	return []event.ID{ride.Trip.ID()}, nil
}

// ridesWithID returns two ids for a ride_id that is itself 32 hex digits, as a UUID may be.
func ridesWithID(text string, joinOn decode.JoinKey) (ids []event.ID, _ error) {
	var id event.ID
	err := id.Parse([]byte(text))
	if err == nil {
		ids = append(ids, id)
	}
	if len(joinOn) > 0 {
		ids = append(ids, event.Key{RideID: text}.ID())
	}
	if len(ids) == 0 {
		return nil, fmt.Errorf("the ride's id %w", err)
	}
	return ids, nil
}

func stateDirFlag(flags *pflag.FlagSet, dir *string) {
	flags.StringVar(dir, "state-dir", "",
		"the `DIR`, on a local disk, of the rides that are not in memory (default: state under --data)")
}

func (a *app) stateDir(flag string) string { return cmp.Or(flag, filepath.Join(a.data, "state")) }

func (a *app) findRide(
	ctx context.Context, pipeline *stream.Pipeline, arguments []string, stateDir string,
) (*stream.Ride, error) {
	if err := a.adoptReading(ctx, pipeline); err != nil {
		return nil, err
	}
	ids, err := ridesNamed(arguments, a.file.JoinOn)
	if err != nil {
		return nil, usageError{err}
	}
	stopped := &stream.Checkpoints{StateDir: stateDir}
	if a.reference != "" || a.file.Derive != nil {
		if stopped.Atlas, err = a.readAtlas(ctx); err != nil {
			return nil, err
		}
	}
	ride, err := pipeline.Ride(ctx, ids[0], stopped)
	if errors.Is(err, operators.ErrUnknownRide) && len(ids) > 1 {
		return pipeline.Ride(ctx, ids[1], stopped)
	}
	return ride, err
}

func (a *app) ride(ctx context.Context, arguments []string, stateDir string) error {
	return a.withPipeline(ctx, natsOnly, func(pipeline *stream.Pipeline) error {
		ride, err := a.findRide(ctx, pipeline, arguments, stateDir)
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
	for _, column := range event.AllPredictionColumns {
		if field := column.Field(found.Ride); !field.Null() {
			rows = append(rows, []any{column.Name, string(field.AppendTo(nil))})
		}
	}
	return rows
}
