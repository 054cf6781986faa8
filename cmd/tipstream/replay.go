package main

import (
	"context"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/ingest/replay"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// replayFlags are the flags of every command that sends files to Kafka.
type replayFlags struct {
	fileFlags
	speed float64
}

func (f *replayFlags) add(flags *pflag.FlagSet) {
	f.fileFlags.add(flags)
	f.addSince(flags)
	flags.Float64Var(&f.speed, "speed", 0, "replay `N` seconds of pickups a second (default: flat out)")
}

func (f *replayFlags) check() error {
	if f.speed < 0 || math.IsNaN(f.speed) {
		return usagef("--speed cannot be negative")
	}
	return nil
}

func (a *app) replayCommand() *cobra.Command {
	var flags replayFlags
	var wait bool
	cmd := &cobra.Command{
		Use:   "replay FILE...",
		Short: "Send historical files to Kafka in time order",
		Long: `Send historical files to Kafka in order of pickup. A replay that was interrupted
goes on where it stopped, and a file that has been replayed is not sent again.
A ride that the pipeline already has, from any file, is not counted twice.

` + filesHelp,
		Example: `  tipstream replay trip_data_1.csv trip_fare_1.csv --wait
  tipstream replay yellow_tripdata_2025-01.parquet --speed 60
  tipstream replay 'postgres://reader@db.example/fleet?table=rides' --since id`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.replay(cmd.Context(), flags, arguments, wait)
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().BoolVar(&wait, "wait", false, "return when every row has its outcome, and print the status")
	return cmd
}

func (a *app) replay(ctx context.Context, flags replayFlags, arguments []string, wait bool) error {
	if err := flags.check(); err != nil {
		return err
	}
	brokers, err := a.clientBrokers()
	if err != nil {
		return err
	}
	inputs, err := a.openFiles(ctx, flags.fileFlags, arguments, "")
	if err != nil {
		return err
	}
	defer inputs.Close()
	job := a.replayJob(brokers, inputs, flags.speed)
	job.OneSide = true
	plan, err := job.Send(ctx)
	a.progress.clear()
	if err != nil {
		return err
	}
	if err := inputs.StoreMarks(); err != nil { // Kafka has the rows.
		return err
	}
	if !wait {
		outcome, err := job.EarlyOutcome(ctx, plan)
		if err != nil {
			return err
		}
		a.notef("%s", describeOutcome(outcome))
		a.warnOfDoubleCounts(outcome)
		var replays []stream.Replay
		for _, sent := range plan.Replays() {
			replays = append(replays, stream.Replay{Replay: sent})
		}
		return a.printReplays(replays)
	}

	pipeline, err := job.AwaitPipeline(ctx)
	if err != nil {
		return err
	}
	defer pipeline.Close()
	err = job.Await(ctx, pipeline, plan)
	a.progress.clear()
	if err != nil {
		return err
	}
	outcome, err := replay.OutcomeOf(ctx, pipeline, plan)
	if err != nil {
		return err
	}
	a.notef("%s", describeOutcome(outcome))
	a.warnOfDoubleCounts(outcome)
	return a.printStatus(ctx, pipeline)
}

func describeOutcome(outcome replay.Outcome) string {
	const later = `"tipstream status" will say how many rides were already known and how many are new`
	switch {
	case outcome.Unread == 0:
		return describeRides(outcome.ReplayedRides)
	case outcome.Known+outcome.New == 0:
		return "Once a worker has read the files, " + later + "."
	default:
		return "So far: " + describeRides(outcome.ReplayedRides) + " In the end, " + later + "."
	}
}

func describeRides(rides stream.ReplayedRides) string {
	text := fmt.Sprintf("Rides of these files that were already known: %s; new: %s.",
		humanize.Comma(rides.Known), humanize.Comma(rides.New))
	if rides.Differing > 0 {
		text += fmt.Sprintf(` Records with other values than their rides have: %s. A file does not revise a ride; `+
			`"tipstream rejects list" shows the fields.`, humanize.Comma(rides.Differing))
	}
	return text
}

func (a *app) replayJob(brokers broker.Config, inputs *files, speed float64) *replay.Job {
	return &replay.Job{
		Brokers:     brokers,
		Server:      a.brokers.NATSAddress(),
		Inputs:      inputs.Inputs,
		JoinOn:      a.file.JoinOn,
		Speed:       speed,
		KeepBadRows: inputs.keepRejects,
		Notef:       a.notef,
	}
}

func (a *app) warnOfDoubleCounts(outcome replay.Outcome) {
	if outcome.ForgottenIDs > 0 && outcome.New > 0 {
		a.notef("To keep within --max-state-size, the pipeline has forgotten %s rides of files. "+
			"Any of them that came again is counted twice.", humanize.Comma(outcome.ForgottenIDs))
	}
	if outcome.MayBeCorrections {
		a.notef("Rows with no medallion are told apart by their values alone, so any of the %s new rides "+
			"that corrects an earlier row is counted beside it.", humanize.Comma(outcome.New))
	}
}
