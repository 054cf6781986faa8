// Command bench measures tipstream against real brokers, which it starts and
// stops itself. Run it from the root of the repository, on Linux, with nothing
// else running. With no argument it compares tipstream with Kafka Streams and Flink:
//
//	go run ./bench
//
// The same in ten minutes, with fewer rides and one round:
//
//	go run ./bench quick
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

func main() {
	log.SetFlags(log.Ltime)
	var b bench
	b.addFlags()
	flag.Parse()
	chosen := flag.Args()
	switch {
	case len(chosen) == 0:
		chosen = []string{"drain", "latency", "score"}
	case chosen[0] == "quick":
		chosen = slices.Concat(quickBenchmarks, chosen[1:])
		setDefaults(quickFlags)
	}
	if err := b.check(chosen); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.with(ctx, func(ctx context.Context) error { return b.run(ctx, chosen) })
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// "quick" stands for these benchmarks, with these flags.
var (
	quickBenchmarks = []string{"drain", "score", "embedded"}
	quickFlags      = map[string]string{"rides": "1000000", "rounds": "1", "kafka-streams": "heap,1", "flink": "heap,1"}
)

func (b *bench) addFlags() {
	const settings = " `STATE,THREADS`, such as heap,1 or rocksdb,2 (default: try them all, and take the fastest)"
	flag.IntVar(&b.rides, "rides", 3_000_000, "the size of the backlog")
	flag.IntVar(&b.rounds, "rounds", 3, "how often each contender runs; the median counts")
	flag.IntVar(&b.rate, "rate", 10_000, "the rides a second at which reverse sends its bulk; the worker must keep up")
	flag.IntVar(&b.port, "port", 29092, "the first of three free ports")
	flag.BoolVar(&b.peers, "peers", true, "whether Kafka Streams and Flink take part")
	flag.Func("kafka-streams", "run Kafka Streams with this"+settings, b.kafkaStreams.parse)
	flag.Func("flink", "run Flink with this"+settings, b.flink.parse)
	flag.StringVar(&b.against, "against", "", "another build of tipstream, whose `binary` takes part too")
	flag.StringVar(&b.chart, "chart", "", "draw the drain's figures in this SVG `file`")
	flag.StringVar(&b.profileFile, "profile", "cpu.pprof", "the `file` that profile writes")
	flag.StringVar(&b.historyFiles, "history", "", "the file or `folder` of real rides that history replays")
	flag.StringVar(&b.reference, "reference", "", "the `folder` of zones, census tracts and weather for history")
	flag.StringVar(&b.workerFlags, "with", "", "more `flags` for tipstream, such as --max-stream-size=4GiB")
}

// setDefaults sets those of some flags that the command line has not.
func setDefaults(values map[string]string) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range values {
		if !given[name] {
			_ = flag.Set(name, value) // They are our own.
		}
	}
}

// withoutBrokers lists the benchmarks that need neither Apache Kafka nor nats-server.
var withoutBrokers = []string{"crash", "embedded", "score"}

func (b *bench) benchmarks() map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"compare":  b.compare,
		"crash":    b.crash,
		"drain":    b.drain,
		"embedded": b.embedded,
		"history":  b.history,
		"latency":  b.latency,
		"learning": b.learning,
		"live":     b.live,
		"open":     b.open,
		"overflow": b.overflow,
		"profile":  b.profile,
		"replay":   b.replay,
		"reverse":  b.reverse,
		"score":    b.score,
		"shards":   b.shards,
		"soak":     b.soak,
		"takeover": b.takeover,
	}
}

// check finds now what would fail only after the benchmarks before it had run.
func (b *bench) check(chosen []string) error {
	known := b.benchmarks()
	for _, name := range chosen {
		switch {
		case known[name] == nil:
			return fmt.Errorf("usage: bench [flags] [quick] %s", slices.Sorted(maps.Keys(known)))
		case name == "compare" && b.against == "":
			return fmt.Errorf("%s needs the other build: name it with -against", name)
		case name == "history" && (b.historyFiles == "" || b.reference == ""):
			return fmt.Errorf("%s needs real data: name its folders with -history and -reference", name)
		}
	}
	return nil
}

func (b *bench) run(ctx context.Context, chosen []string) error {
	for _, name := range chosen {
		fmt.Printf("\n## %s\n\n", name)
		if !slices.Contains(withoutBrokers, name) {
			if err := b.startBrokers(ctx); err != nil {
				return err
			}
		}
		started := time.Now()
		if err := b.benchmarks()[name](ctx); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		log.Printf("%s took %s", name, time.Since(started).Round(time.Second))
	}
	return nil
}
