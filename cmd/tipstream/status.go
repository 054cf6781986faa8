package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the ledger, lag, workers, sinks, replays and accuracy",
		Long:  "Show the state of a running pipeline, or of a stopped one under --data.",
		Example: `  tipstream status
  tipstream status --data tipstream-data --format json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withPipeline(cmd.Context(), kafkaEnds, func(pipeline *stream.Pipeline) error {
				return a.printStatus(cmd.Context(), pipeline)
			})
		},
	}
}

func (a *app) printStatus(ctx context.Context, pipeline *stream.Pipeline) error {
	status, err := pipeline.Status(ctx)
	switch {
	case err != nil:
		return err
	case a.format == formatJSON:
		return printJSON(a.stdout, status)
	case a.format == formatCSV:
		return printCSV(a.stdout, ledgerRows(status.Ledger)...)
	}
	if err := printTable(a.stdout, ledgerRows(status.Ledger)...); err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "\n%s predictions, %s settled; lag %s; model %s.\n",
		humanize.Comma(status.Predictions), humanize.Comma(status.Settled), humanize.Comma(status.Lag), printable(cmp.Or(status.Model, "none yet")))
	if misplaced := status.Trips.Misplaced + status.Fares.Misplaced; misplaced > 0 {
		fmt.Fprintf(a.stdout, "%s records were misplaced, in another shard than murmur2 gives their medallion: they join only if their partners were too.\n", humanize.Comma(misplaced))
	}
	if recent := status.RecentRejects; recent.Many() {
		fmt.Fprintf(a.stdout, "%s of the last %s records were rejected. The commonest cause is %s.\n",
			humanize.Comma(recent.Rejected), humanize.Comma(recent.Read), printable(recent.CommonestCause))
	}
	a.printLeftOut(status)
	if status.Dropped > 0 {
		fmt.Fprintf(a.stdout, "The stream has dropped its first %s messages.\n", humanize.Comma(int64(status.Dropped)))
	}
	a.printRemembered(status.Remembered)
	printAccuracy(a.stdout, status.Accuracy)
	if status.Recent.Rides > 0 {
		fmt.Fprintf(a.stdout, "On the last %s, the prediction is %s.\n", cardRides(status.Recent), errorsOf(status.Recent))
	}
	a.printLearner(status.Learner)
	a.printLake(status.Lake)
	a.printSinks(status.Sinks)
	a.printIncidents(status.Incidents)

	rows := [][]any{{}, {"shard", "worker", "checkpoint", "paused"}}
	for _, shard := range status.Shards {
		rows = append(rows, []any{shard.Shard, cmp.Or(shard.Worker, "none"), clock(shard.Checkpoint), cmp.Or(shard.Paused, "-")})
	}
	if err := printTable(a.stdout, rows...); err != nil || len(status.Replays) == 0 {
		return err
	}
	fmt.Fprintln(a.stdout)
	return a.printReplays(status.Replays)
}

func (a *app) printLeftOut(status *stream.Status) {
	if skipped := status.Trips.Skipped + status.Fares.Skipped; skipped > 0 {
		fmt.Fprintf(a.stdout, "Tombstones, deletes and header lines, which hold no ride: %s.\n", humanize.Comma(skipped))
	}
	for _, side := range event.Sides {
		if names := *status.Unused.Side(side); len(names) > 0 {
			fmt.Fprintf(a.stdout, "Fields of %s that are not used: %s.\n", side, printable(strings.Join(names, ", ")))
		}
	}
}

func (a *app) printRemembered(remembered operators.Remembered) {
	fmt.Fprintf(a.stdout, "The state is %s. Settled rides that it remembers: %s whole, and %s by id alone.\n",
		humanize.IBytes(uint64(remembered.Bytes)), humanize.Comma(remembered.Rides), humanize.Comma(remembered.IDs))
	if early := remembered.ForgottenEarly; early > 0 {
		fmt.Fprintf(a.stdout, "Rides and ids forgotten early, to keep within --max-state-size: %s.\n", humanize.Comma(early))
	}
}

func (a *app) printLake(lake *stream.Lake) {
	if lake == nil {
		return
	}
	fmt.Fprintf(a.stdout, "The lake %s has %s rides, at version %d.\n",
		printable(lake.Path), humanize.Comma(lake.Rides), lake.Version)
	if lake.RevisionsLeftOut > 0 {
		fmt.Fprintf(a.stdout, "Revisions left out, of rides that it does not have: %d.\n", lake.RevisionsLeftOut)
	}
	if lake.SetAside > 0 {
		fmt.Fprintf(a.stdout, "Messages that it could not read, in its folder _set_aside: %d.\n", lake.SetAside)
	}
}

func (a *app) printSinks(sinks []stream.Sink) {
	for _, sink := range sinks {
		progress := "up to date"
		if sink.Lag > 0 {
			progress = humanize.Comma(int64(sink.Lag)) + " messages behind"
		}
		fmt.Fprintf(a.stdout, "Sink %s: %s.\n", printable(sink.Name), progress)
		if sink.Paused != "" {
			fmt.Fprintf(a.stdout, "It is paused: %s\n", printable(sink.Paused))
		}
	}
}

func (a *app) printIncidents(incidents state.Incidents) {
	if incidents.Count > 0 {
		fmt.Fprintf(a.stdout, "Incidents: %d, most lately:\n", incidents.Count)
	}
	for _, incident := range incidents.Latest {
		fmt.Fprintf(a.stdout, "  %s  %s\n", clock(incident.Time), printable(incident.What))
	}
}

func (a *app) printLearner(learner *state.Learner) {
	switch {
	case learner == nil:
	case learner.Learns == string(model.TeachNone):
		fmt.Fprintln(a.stdout, "Learning is off.")
	case learner.Paused != "":
		fmt.Fprintf(a.stdout, "The learner is paused: %s.\n", printable(learner.Paused))
	default:
		fmt.Fprintf(a.stdout, "The learner, with --learn %s, has learned from %s card rides",
			printable(learner.Learns), humanize.Comma(int64(learner.Rides)))
		if learner.Skipped > 0 {
			fmt.Fprintf(a.stdout, ", and passed over %s messages to keep up", humanize.Comma(int64(learner.Skipped)))
		}
		fmt.Fprintln(a.stdout, ".")
	}
}

func (a *app) printReplays(replays []stream.Replay) error {
	rows := [][]any{{"replay", "trips", "fares", "bad_rows", "sent", "started", "finished", "files", "known", "new"}}
	for _, r := range replays {
		if a.format == formatJSON {
			if err := printJSON(a.stdout, r); err != nil {
				return err
			}
		}
		var names []string
		for _, file := range r.Files {
			names = append(names, file.Name)
		}
		var known, fresh any = "-", "-"
		if r.Rides != nil {
			known, fresh = r.Rides.Known, r.Rides.New
		}
		rows = append(rows, []any{
			r.ID, r.Trips, r.Fares, r.Rejected, r.Sent, clock(r.Started), clock(r.Finished), strings.Join(names, " "),
			known, fresh,
		})
	}
	switch a.format {
	case formatCSV:
		return printCSV(a.stdout, rows...)
	case formatTable:
		return printTable(a.stdout, rows...)
	}
	return nil
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format(time.DateTime)
}
