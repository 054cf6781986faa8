package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/stream/broker"
)

// app holds the shared flags, and where a command reads and writes.
type app struct {
	stdin    io.Reader
	stdout   io.Writer
	progress *progress // which is standard error
	log      *slog.Logger
	flags    *pflag.FlagSet // of the command that is running

	brokers             broker.Config
	data                string
	lake                string
	reference           string
	format              string
	logFormat, logLevel string
	secrets             []*secret
	schemaRegistry      registryFlags
	// file is the pipeline file, with the flags that overrule it.
	file          config.File
	pipelineFlags pipelineFlags
	// kafkaIsStopped is set once the command has opened --data without starting the Kafka there.
	kafkaIsStopped bool
}

func (a *app) addSharedFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&a.brokers.Kafka, "kafka", nil, "Kafka brokers, as `HOST:PORT,...` (default: the embedded one)")
	flags.StringVar(&a.brokers.NATS, "nats", "", "NATS server's `URL` (default: the embedded one)")
	flags.StringVar(&a.brokers.Name, "name", broker.DefaultName, "the pipeline's `NAME`, which prefixes its topics, subjects and state")
	flags.StringVar(&a.brokers.TripsTopic, "trips-topic", "", "the `TOPIC` of trips (default: NAME.trips)")
	flags.StringVar(&a.brokers.FaresTopic, "fares-topic", "", "the `TOPIC` of fares (default: NAME.fares)")
	flags.IntVar(&a.brokers.Partitions, "partitions", 0, "make topics with `N` partitions (default: 4, or enough for the shards)")
	flags.IntVar(&a.brokers.KafkaReplicas, "kafka-replicas", 0, "make topics with `N` replicas (default: the broker's)")
	flags.StringVar(&a.brokers.NATSDomain, "nats-domain", "", "use the JetStream of `DOMAIN`, as through a leaf node")
	flags.IntVar(&a.brokers.NATSReplicas, "nats-replicas", 0, "make streams with `N` replicas (default: 3 in a cluster, or else 1)")
	flags.BoolVar(&a.brokers.ExistingTopics, "existing-topics", false, "never make topics; a worker waits for them")
	choiceVar(flags, &a.brokers.KafkaTimeouts, "kafka-timeouts", "how long to wait for Kafka (default: by its address)",
		broker.UsualTimeouts, broker.EventHubTimeouts)
	a.addSecurityFlags(flags)
	a.pipelineFlags.add(flags)
	a.addRegistryFlags(flags)
	flags.StringVar(&a.data, "data", "tipstream-data", "the `DIR` of the embedded brokers, the state and the lake")
	flags.StringVar(&a.lake, "lake", "", "the Delta lake's `ADDRESS`: a folder, s3://BUCKET/PATH, azblob://CONTAINER/PATH, "+
		"or \""+off+"\" (default: the pipeline's own, under --data)")
	flags.StringVar(&a.reference, "reference", "", "the `DIR` of zones, census tracts and weather")
	choiceVar(flags, &a.format, "format", "print results as a table, JSON lines or CSV (default: a table on a terminal, JSON in a pipe)", formatTable, formatJSON, formatCSV)
	choiceVar(flags, &a.logFormat, "log-format", "write standard error as text or as JSON lines (default: text)", "text", formatJSON)
	choiceVar(flags, &a.logLevel, "log-level", "log nothing less grave than this (default: info)", "debug", "info", "warn", "error")
}

// prepare fills in flags from the environment, and checks the shared ones.
func (a *app) prepare(cmd *cobra.Command) (err error) {
	a.flags = cmd.Flags()
	a.flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag.Name)
		if value := os.Getenv(variable); value != "" && !flag.Changed && flag.Annotations[typedOnly] == nil {
			if setErr := a.flags.Set(flag.Name, value); setErr != nil {
				err = fmt.Errorf("%s: %w", variable, setErr)
			}
		}
	})
	a.openLog()
	if a.format == "" {
		if a.format = formatJSON; isTerminal(a.stdout) {
			a.format = formatTable
		}
	}
	if min(a.brokers.Partitions, a.brokers.KafkaReplicas, a.brokers.NATSReplicas) < 0 {
		return errors.New("--partitions and replicas cannot be negative")
	}
	for _, s := range a.secrets {
		err = cmp.Or(err, s.load())
	}
	err = cmp.Or(err, a.loadPipelineFile())
	_, invalid := a.brokers.Resolve()
	return cmp.Or(err, invalid, cmd.ValidateRequiredFlags())
}

func (a *app) openLog() {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cmp.Or(a.logLevel, "info"))) // The flag takes only what it knows.
	if a.log = slog.New(slog.NewTextHandler(a.progress, &slog.HandlerOptions{Level: level})); a.logFormat == formatJSON {
		a.log = slog.New(slog.NewJSONHandler(a.progress, &slog.HandlerOptions{Level: level}))
	}
	slog.SetDefault(a.log)
}

// typedOnly is the annotation of a flag that the environment does not fill in.
const typedOnly = "typed-only"

func variableOf(flag string) string {
	return "TIPSTREAM_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// off is the value of a flag that turns its feature off.
const off = "off"

// allowBareLake lets --lake stand without a folder, for the default one. The flag
// parser can do that only by refusing "--lake DIR".
func allowBareLake(args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg == "--lake" && (i+1 == len(args) || strings.HasPrefix(args[i+1], "--")) {
			args[i] = "--lake="
		}
	}
	return args
}

// notef tells the user something that is not a result.
func (a *app) notef(format string, args ...any) {
	a.say(slog.LevelInfo, fmt.Sprintf(format, args...))
}

func (a *app) say(level slog.Level, message string) {
	if a.logFormat == formatJSON {
		a.log.Log(context.Background(), level, printable(message))
	} else {
		fmt.Fprintln(a.progress, printable(message))
	}
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// choice is a flag that takes one of a few words.
type choice[T ~string] struct {
	value   *T
	allowed []T
}

func choiceVar[T ~string](flags *pflag.FlagSet, value *T, name, usage string, allowed ...T) {
	flags.Var(choice[T]{value, allowed}, name, usage)
}

func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Type() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(c.allowed), "[]"), " ", "|")
}

func (c choice[T]) Set(word string) error {
	if !slices.Contains(c.allowed, T(word)) {
		return fmt.Errorf("it must be one of %s", c.Type())
	}
	*c.value = T(word)
	return nil
}

// byteSize is a flag such as 10GiB.
type byteSize struct{ bytes *int64 }

func (s byteSize) String() string { return humanize.IBytes(uint64(*s.bytes)) }
func (s byteSize) Type() string   { return "SIZE" }

func (s byteSize) Set(text string) error {
	const least = 1_000_000
	n, err := humanize.ParseBytes(text)
	if err != nil || n != 0 && n < least || n > 1<<60 {
		return errors.New("it must be a size such as 10GiB, of at least 1MB, or 0 for no limit")
	}
	*s.bytes = int64(n)
	return nil
}
