package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/config/inspect"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/storage"
)

type inspectFlags struct {
	topics []string
	limit  int
	out    string
}

func (a *app) inspectCommand() *cobra.Command {
	var flags inspectFlags
	cmd := &cobra.Command{
		Use:   "inspect [FILE... | --topic TOPIC]",
		Short: "Show how your files or topics would be read, and draft a pipeline file",
		Long: `Show a few records as they would be read, what is missing and what is left out, and
print a pipeline file to start from. It takes the first rows of files, or the latest
records of topics. Given neither, it takes the pipeline's own topics.

It makes no topic, joins no consumer group, and writes no file but --out.`,
		Example: `  tipstream inspect rides.csv
  tipstream inspect --topic fleet.trips --topic billing.payments --out tipstream.yaml
  tipstream inspect --config tipstream.yaml`,
		RunE: func(cmd *cobra.Command, arguments []string) error {
			const mostShown = 1000
			switch {
			case len(arguments) > 0 && len(flags.topics) > 0:
				return usagef("inspect takes files or topics, not both at once")
			case len(flags.topics) > 2:
				return usagef("a pipeline reads one topic or two, so --topic takes no more")
			case flags.limit < 0 || flags.limit > mostShown:
				return usagef("--limit must be from 0 to %d", mostShown)
			case a.format == formatCSV:
				return usagef("inspect prints a table or JSON")
			}
			report, err := a.inspect(cmd.Context(), flags, arguments)
			if err != nil {
				return err
			}
			return a.printInspection(cmd.Context(), report, flags.out)
		},
	}
	cmd.Flags().StringSliceVar(&flags.topics, "topic", nil, "a Kafka `TOPIC`; give it twice for trips and fares")
	cmd.Flags().IntVar(&flags.limit, "limit", 3, "show `N` records of each")
	cmd.Flags().StringVar(&flags.out, "out", "", "write the pipeline file to `FILE`, which must be new")
	return cmd
}

func (a *app) inspect(ctx context.Context, flags inspectFlags, arguments []string) (*inspect.Report, error) {
	inspector := &inspect.Inspector{
		File:  &a.file,
		Path:  a.pipelineFlags.path,
		Flags: a.pipelineFlags.Flags,
		Shown: flags.limit,
	}
	if len(arguments) == 0 {
		registry, err := a.schemaRegistry.open()
		if err != nil {
			return nil, usagef("--schema-registry: %w", err)
		}
		inspector.Schemas = func(topic config.Topic) (decode.Schemas, error) {
			return schemasOf(registry, topic, "the records")
		}
		if inspector.Brokers, err = a.clientBrokers(); err != nil {
			return nil, err
		}
		return inspector.Topics(ctx, flags.topics)
	}
	options := a.fileOptions()
	options.FirstRows = 10_000 // A database's table is not copied whole for a sample.
	inputs, err := ingest.Open(ctx, arguments, options)
	// A folder whose columns have only other names seems to hold no taxi data.
	if err != nil && ctx.Err() == nil && !slices.Contains(arguments, "-") {
		options.AnyTable = true
		inputs, err = ingest.Open(ctx, arguments, options)
	}
	if err != nil {
		return nil, err
	}
	defer inputs.Close()
	a.progress.clear()
	return inspector.Files(ctx, inputs.Sources)
}

func (a *app) printInspection(ctx context.Context, report *inspect.Report, out string) error {
	if out != "" {
		if err := writeNew(ctx, out, report.PipelineFile); err != nil {
			return err
		}
		defer a.notef("wrote the pipeline file to %s: check its guesses, and use it with --config", out)
	}
	if a.format == formatJSON {
		return printJSON(a.stdout, report)
	}
	for _, source := range report.Sources {
		a.printSource(source)
	}
	_, err := fmt.Fprint(a.stdout, report.PipelineFile)
	return err
}

// writeNew replaces no file, since that may be one that the user has edited.
func writeNew(ctx context.Context, path, text string) error {
	if exists, err := storage.Exists(ctx, path); err != nil {
		return err
	} else if exists {
		return fmt.Errorf("%s exists: remove it, or choose another --out", path)
	}
	return storage.WriteFile(ctx, path, []byte(text))
}

func (a *app) printLine(format string, args ...any) {
	fmt.Fprintln(a.stdout, printable(fmt.Sprintf(format, args...)))
}

func (a *app) printSource(source *inspect.Source) {
	heading := source.Name + ", as " + source.Holds
	if source.Alike > 0 {
		heading += " (and " + english.Plural(source.Alike, "more file", "") + " with these columns)"
	}
	a.printReading(heading, &source.Reading)
	list := func(title string, names []string) {
		if len(names) > 0 {
			a.printLine("%s: %s.", title, strings.Join(names, ", "))
		}
	}
	list("Missing", source.Missing)
	list("Missing, but optional", source.Optional)
	list("No record has what these read", source.Idle)
	if len(source.LeftOut) > 0 {
		a.printLine("Left out:")
		var rows [][]any
		for _, field := range source.LeftOut {
			rows = append(rows, []any{"  " + field.Name, field.Example})
		}
		_ = printTable(a.stdout, rows...) // The last write meets the same error.
	}
	if source.Drafted != nil {
		a.printReading("With the pipeline file below", source.Drafted)
	}
	if source.Note != "" {
		a.printLine("%s", source.Note)
	}
	a.printLine("")
}

func (a *app) printReading(heading string, reading *inspect.Reading) {
	switch {
	case reading.Sampled > 0:
		a.printLine("%s: %d of %s can be read.", heading, reading.Readable, english.Plural(reading.Sampled, "record", ""))
	case reading.Error != "":
		a.printLine("%s: nothing can be read.", heading)
	default:
		a.printLine("%s: no record holds a ride.", heading)
	}
	for _, record := range reading.Records {
		a.printLine("  %s: %s%s", record.Place, record.Read, record.Error)
	}
	if reading.Error != "" {
		a.printLine("  %s", reading.Error)
	}
}
