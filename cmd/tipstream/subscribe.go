package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/stream/broker"
)

func (a *app) subscribeCommand() *cobra.Command {
	var sub broker.Subscription
	var count int
	from := "start"
	var feeds []string
	for _, feed := range broker.Feeds {
		feeds = append(feeds, string(feed))
	}
	cmd := &cobra.Command{
		Use:   "subscribe [" + strings.Join(feeds, "|") + "]",
		Short: "Print predictions, or another feed, as they come",
		Example: `  tipstream subscribe --from now
  tipstream subscribe settled --medallion 7A21 --count 1
  tipstream subscribe revised --durable billing
  tipstream subscribe rejects --durable audit`,
		Args:      cobra.MatchAll(cobra.MaximumNArgs(1), cobra.OnlyValidArgs),
		ValidArgs: feeds,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			feed := broker.Predictions
			if len(arguments) > 0 {
				feed = broker.Feed(arguments[0])
			}
			switch {
			case count < 0:
				return usagef("--count cannot be negative")
			case sub.Medallion != "" && !feed.ByMedallion():
				return usagef("%s cannot be chosen by --medallion", feed)
			}
			sub.FromNow = from == "now"
			return a.subscribe(cmd.Context(), feed, sub, count)
		},
	}
	choiceVar(cmd.Flags(), &from, "from", "where to begin", "start", "now")
	cmd.Flags().StringVar(&sub.Medallion, "medallion", "", "only the rides of cab `M`")
	cmd.Flags().StringVar(&sub.Durable, "durable", "", "go on from where the last subscriber of this `NAME` stopped")
	cmd.Flags().IntVar(&count, "count", 0, "exit after `N` messages")
	return cmd
}

// noteStart says so if a subscription has nothing to begin with, or cannot begin at the very start.
func (a *app) noteStart(ctx context.Context, nats *broker.NATS, feed broker.Feed, sub broker.Subscription) {
	extent, _ := nats.Describe(ctx) // The subscription waits for a stream that is not there.
	switch {
	case extent.Last == 0 && a.format == formatTable:
		a.notef("waiting for the first message of the pipeline %q", nats.Name)
	case extent.First > 1 && !sub.FromNow && !nats.Resumes(ctx, feed, sub): // One that resumes is told of any gap.
		a.notef("the stream has dropped its first %d messages; %s", extent.First-1, whereOlder(feed))
	}
}

func whereOlder(feed broker.Feed) string {
	switch feed {
	case broker.Rejects:
		return `"tipstream rejects list" also has those that the embedded NATS has kept`
	case broker.Hourly:
		return `"tipstream report hourly" has every row`
	default:
		return "settled rides are still in the lake"
	}
}

func (a *app) subscribe(ctx context.Context, feed broker.Feed, sub broker.Subscription, count int) error {
	brokers, err := a.clientBrokers()
	if err != nil {
		return err
	}
	nats, err := broker.DialNATS(ctx, brokers)
	if err != nil {
		return err
	}
	defer nats.Close()
	a.noteStart(ctx, nats, feed, sub)
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	show := a.messagePrinter(out, feed)
	var failure error
	for message, err := range nats.Subscriber().Messages(ctx, feed, sub) {
		if ctx.Err() != nil && err != nil {
			break
		}
		if gap, ok := errors.AsType[*broker.GapError](err); ok {
			a.notef("%v", gap)
			continue
		}
		if err == nil {
			err = show(message.Data)
		}
		// A durable's bookmark must not pass a line that is still in the buffer.
		if err == nil && (message.Pending == 0 || sub.Durable != "") {
			err = out.Flush()
		}
		if count--; err != nil || count == 0 {
			failure = err
			break
		}
	}
	return cmp.Or(failure, out.Flush())
}

// messagePrinter returns the function that prints one message of a feed.
func (a *app) messagePrinter(out io.Writer, feed broker.Feed) func(data []byte) error {
	switch {
	case a.format == formatJSON:
		return func(data []byte) error {
			_, err := fmt.Fprintf(out, "%s\n", data)
			return err
		}
	case feed == broker.Hourly:
		hourly, _ := report.Find(report.Hourly) // It is in the catalogue.
		return objectPrinter(newResultWriter(out, a.format), append(report.NewSet().Result(hourly, 0).Columns, "shard"))
	case feed == broker.Rejects && a.format == formatCSV:
		return objectPrinter(newResultWriter(out, a.format), []string{"reason", "detail", "topic", "partition", "offset", "record", "record_base64"})
	case feed == broker.Rejects:
		return decoding(func(r *event.Reject) error {
			_, err := fmt.Fprintln(out, printable(fmt.Sprintf("%-9s  %s[%d]@%d  %s", r.Reason, r.Topic, r.Partition, r.Offset, r.Detail)))
			return err
		})
	case a.format == formatCSV:
		return decoding((&rideCSV{app: a, out: out}).print)
	default:
		return decoding((&rideLines{out: out, withRevision: feed == broker.Revised}).print)
	}
}

// rideCSV prints rides as CSV, each at once.
type rideCSV struct {
	app *app
	out io.Writer

	columns event.Columns[event.Prediction]
	rows    table.Writer[event.Prediction]
	warned  bool
}

func (c *rideCSV) print(ride *event.Prediction) error {
	own := ownColumnsOf(ride)
	if c.rows == nil {
		if err := c.begin(own); err != nil {
			return err
		}
	}
	for _, name := range own {
		if c.columns.Index(name) < 0 && !c.warned {
			c.warned = true
			c.app.notef("later rides have %s, which the header lacks: give the pipeline's --config, or --format json", name)
		}
	}
	if err := c.rows.Write(ride); err != nil {
		return err
	}
	return c.rows.Close()
}

// begin writes the header. Without the pipeline file, only the first ride can say what that must have.
func (c *rideCSV) begin(ofFirstRide []string) (err error) {
	if len(ofFirstRide) > 0 && len(c.app.file.OwnColumns()) == 0 {
		ofFirstRide = append(ofFirstRide, "attributes") // There is a file, and not every ride need have them.
	}
	c.columns = c.app.predictionColumns(ofFirstRide...)
	c.rows, err = table.NewWriter(c.out, table.CSV, c.columns)
	return err
}

func decoding[T any](show func(*T) error) func(data []byte) error {
	return func(data []byte) error {
		var value T
		if err := json.Unmarshal(data, &value); err != nil {
			return err
		}
		return show(&value)
	}
}

// objectPrinter prints some fields of each JSON object, at once.
func objectPrinter(out *resultWriter, columns []string) func(data []byte) error {
	err := out.begin(columns)
	return decoding(func(object *map[string]any) error {
		row := make([]any, len(columns))
		for i, name := range columns {
			row[i] = (*object)[name]
		}
		return cmp.Or(err, out.write(row), out.flush())
	})
}
