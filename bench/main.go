// Command bench measures tipstream against real brokers, which it starts and
// stops itself. Run it from the root of the repository, on Linux, with nothing
// else running. With no argument it compares tipstream with Kafka Streams and Flink:
//
//	go run ./bench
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
)

func main() {
	log.SetFlags(log.Ltime)
	var b bench
	flag.IntVar(&b.rides, "rides", 3_000_000, "the size of the backlog")
	flag.IntVar(&b.rounds, "rounds", 3, "how often each contender runs; the median counts")
	flag.IntVar(&b.rate, "rate", 10_000, "the rides a second at which reverse sends its bulk; the worker must keep up")
	flag.IntVar(&b.port, "port", 29092, "the first of three free ports")
	flag.BoolVar(&b.peers, "peers", true, "whether Kafka Streams and Flink take part")
	flag.StringVar(&b.against, "against", "", "another build of tipstream, whose `binary` takes part too")
	flag.StringVar(&b.chart, "chart", "", "draw the drain's figures in this SVG `file`")
	flag.StringVar(&b.profile, "profile", "", "write the CPU profile of the soak's first backlog to this `file`")
	flag.Parse()
	benchmarks := map[string]func(context.Context) error{
		"drain": b.drain, "compare": b.compare, "overflow": b.overflow, "shards": b.shards, "learning": b.learning,
		"soak":    b.soak,
		"latency": b.latency, "takeover": b.takeover, "reverse": b.reverse, "open": b.open,
		"score": b.score, "replay": b.replay,
	}
	chosen := flag.Args()
	if len(chosen) == 0 {
		chosen = []string{"drain", "latency", "score"}
	}
	if slices.ContainsFunc(chosen, func(name string) bool { return benchmarks[name] == nil }) {
		log.Fatalf("usage: bench [flags] %s...", slices.Sorted(maps.Keys(benchmarks)))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.with(ctx, func(ctx context.Context) error {
		for _, name := range chosen {
			fmt.Printf("\n## %s\n\n", name)
			if err := benchmarks[name](ctx); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return nil
	})
	if stop(); err != nil {
		log.Fatal(err)
	}
}
