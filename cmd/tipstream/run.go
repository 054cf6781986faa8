package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/ingest/replay"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

type runFlags struct {
	processor processorFlags
	replay    replayFlags
	out       string
	stay      bool
}

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [FILE...]",
		Short: "Run the processor, and replay files through it",
		Long: `Join trips with fares, score each ride and publish its prediction. A broker that
--kafka or --nats does not name runs inside this process, durable under --data.
The dashboard, the scoring API and the metrics are at --http.

With files, replay them on free ports, print a summary and exit.

` + filesHelp,
		Example: `  tipstream run trip_data_1.csv trip_fare_1.csv --out predictions.jsonl
  tipstream run
  tipstream run --kafka 127.0.0.1:9092 --nats nats://127.0.0.1:4222`,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if err := cmp.Or(flags.processor.check(), flags.replay.check()); err != nil {
				return err
			}
			if flags.replay.since != "" && len(arguments) == 0 {
				return usagef("--since is for databases: name a table, such as 'postgres://HOST/DATABASE?table=rides'")
			}
			return a.run(cmd.Context(), flags, arguments)
		},
	}
	flags.processor.add(a, cmd.Flags())
	flags.replay.add(cmd.Flags())
	cmd.Flags().StringVar(&flags.out, "out", "", "also write the predictions to `FILE`: .jsonl, .csv or .parquet")
	cmd.Flags().BoolVar(&flags.stay, "stay", false, "go on serving after the files, on the usual ports")
	return cmd
}

func (a *app) run(ctx context.Context, flags runFlags, arguments []string) (err error) {
	var inputs *files
	var paths []string
	if len(arguments) > 0 {
		if inputs, err = a.openFiles(ctx, flags.replay.fileFlags, arguments, flags.out); err != nil {
			return err
		}
		defer inputs.Close()
		paths = inputs.Paths
	}
	var out *outTable[event.Prediction]
	if flags.out != "" {
		if out, err = createTable(a, flags.out, a.predictionColumns(), paths); err != nil {
			return err
		}
		defer out.discard()
	}
	serves := inputs == nil || flags.stay
	if !serves {
		if err := a.keepTimesToFiles(); err != nil {
			return err
		}
	}
	for name, address := range map[string]*string{"kafka-listen": &flags.processor.kafkaListen, "nats-listen": &flags.processor.natsListen, "http": &flags.processor.http} {
		if !serves && !a.flags.Changed(name) {
			*address = embedded.FreePort
		}
	}

	if out != nil {
		if a.flags.Changed("max-stream-size") && flags.processor.worker.MaxStreamBytes != 0 {
			return usagef("--out is read from the stream at the end, so it cannot go with --max-stream-size")
		}
		flags.processor.worker.MaxStreamBytes = 0
		flags.processor.wholeStream = inputs == nil // Only the rides of files can be picked out of the lake.
	}

	p, err := a.startProcessor(ctx, flags.processor)
	if err != nil {
		return err
	}
	defer func() { err = p.close(err) }()
	if inputs != nil {
		if err := a.runFiles(p, inputs, flags, out); err != nil || !serves {
			return err
		}
		out = nil
	}
	a.announce(p)
	<-p.running.Done()
	return a.finish(context.WithoutCancel(ctx), p, out)
}

// finish stops a worker that has been serving, and prints its last status.
func (a *app) finish(ctx context.Context, p *processor, out *outTable[event.Prediction]) error {
	if err := p.stop(); err != nil {
		return err
	}
	if out != nil {
		if extent, err := p.NATS.Describe(ctx); err == nil && extent.First > 1 {
			a.notef("--out lacks the stream's first %d messages, which an earlier run has dropped; %s",
				extent.First-1, whereOlder(broker.Predictions))
		}
		if err := replay.ReadStream(ctx, p.NATS, out.Write); err != nil {
			return err
		}
		if err := out.commit(); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	if err := a.printStatus(ctx, p.Pipeline); err != nil {
		a.notef("stopped; the brokers did not give a last status: %v", err)
	}
	return nil
}

// runFiles replays files through a processor, and prints what came of them.
func (a *app) runFiles(p *processor, inputs *files, flags runFlags, out *outTable[event.Prediction]) error {
	ctx, started := p.running, time.Now()
	// Until the worker has recovered, the stored status may be ahead of the stream.
	for !p.Ready() {
		if err := broker.Pause(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
	before, err := p.Status(ctx)
	if err != nil {
		return err
	}
	job := a.replayJob(p.config, inputs, flags.replay.speed)
	job.Paced = p.embedded.Kafka != ""
	if p.lake != "" {
		job.Rides = &replay.Rides{}
		defer job.Rides.Close()
	}
	plan, err := job.Send(ctx)
	if err == nil {
		err = job.Await(ctx, p.Pipeline, plan)
	}
	a.progress.clear()
	if err != nil {
		return err
	}
	elapsed := time.Since(started)
	status, err := p.Status(ctx)
	if err != nil {
		return err
	}
	result := summary{Ledger: status.Ledger, Lag: status.Lag, Accuracy: status.Accuracy, Model: status.Model, BadRows: inputs.bad}
	result.UnusedColumns = inputs.Unused()
	result.setRate(status.Predictions-before.Predictions, elapsed)
	outcome, err := replay.OutcomeOf(ctx, p.Pipeline, plan)
	if err != nil {
		return err
	}
	result.Replayed = &outcome.ReplayedRides
	a.warnOfDoubleCounts(outcome)
	collector := &replay.Collector{
		NATS:   p.NATS,
		Plan:   plan,
		JoinOn: a.file.JoinOn,
		Recipe: batch.Recipe{Model: p.Model(), Atlas: p.Atlas(), OwnZones: plan.OwnZones},
		Pinned: flags.processor.model != "",
	}
	if p.lake != "" {
		collector.Lake = &replay.Lake{
			Address: p.lake, Rides: job.Rides, CaughtUp: p.AwaitLake, HasForgotten: p.HasForgotten(), Notef: a.notef,
		}
	}
	release := p.HoldStream()
	result.Sample, err = a.collect(ctx, collector, out)
	release()
	if err != nil {
		return err
	}
	if err := inputs.StoreMarks(); err != nil { // Only now does --out have the rows too.
		return err
	}
	if err := a.printSummary(result); err != nil {
		return err
	}
	p.Settle(ctx)
	return nil
}

// collect writes the files' predictions to out, if that is set, and returns a few of them.
func (a *app) collect(ctx context.Context, from *replay.Collector, out *outTable[event.Prediction]) (sample, error) {
	const (
		cause  = "the pipeline already has some of these rides, %v. It predicts a ride only once"
		remedy = `to predict them again, use "tipstream score", or run with another --name and --lake, or another --data`
	)
	var few sample
	if out == nil {
		err := from.Some(ctx, few.offer)
		if mismatch, ok := errors.AsType[*batch.MismatchError](err); ok {
			a.notef(cause+": "+remedy, mismatch)
			return few, nil
		}
		return few, err
	}
	err := from.All(ctx, func(ride *event.Prediction) error {
		few.offer(ride)
		return out.Write(ride)
	})
	if mismatch, ok := errors.AsType[*batch.MismatchError](err); ok {
		return nil, fmt.Errorf(cause+", so --out was not written: "+remedy, mismatch)
	} else if err != nil {
		return nil, err
	}
	return few, out.commit()
}
