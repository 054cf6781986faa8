package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// contender is a program that turns rides into messages.
type contender struct {
	name string
	// command is given the flags of its pipeline, and a folder of its own.
	command func(flags []string, dir string) []string
	// blind is set if it does not read what it publishes, and lake if it writes one.
	blind, lake bool
}

const (
	ours        = "tipstream"
	passThrough = "pass-through"
	// messageBytes is about the size of a prediction with no reference data.
	messageBytes = 2143
)

func (b *bench) tipstream(name string, more ...string) contender {
	c := contender{name: name, lake: !slices.Contains(more, "--lake=off")}
	c.command = func(flags []string, dir string) []string {
		return slices.Concat(runCommand(b.path("tipstream"), dir), []string{"--state-dir", stateDir(dir)}, flags, more)
	}
	return c
}

// otherBuild is the one that -against names. It may have no --state-dir, and other columns than ours.
func (b *bench) otherBuild(name string, more ...string) contender {
	return contender{name: name, lake: true, blind: true, command: func(flags []string, dir string) []string {
		return slices.Concat(runCommand(b.against, dir), flags, more)
	}}
}

func runCommand(program, dir string) []string {
	return []string{program, "run", "--data", dir, "--http=127.0.0.1:0"}
}

func stateDir(dir string) string { return filepath.Join(dir, "state") }

// peer is a job on the JVM.
type peer struct{ name, class, classPath, state, threads string }

// The JVM's collectors for throughput and for short pauses.
const forThroughput, forLatency = "-XX:+UseParallelGC", "-XX:+UseG1GC"

func (p peer) with(collector string) contender {
	return contender{name: p.name, command: func(flags []string, dir string) []string {
		return append([]string{
			"java", "-Xmx512m", collector, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", p.classPath, p.class,
			"--dir", dir, "--state", p.state, "--threads", p.threads,
		}, flags...)
	}}
}

// contenders returns all of them, with each peer in its fastest settings.
func (b *bench) contenders(ctx context.Context, collector string) ([]contender, error) {
	if b.peers && b.tuned == nil {
		trial, err := b.preload(ctx, "trial", b.rides/3)
		if err != nil {
			return nil, err
		}
		for _, p := range []peer{{name: "Kafka Streams", class: "KafkaStreamsJob"}, {name: "Flink", class: "FlinkJob"}} {
			fastest, err := b.tune(ctx, p, trial)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", p.name, err)
			}
			b.tuned = append(b.tuned, fastest)
		}
	}
	all := []contender{b.tipstream(ours), b.tipstream(ours+", no lake", "--lake=off")}
	if b.against != "" {
		all = append(all, b.otherBuild("the other build"))
	}
	for _, p := range b.tuned {
		all = append(all, p.with(collector))
	}
	return append(all, contender{name: passThrough, blind: true, command: func(flags []string, _ string) []string {
		return append([]string{b.path("passthrough"), fmt.Sprint("--size=", messageBytes)}, flags...)
	}}), nil
}

// tune builds a peer, and tries it with each kind of state on one thread and two.
func (b *bench) tune(ctx context.Context, p peer, trial *backlog) (fastest peer, err error) {
	libraries := b.path(p.class)
	p.classPath = libraries + ":" + filepath.Join(libraries, "*")
	err = command(ctx, "mvn", "--batch-mode", "--quiet", "--file", "bench/peers/pom.xml", "-P"+p.class, "-DoutputDirectory="+libraries,
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies").Run()
	if err := cmp.Or(err, command(ctx, "javac", "-cp", p.classPath, "-sourcepath", "bench/peers", "-d", libraries, "bench/peers/"+p.class+".java").Run()); err != nil {
		return fastest, err
	}
	best := 0.0
	for _, p.state = range []string{"heap", "rocksdb"} {
		for _, p.threads = range []string{"1", "2"} {
			run, err := b.drainOnce(ctx, p.with(forThroughput), trial)
			if err != nil {
				return fastest, err
			}
			if log.Printf("%s with %s state, threads: %s: %.0f rides a second", p.name, p.state, p.threads, run.ridesASecond); run.ridesASecond > best {
				fastest, best = p, run.ridesASecond
			}
		}
	}
	return fastest, nil
}

// trial is one contender that is running, with a pipeline of its own.
type trial struct {
	*process
	output *broker.NATS
	dir    string
}

func (b *bench) begin(ctx context.Context, c contender, topics broker.Config) (t *trial, err error) {
	b.trials++
	topics.Name = fmt.Sprint("trial", b.trials)
	t = &trial{dir: b.path(topics.Name)}
	if t.output, err = broker.DialNATS(ctx, topics); err != nil {
		return nil, err
	}
	_, err = outlog.Log{NATS: t.output}.Ensure(ctx)
	if err = cmp.Or(err, os.Mkdir(t.dir, 0o700)); err == nil {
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
