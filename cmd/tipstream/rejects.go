package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/rejects"
)

// mostLatest bounds the rejects that a summary holds in memory.
const mostLatest = 1000

func (a *app) rejectsCommand() *cobra.Command {
	var flags rejectFlags
	cmd := &cobra.Command{
		Use:   "rejects",
		Short: "Sum up the records that were rejected, list them, or send them again",
		Long: `Count the rejects that the output stream holds by reason, topic and cause, and show the
latest. The pipeline may be running, or stopped under --data.`,
		Example: `  tipstream rejects
  tipstream rejects --reason malformed --topic fares --since 2h
  tipstream rejects list > rejects.jsonl
  tipstream rejects retry --dry-run`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.limit > mostLatest {
				return usagef(`--limit may be at most %d: "tipstream rejects list" prints any number`, mostLatest)
			}
			return a.withRejects(cmd.Context(), &flags, func(entries rejects.Entries) error {
				summary, err := rejects.Summarize(entries, flags.limit)
				if err != nil {
					return err
				}
				return a.printRejectSummary(summary)
			})
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().IntVar(&flags.limit, "limit", 10, "show the latest `N`")
	cmd.AddCommand(a.listRejectsCommand(), a.retryCommand())
	return cmd
}

func (a *app) listRejectsCommand() *cobra.Command {
	var flags rejectFlags
	cmd := &cobra.Command{
		Use:   "list",
		Short: "Print every reject, oldest first",
		Long: `Print the rejects that the output stream holds, oldest first. As JSON lines they have their
records, which "tipstream rejects retry FILE" sends once you have mended them.`,
		Example: `  tipstream rejects list --since 1h
  tipstream rejects list --reason malformed > rejects.jsonl`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withRejects(cmd.Context(), &flags, func(entries rejects.Entries) error {
				return a.listRejects(rejects.First(entries, flags.limit))
			})
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().IntVar(&flags.limit, "limit", 0, "print only the first `N`")
	return cmd
}

// withRejects reads the chosen rejects of the pipeline that withBrokers finds.
func (a *app) withRejects(ctx context.Context, flags *rejectFlags, use func(rejects.Entries) error) error {
	filter, err := flags.filter()
	if err != nil {
		return err
	}
	return a.withPipeline(ctx, natsOnly, func(pipeline *stream.Pipeline) error {
		return use(rejects.FromStream(ctx, pipeline.NATS, filter))
	})
}

func (a *app) printRejectSummary(summary *rejects.Summary) error {
	if a.format == formatJSON {
		return printJSON(a.stdout, summary)
	}
	rows := [][]any{{"reason", "topic", "count", "first", "last", "cause"}}
	for _, c := range summary.Causes {
		rows = append(rows, []any{string(c.Reason), c.Topic, c.Count, a.instant(c.First), a.instant(c.Last), c.Cause})
	}
	if a.format == formatCSV {
		return printCSV(a.stdout, rows...)
	}
	if summary.Total == 0 {
		_, err := fmt.Fprintln(a.stdout, "The stream has no such rejects.")
		return err
	}
	if err := printTable(a.stdout, rows...); err != nil {
		return err
	}
	fmt.Fprintf(a.stdout, "\n%s in all.", counted(summary.Total, "reject"))
	if len(summary.Latest) > 0 {
		fmt.Fprint(a.stdout, " The latest:")
	}
	fmt.Fprintln(a.stdout)
	for i := range summary.Latest {
		if err := printReject(a.stdout, &summary.Latest[i]); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) listRejects(entries rejects.Entries) error {
	out := bufio.NewWriterSize(a.stdout, 64<<10)
	show := func(e *rejects.Entry) error { return printReject(out, e) }
	finish := out.Flush
	switch a.format {
	case formatJSON:
		show = func(e *rejects.Entry) error { return printJSON(out, e) }
	case formatCSV:
		rows := newResultWriter(out, formatCSV)
		if err := rows.begin(rejectColumns); err != nil {
			return err
		}
		show = func(e *rejects.Entry) error { return rows.write(a.rejectRow(e)) }
		finish = func() error { return cmp.Or(rows.flush(), out.Flush()) }
	}
	for entry, err := range entries {
		if err == nil {
			err = show(&entry)
		}
		if err != nil {
			return cmp.Or(err, finish())
		}
	}
	return finish()
}

var rejectColumns = []string{
	"time", "reason", "detail", "topic", "partition", "offset", "record", "record_base64", "truncated", "replay",
}

func (a *app) rejectRow(e *rejects.Entry) []any {
	return []any{
		a.instant(e.Time), string(e.Reason), e.Detail, e.Topic, int64(e.Partition), e.Offset,
		e.Record, base64.StdEncoding.EncodeToString(e.RecordBase64), e.Truncated, e.Replay,
	}
}

// printReject shows a reject on one line, and the start of its record on the next.
func printReject(out io.Writer, e *rejects.Entry) error {
	const shownRunes = 160
	record := fmt.Sprintf("%.*s", shownRunes, e.Value())
	if len(record) < len(e.Value()) {
		record += "…"
	}
	line := fmt.Sprintf("%s  %-9s  %s  %s", clock(e.Time), e.Reason, e.Place(), e.Detail)
	_, err := fmt.Fprintf(out, "%s\n    %s\n", printable(line), printable(record))
	return err
}

// instant returns a time for a table or, with its zone, for a CSV file.
func (a *app) instant(t time.Time) string {
	if a.format == formatCSV {
		return t.Format(time.RFC3339Nano)
	}
	return clock(t)
}

// counted returns such as "1,200 trips".
func counted(n int64, noun string) string {
	return humanize.Comma(n) + " " + english.PluralWord(int(n), noun, "")
}
