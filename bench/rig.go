package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/stream/broker"
)

// bench is one run's settings, programs and brokers.
type bench struct {
	rides, rounds, port     int
	rate                    int
	peers                   bool
	kafkaStreams, flink     peerSettings
	chart, profileFile      string
	against                 string
	historyFiles, reference string
	workerFlags             string

	dir               string
	brokers           broker.Config
	natsPID, kafkaPID int
	backlogs          map[string]*backlog
	tuned             []peer
	trials            int
}

// with builds the programs for a run, and then stops any brokers that it has started.
func (b *bench) with(ctx context.Context, run func(context.Context) error) (err error) {
	if b.dir, err = os.MkdirTemp("", "tipstream-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	b.backlogs = map[string]*backlog{}
	if err := command(ctx, "go", "build", "-o", b.dir, "./cmd/tipstream", "./bench/passthrough").Run(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.brokersScript(context.WithoutCancel(ctx), "stop", "nats kafka")) }()
	addresses := broker.Config{
		Kafka: []string{fmt.Sprint("127.0.0.1:", b.port)},
		NATS:  fmt.Sprint("nats://127.0.0.1:", b.port+2),
	}
	if b.brokers, err = addresses.Resolve(); err != nil {
		return err
	}
	return run(ctx)
}

func (b *bench) brokersScript(ctx context.Context, action, brokers string) error {
	cmd := command(ctx, "deploy/brokers.sh", action)
	cmd.Env = append(os.Environ(), "BROKERS="+brokers, "BROKERS_DATA="+b.path("brokers"),
		fmt.Sprint("KAFKA_PORT=", b.port), fmt.Sprint("NATS_PORT=", b.port+2))
	return cmd.Run()
}

// startBrokers starts those that are not running.
func (b *bench) startBrokers(ctx context.Context) (err error) {
	if err := b.brokersScript(ctx, "start", "nats kafka"); err != nil {
		return err
	}
	if b.natsPID, err = b.brokerPID("nats"); err != nil {
		return err
	}
	b.kafkaPID, err = b.brokerPID("kafka")
	return err
}

func (b *bench) restartNATS(ctx context.Context) error {
	if err := b.brokersScript(ctx, "stop", "nats"); err != nil {
		return err
	}
	return b.startBrokers(ctx)
}

func (b *bench) path(name string) string { return filepath.Join(b.dir, name) }

// topics returns the brokers, with a pair of topics that have a name of their own.
func (b *bench) topics(name string) broker.Config {
	topics := b.brokers
	topics.TripsTopic, topics.FaresTopic = name+".trips", name+".fares"
	return topics
}

func (b *bench) brokerPID(name string) (int, error) {
	pid, err := os.ReadFile(b.path("brokers/" + name + ".pid"))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(pid)))
}

func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = os.Stderr
	return cmd
}

// flags returns the arguments that point a program at a pipeline.
func flags(config broker.Config) []string {
	return []string{
		"--kafka", config.Kafka[0], "--nats", config.NATS, "--name", config.Name,
		"--trips-topic", config.TripsTopic, "--fares-topic", config.FaresTopic,
	}
}

func median[T any](runs []T, measure func(T) float64) float64 {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = measure(run)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// printHeader starts a table in Markdown.
func printHeader(columns ...string) {
	fmt.Printf("| %s |\n|%s\n", strings.Join(columns, " | "), strings.Repeat(" --- |", len(columns)))
}

// folderBytes returns the size of a folder's files. One with several links counts once.
func folderBytes(dir string) (bytes int) {
	var counted []fs.FileInfo
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() { // The worker deletes files meanwhile.
			return nil
		}
		if !slices.ContainsFunc(counted, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			counted = append(counted, info)
			bytes += int(info.Size())
		}
		return nil
	})
	return bytes
}
