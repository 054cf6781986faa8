package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/replay"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/rejects"
)

func (a *app) retryCommand() *cobra.Command {
	var flags rejectFlags
	var retry rejects.Retry
	cmd := &cobra.Command{
		Use:   "retry [FILE]",
		Short: "Send rejected records to Kafka again, after a fix",
		Long: `Send the records of rejects to the pipeline's topics again. They come from the output
stream, or from a file that "tipstream rejects list" wrote and you have mended. The
file - is standard input. Malformed records are read by the pipeline file in --config,
so mending that file may be enough.

Duplicates are sent only if --reason names them. A record is left out if its ride has its
values already, has been given newer ones, or is too old to be revised. One that is still
malformed, or cannot be had whole, is left out too, and then the exit code is 1.`,
		Example: `  tipstream rejects retry --reason unmatched --since 2d --dry-run
  tipstream rejects retry mended.jsonl`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			return a.retry(cmd.Context(), retry, &flags, arguments)
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().IntVar(&flags.limit, "limit", 0, "take only the first `N` rejects")
	cmd.Flags().BoolVar(&retry.DryRun, "dry-run", false, "say what would be sent, and send nothing")
	cmd.Flags().BoolVar(&retry.Live, "live", false, "send records of replayed files as live ones, which can revise rides")
	cmd.Flags().BoolVar(&retry.Force, "force", false, "send records without comparing them with their rides")
	return cmd
}

func (a *app) retry(ctx context.Context, retry rejects.Retry, flags *rejectFlags, arguments []string) error {
	filter, err := flags.filter()
	if err != nil {
		return err
	}
	retry.Duplicates = slices.Contains(filter.Reasons, event.Duplicate)
	var file io.ReadSeeker
	if len(arguments) > 0 {
		var release func()
		if file, release, err = a.openWhole(ctx, arguments[0]); err != nil {
			return err
		}
		defer release()
	}
	return a.withTopics(ctx, func(pipeline *stream.Pipeline, kafka *broker.Kafka) error {
		retry.NATS, retry.Kafka = pipeline.NATS, kafka
		if retry.Remember, err = pipeline.Remember(ctx); err != nil {
			return err
		}
		if retry.Reader, err = a.rejectReader(ctx, pipeline, kafka.OneTopic()); err != nil {
			return err
		}
		if a.lake != off {
			retry.OpenLake = func(ctx context.Context) (*lake.Table, error) { return a.openLakeOf(ctx, pipeline) }
		}
		retry.AskJoin = func(ctx context.Context, keys []event.Key) ([]event.Prediction, error) {
			return pipeline.LookUpOpen(ctx, keys, &stream.Checkpoints{StateDir: a.stateDir("")})
		}
		entries := rejects.FromStream(ctx, pipeline.NATS, filter)
		if file != nil {
			entries = rejects.FromFile(file, pipeline.Topics(), filter)
		}
		result, err := retry.Run(ctx, rejects.First(entries, flags.limit))
		if err != nil {
			if !retry.DryRun && result.Trips+result.Fares > 0 {
				a.notef("sent at least %s; the same command sends the rest", halvesOf(result))
			}
			return err
		}
		if err := a.printRetry(result, pipeline.Topics()); err != nil {
			return err
		}
		return a.adviseOnRetry(result, retry.Reader.LacksMapping)
	})
}

func (a *app) openLakeOf(ctx context.Context, pipeline *stream.Pipeline) (*lake.Table, error) {
	table, err := pipeline.OpenLake(ctx, a.lake)
	if err != nil {
		return nil, fmt.Errorf("%w; name it with --lake, or give --lake off to compare only with the stream", err)
	}
	return table, nil
}

func (a *app) rejectReader(ctx context.Context, pipeline *stream.Pipeline, oneTopic bool) (*rejects.Reader, error) {
	if err := a.adoptReading(ctx, pipeline); err != nil {
		return nil, err
	}
	mapped, err := pipeline.Mapped(ctx)
	if err != nil {
		return nil, err
	}
	topics, err := a.topics()
	if err != nil {
		return nil, err
	}
	reader := rejects.NewReader(topics, oneTopic)
	reader.LacksMapping = mapped && !a.flags.Changed("config") && a.file.Digest() == ""
	return reader, nil
}

// withTopics opens the pipeline that withBrokers finds, and the topics that it reads.
func (a *app) withTopics(ctx context.Context, use func(*stream.Pipeline, *broker.Kafka) error) error {
	return a.withBrokers(bothBrokers, func(config broker.Config) error {
		pipeline, err := stream.Open(ctx, config)
		if err != nil {
			return err
		}
		defer pipeline.Close()
		if config, err = replay.WithTopicsOf(pipeline, config); err != nil {
			return err
		}
		config.ExistingTopics = true // Any that had to be made would not be the pipeline's.
		kafka, err := broker.DialKafka(ctx, config)
		if err != nil {
			return err
		}
		defer kafka.Close()
		return use(pipeline, kafka)
	})
}

// openWhole opens a file that can be read twice. It copies a pipe to its end first, so a command that feeds
// the pipe has also let go of the folder of a stopped pipeline.
func (a *app) openWhole(ctx context.Context, path string) (_ io.ReadSeeker, release func(), err error) {
	if storage.IsRemote(path) {
		object, err := storage.Open(ctx, path)
		if err != nil {
			return nil, nil, err
		}
		return object, func() { _ = object.Close() }, nil
	}
	source := a.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, nil, err
		}
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, func() { _ = file.Close() }, nil
		}
		defer file.Close()
		source = file
	}
	spool, err := os.CreateTemp("", "tipstream-rejects-")
	if err != nil {
		return nil, nil, err
	}
	release = func() {
		_ = spool.Close()
		_ = os.Remove(spool.Name())
	}
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(spool, source)
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		release()
		return nil, nil, fmt.Errorf("reading %s: %w", path, err)
	}
	return spool, release, nil
}

func halvesOf(result *rejects.Result) string {
	return counted(result.Trips, "trip") + " and " + counted(result.Fares, "fare")
}

func (a *app) printRetry(result *rejects.Result, topics [2]string) error {
	if a.format == formatJSON {
		return printJSON(a.stdout, result)
	}
	var leftOut [][]any
	for _, left := range result.LeftOut {
		leftOut = append(leftOut, []any{string(left.Why), left.Topic, left.Count, left.Example, left.Cause})
	}
	verb, outcome := "Sent", "sent"
	if result.DryRun {
		verb, outcome = "Would send", "would_send"
	}
	if a.format == formatCSV {
		return printCSV(a.stdout, append([][]any{
			{"outcome", "topic", "count", "example", "cause"},
			{outcome, topics[event.Trips], result.Trips, nil, nil},
			{outcome, topics[event.Fares], result.Fares, nil, nil},
		}, leftOut...)...)
	}
	_, err := fmt.Fprintf(a.stdout, "%s %s to %s and %s to %s.\n", verb,
		counted(result.Trips, "trip"), topics[event.Trips], counted(result.Fares, "fare"), topics[event.Fares])
	if err != nil || len(leftOut) == 0 {
		return err
	}
	return printTable(a.stdout, append([][]any{{}, {"left out", "topic", "count", "example", "cause"}}, leftOut...)...)
}

// adviseOnRetry says how to send what was left out. It returns an error if any record needs mending.
func (a *app) adviseOnRetry(result *rejects.Result, lacksMapping bool) error {
	if result.Count(rejects.Duplicate) > 0 {
		a.notef("to send duplicates, give --reason duplicate")
	}
	if result.Count(rejects.Superseded) > 0 {
		a.notef("to send superseded records, and overwrite the newer values of their rides, give --force")
	}
	if result.Count(rejects.Forgotten) > 0 {
		a.notef("to send the records of forgotten rides, which may then be counted twice, give --force")
	}
	if malformed := result.Count(rejects.Malformed); malformed > 0 && lacksMapping {
		return errors.New(counted(malformed, "record") + " cannot be read without the pipeline's --config")
	}
	unfit := result.Count(rejects.Malformed) + result.Count(rejects.Truncated)
	if unfit == 0 {
		return nil
	}
	return errors.New(counted(unfit, "record") + ` must be mended first: run "tipstream rejects list > FILE", ` +
		`edit the file, and run "tipstream rejects retry FILE"`)
}
