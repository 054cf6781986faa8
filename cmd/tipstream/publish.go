package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest/replay"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

func (a *app) publishCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "publish trips|fares",
		Short: "Send JSON lines from standard input to Kafka",
		Long: `Send each line of standard input to Kafka as one trip or fare, keyed by its
medallion. A bad line is named and left out, the rest is sent, and the exit code is 1.
A line in our own shape works whatever the pipeline file maps. With --config, a line
may also be in the shape of the topic's own records.

A tip is a fare that has the ride's medallion, hack_license and pickup_datetime, and
tip_amount. To correct a ride, send its trip or fare again with the new values,
within the pipeline's --remember (7 days).`,
		Example: `  tipstream publish trips < trips.jsonl
  echo '{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48","fare_amount":6.5}' | tipstream publish fares`,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		ValidArgs: []string{event.Trips.String(), event.Fares.String()},
		RunE: func(cmd *cobra.Command, arguments []string) error {
			side := event.Trips
			if arguments[0] == event.Fares.String() {
				side = event.Fares
			}
			return a.publish(cmd.Context(), side)
		},
	}
}

// publishBatch is the most records that go to Kafka in one call.
const publishBatch = 10_000

func (a *app) publish(ctx context.Context, side event.Side) error {
	brokers, err := a.clientBrokers()
	if err != nil {
		return err
	}
	topic := a.file.Topics[side].Topic
	// Publishing needs no NATS, but one that is named knows the pipeline's topics and its key.
	if brokers.NATS != "" {
		if pipeline, err := stream.Open(ctx, brokers); err == nil {
			defer pipeline.Close()
			if brokers, err = replay.WithTopicsOf(pipeline, brokers); err != nil {
				return err
			}
			if _, topic.JoinOn, err = pipeline.Reading(ctx); err != nil {
				return err
			}
		}
	}
	publisher, err := broker.NewPublisher(ctx, brokers)
	if err != nil {
		return err
	}
	defer publisher.Close()
	topics, _ := brokers.Resolve() // The names have been checked.

	// Reading runs ahead, so a batch is whatever came while the last was sent.
	records := make(chan broker.Record, publishBatch)
	lines := broker.NewLines(topic, side, topics.OneTopic())
	noun := side.Half()
	if topics.OneTopic() {
		noun = "record"
	}
	var bad int
	var readErr error
	go func() {
		defer close(records)
		readErr = eachLine(a.stdin, func(number int, line []byte) {
			switch record, err := lines.Record(ctx, line); {
			case err == nil:
				records <- record
			case !errors.Is(err, decode.ErrNoRide):
				bad++
				a.notef("line %d: %v", number, err)
			}
		})
	}()
	for sent := 0; ; {
		var batch []broker.Record
		select {
		case <-ctx.Done():
			return fmt.Errorf("interrupted after %s", english.Plural(sent, noun, ""))
		case first, more := <-records:
			if !more {
				if a.notef("sent %s to %s", english.Plural(sent, noun, ""), topics.Topic(side)); bad > 0 && readErr == nil {
					return fmt.Errorf("%s left out", english.Plural(bad, "bad line", ""))
				}
				return readErr
			}
			for batch = append(batch, first); len(records) > 0 && len(batch) < publishBatch; {
				batch = append(batch, <-records)
			}
		}
		if err := publisher.Publish(ctx, batch); err != nil {
			return fmt.Errorf("after %s: %w", english.Plural(sent, noun, ""), err)
		}
		sent += len(batch)
	}
}

// eachLine passes on a copy of each line that is not blank. Of a line that is
// too long to publish, it keeps only enough to show that.
func eachLine(in io.Reader, visit func(number int, line []byte)) error {
	text := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), broker.MaxPublishBytes+1024)
	for number := 1; ; number++ {
		line, err := text.ReadSlice('\n')
		if err == nil || errors.Is(err, io.EOF) {
			line = bytes.TrimSpace(line)
		}
		if len(line) > 0 {
			visit(number, bytes.Clone(line))
		}
		for errors.Is(err, bufio.ErrBufferFull) {
			_, err = text.ReadSlice('\n')
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("reading line %d: %w", number, err)
		}
	}
}
