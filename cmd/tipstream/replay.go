package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state"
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

` + filesHelp,
		Example: `  tipstream replay trip_data_1.csv trip_fare_1.csv --wait
  tipstream replay yellow_tripdata_2025-01.parquet --speed 60`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			ctx := cmd.Context()
			brokers, err := a.clientBrokers()
			if err := cmp.Or(flags.check(), err); err != nil {
				return err
			}
			inputs, err := a.openFiles(ctx, flags.fileFlags, arguments, "")
			if err != nil {
				return err
			}
			defer inputs.Close()
			plan, err := a.replay(ctx, brokers, inputs, flags.speed, true)
			if err != nil {
				return err
			}
			if !wait {
				return a.printReplays(plan.Replays())
			}
			pipeline, err := a.awaitPipeline(ctx, brokers)
			if err != nil {
				return err
			}
			defer pipeline.Close()
			if err := a.await(ctx, pipeline, plan); err != nil {
				return err
			}
			return a.printStatus(ctx, pipeline)
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().BoolVar(&wait, "wait", false, "return when every row has its outcome, and print the status")
	return cmd
}

// replay sends those of the files that the pipeline has not had. With oneSide,
// trips or fares may go alone, to wait for partners that come another way.
func (a *app) replay(ctx context.Context, brokers broker.Config, inputs *files, speed float64, oneSide bool) (*ingest.Plan, error) {
	spent := func(*broker.Replay) bool { return false }
	if pipeline, err := stream.Open(ctx, brokers); err == nil {
		defer pipeline.Close()
		if brokers, err = withTopicsOf(pipeline, brokers); err != nil {
			return nil, err
		}
		spent = func(replay *broker.Replay) bool {
			left, err := pipeline.Backlog(ctx, replay)
			return err == nil && left.Unread == 0 && left.Waiting == 0
		}
	} else if !errors.Is(err, state.ErrNoPipeline) {
		return nil, err
	}
	kafka, err := broker.DialKafka(ctx, brokers)
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	publisher, err := kafka.Publisher(ctx)
	if err != nil {
		return nil, err
	}
	defer publisher.Close()
	nats, err := broker.DialNATS(ctx, brokers)
	if err != nil {
		return nil, err
	}
	defer nats.Close()

	sorted, err := inputs.Sort(ctx)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	if err := inputs.keepRejects(); err != nil {
		return nil, err
	}
	err = sorted.CheckPairs()
	if lone, ok := errors.AsType[*ingest.LoneError](err); ok && oneSide && !sorted.HasSide(lone.Side.Other()) {
		a.notef("%s holds %s and comes without its %s file: they will wait for their %s until the window ends", lone.File, lone.Side, lone.Side.Other().Half(), lone.Side.Other())
	} else if err != nil {
		return nil, err
	}

	register, err := nats.Replays(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := register.List(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := sorted.Plan(earlier, spent)
	if err != nil {
		return nil, err
	}
	a.noteSkipped(sorted, plan)
	if plan.Replay == nil {
		return plan, nil
	}
	if !plan.Replay.Started.IsZero() {
		a.notef("resuming an interrupted replay, of which at least %s records were sent", humanize.Comma(plan.Replay.Sent))
	}
	replayer := ingest.Replayer{Publisher: publisher, Kafka: kafka, NATS: nats, Register: register, Speed: speed, Progress: a.progress.show}
	defer a.progress.clear()
	if err := replayer.Send(ctx, sorted, plan); ctx.Err() != nil {
		return nil, errInterrupted
	} else if err != nil {
		return nil, fmt.Errorf("%w; the same command goes on from there", err)
	}
	return plan, nil
}

// withTopicsOf sends records where a pipeline reads them.
func withTopicsOf(pipeline *stream.Pipeline, config broker.Config) (broker.Config, error) {
	topics := pipeline.Topics()
	config.TripsTopic, config.FaresTopic = cmp.Or(config.TripsTopic, topics[0]), cmp.Or(config.FaresTopic, topics[1])
	if topics != [2]string{config.TripsTopic, config.FaresTopic} {
		return config, fmt.Errorf("the pipeline %q reads %s and %s: name those topics or none, or choose another --name", config.Name, topics[0], topics[1])
	}
	return config, nil
}

var errInterrupted = errors.New("interrupted: the same command goes on from there")

func (a *app) noteSkipped(sorted *ingest.Sorted, plan *ingest.Plan) {
	for i, reason := range plan.Skipped {
		if reason != "" {
			a.notef("%s is not counted twice: %s", sorted.Files[i].Name, reason)
		}
	}
}

const awaitingWorker = `waiting for a worker: if none is starting, start one with "tipstream run"`

// awaitPipeline opens a pipeline, as soon as a worker has made it.
func (a *app) awaitPipeline(ctx context.Context, brokers broker.Config) (*stream.Pipeline, error) {
	for first := true; ; first = false {
		pipeline, err := stream.Open(ctx, brokers)
		if !errors.Is(err, state.ErrNoPipeline) {
			return pipeline, err
		}
		if first {
			a.notef(awaitingWorker)
		}
		if err := broker.Pause(ctx, time.Second); err != nil {
			return nil, err
		}
	}
}

// await returns when every row of the files has its outcome.
func (a *app) await(ctx context.Context, pipeline *stream.Pipeline, plan *ingest.Plan) error {
	defer a.progress.clear()
	started, noWorker := time.Now(), sync.OnceFunc(func() { a.notef(awaitingWorker) })
	for _, replay := range plan.Replays() {
		total := replay.Trips + replay.Fares
		err := pipeline.Await(ctx, &replay, func(left stream.Backlog) {
			a.progress.show(ingest.Progress{Stage: "joining", Done: max(0, total-left.Unread), Total: total})
			if left.Unowned && time.Since(started) > 3*time.Second {
				noWorker()
			}
		})
		if ctx.Err() != nil {
			return errInterrupted
		} else if err != nil {
			return err
		}
	}
	return nil
}
