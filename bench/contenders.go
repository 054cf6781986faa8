package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tipstream/tipstream/stream/broker"
)

// contender is a program that turns rides into messages.
type contender struct {
	name string
	// command is given the flags of its pipeline, and a folder of its own.
	command func(flags []string, dir string) []string
	// blind is set if it does not read what it publishes.
	blind bool
}

const (
	ours        = "tipstream"
	passThrough = "pass-through"
	// messageBytes is about the size of a prediction with no reference data.
	messageBytes = 2050
)

func (b *bench) tipstream(name string, more ...string) contender {
	return contender{name: name, command: func(flags []string, dir string) []string {
		return append(append([]string{b.path("tipstream"), "run", "--data", dir}, flags...), more...)
	}}
}

// contenders returns all of them, with each peer in its fastest settings.
func (b *bench) contenders(ctx context.Context) ([]contender, error) {
	if b.tuned == nil {
		trial, err := b.preload(ctx, "trial", min(b.rides, 500_000))
		if err != nil {
			return nil, err
		}
		for _, peer := range [][2]string{{"Kafka Streams", "KafkaStreamsJob"}, {"Flink", "FlinkJob"}} {
			fastest, err := b.tune(ctx, peer[0], peer[1], trial)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", peer[0], err)
			}
			b.tuned = append(b.tuned, fastest)
		}
	}
	limit := contender{passThrough, func(flags []string, _ string) []string {
		return append([]string{b.path("passthrough"), fmt.Sprint("--size=", messageBytes)}, flags...)
	}, true}
	return []contender{b.tipstream(ours), b.tipstream(ours+", no lake", "--lake=off"), b.tuned[0], b.tuned[1], limit}, nil
}

// tune builds a peer, and tries it with each kind of state on one thread and two.
func (b *bench) tune(ctx context.Context, name, class string, trial *backlog) (fastest contender, err error) {
	libraries := b.path(class)
	classPath := libraries + string(filepath.ListSeparator) + filepath.Join(libraries, "*")
	err = command(ctx, "mvn", "--batch-mode", "--quiet", "--file", "bench/peers/pom.xml", "-P"+class, "-DoutputDirectory="+libraries,
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies").Run()
	if err := cmp.Or(err, command(ctx, "javac", "-cp", classPath, "-sourcepath", "bench/peers", "-d", libraries, "bench/peers/"+class+".java").Run()); err != nil {
		return fastest, err
	}
	best := 0.0
	for _, state := range []string{"heap", "rocksdb"} {
		for _, threads := range []string{"1", "2"} {
			c := contender{name: name, command: func(flags []string, dir string) []string {
				return append([]string{
					"java", "-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", classPath, class,
					"--dir", dir, "--state", state, "--threads", threads,
				}, flags...)
			}}
			run, err := b.drainOnce(ctx, c, trial)
			if err != nil {
				return fastest, err
			}
			if log.Printf("%s with %s state, threads: %s: %.0f rides a second", name, state, threads, run.ridesASecond); run.ridesASecond > best {
				fastest, best = c, run.ridesASecond
			}
		}
	}
	return fastest, nil
}

// trial is one contender that is running, with a pipeline of its own.
type trial struct {
	*process
	output *broker.Subscriber
	dir    string
}

func (b *bench) begin(ctx context.Context, c contender, topics broker.Config) (t *trial, err error) {
	b.trials++
	topics.Name = fmt.Sprint("trial", b.trials)
	t = &trial{dir: b.path(topics.Name)}
	if t.output, err = broker.NewSubscriber(ctx, topics); err != nil {
		return nil, err
	}
	if err = cmp.Or(t.output.EnsureStream(ctx), os.Mkdir(t.dir, 0o700)); err == nil {
		words := c.command(flags(topics), t.dir)
		t.process, err = start(command(ctx, words[0], words[1:]...))
	}
	if err != nil {
		t.output.Close()
	}
	return t, err
}

// end leaves the brokers and the disk as the next contender should find them.
func (t *trial) end(ctx context.Context) error {
	t.stop()
	defer t.output.Close()
	err := cmp.Or(t.output.JetStream.DeleteStream(ctx, t.output.Stream()), os.RemoveAll(t.dir))
	return cmp.Or(err, command(ctx, "sync").Run())
}
