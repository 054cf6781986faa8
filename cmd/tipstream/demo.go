package main

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

func (a *app) demoCommand() *cobra.Command {
	flags := processorFlags{kafkaInMemory: !embedded.KafkaCanUseDisk}
	feed := synthetic.Config{Live: true, Late: 0.05, Repeats: 0.002, Missing: 0.002}
	var rate float64
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run everything in one process, fed by synthetic rides",
		Long: `Run both brokers, the processor and a fleet of synthetic cabs in one process and
a temporary folder. A few halves come late, twice or never, as real ones do.
Open the dashboard in a browser. "subscribe", "publish" and "status" reach it from
another terminal.`,
		Example: `  tipstream demo
  tipstream demo --rides 2000 --rate 1000`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case len(a.brokers.Kafka) > 0 || a.brokers.NATS != "":
				return usagef("the demo keeps its synthetic rides away from real brokers: leave out --kafka and --nats")
			case !(rate > 0) || feed.Rides < 0:
				return usagef("--rate must be above 0, and --rides cannot be negative")
			}
			if err := flags.check(); err != nil {
				return err
			}
			feed.Start = event.At(time.Now())
			return a.demo(cmd.Context(), flags, feed, rate)
		},
	}
	flags.add(a, cmd.Flags())
	// A variable that is meant for "run" would put synthetic rides in a real table.
	cmd.Flags().Lookup("sink").Annotations = map[string][]string{typedOnly: {}}
	cmd.Flags().Float64Var(&rate, "rate", 200, "send `N` rides a second")
	cmd.Flags().IntVar(&feed.Rides, "rides", 0, "stop after `N` rides (default: at Ctrl-C)")
	cmd.Flags().Uint64Var(&feed.Seed, "seed", 1, "one `SEED` gives one set of rides")
	return cmd
}

func (a *app) demo(ctx context.Context, flags processorFlags, feed synthetic.Config, rate float64) (err error) {
	dir, err := os.MkdirTemp("", "tipstream-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Synthetic rides stay out of a real lake, and of the pipeline file's sinks.
	a.data, a.lake, a.file.Sinks = dir, "", nil
	flags.worker.Learn.Synthetic = true
	p, err := a.startProcessor(ctx, flags)
	if err != nil {
		return err
	}
	defer func() { err = p.close(err) }()
	a.announce(p)
	a.notef("These rides are synthetic. A few of their predictions follow; the real tips come seconds later.")

	running, done := context.WithCancel(p.running)
	defer done()
	parts, running := errgroup.WithContext(running)
	parts.Go(func() error { return unlessEnded(running, a.showSome(running, p)) })
	parts.Go(func() error { defer done(); return unlessEnded(running, drive(running, p, feed, rate)) })
	if err := parts.Wait(); err != nil {
		return err
	}
	return a.finish(context.WithoutCancel(ctx), p, nil)
}

// unlessEnded drops the error of work that was told to stop.
func unlessEnded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// drive publishes a feed at a steady rate, and waits for all of it to be read.
func drive(ctx context.Context, p *processor, feed synthetic.Config, rate float64) error {
	publisher, err := broker.NewPublisher(ctx, p.config)
	if err != nil {
		return err
	}
	defer publisher.Close()
	var batch []broker.Record
	due, step := time.Now(), time.Duration(float64(time.Second)/rate)
	for events := range synthetic.Turns(feed) {
		for _, e := range events {
			batch = append(batch, e.Record())
		}
		const tick = 20 * time.Millisecond
		if due = due.Add(step); time.Until(due) > tick || len(batch) >= publishBatch {
			if err := cmp.Or(publisher.Publish(ctx, batch), broker.Pause(ctx, time.Until(due))); err != nil {
				return err
			}
			batch = nil
		}
	}
	if err := publisher.Publish(ctx, batch); err != nil {
		return err
	}
	ends, err := p.Kafka.Ends(ctx)
	if err != nil {
		return err
	}
	return p.Await(ctx, &broker.Replay{Offsets: ends}, func(stream.Backlog) {})
}

// showSome prints predictions at a rate that a person can follow.
func (a *app) showSome(ctx context.Context, p *processor) error {
	show, shown := a.messagePrinter(a.stdout, broker.Predictions), time.Time{}
	for message, err := range p.NATS.Subscriber().Messages(ctx, broker.Predictions, broker.Subscription{}) {
		if err == nil && time.Since(shown) > 400*time.Millisecond {
			shown, err = time.Now(), show(message.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
