package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// peer is a job on the JVM.
type peer struct {
	name, class, classPath string
	settings               peerSettings
}

// peerSettings are what a peer is tuned by. The zero value means that they have yet to be found.
type peerSettings struct {
	state   string
	threads int
}

var peerStates = []string{"heap", "rocksdb"}

func (s *peerSettings) parse(text string) error {
	state, number, _ := strings.Cut(text, ",")
	threads, err := strconv.Atoi(number)
	if err != nil || threads < 1 || !slices.Contains(peerStates, state) {
		return errors.New("give heap or rocksdb, a comma, and a number of threads")
	}
	*s = peerSettings{state, threads}
	return nil
}

func (s peerSettings) String() string { return fmt.Sprintf("%s,%d", s.state, s.threads) }

// The JVM's collectors for throughput and for short pauses.
const forThroughput, forLatency = "-XX:+UseParallelGC", "-XX:+UseG1GC"

func (p peer) with(collector string, omitNulls bool) contender {
	return contender{name: p.name, peer: true, omitNulls: omitNulls, command: func(flags []string, dir string) []string {
		return append([]string{
			"java", "-Xmx512m", collector, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", p.classPath, p.class,
			"--dir", dir,
			"--state", p.settings.state,
			"--threads", strconv.Itoa(p.settings.threads),
			"--omit-nulls", strconv.FormatBool(omitNulls),
		}, flags...)
	}}
}

// tunedPeers builds the peers once, and returns each with the settings that its flag names, or else its fastest.
func (b *bench) tunedPeers(ctx context.Context) ([]peer, error) {
	if !b.peers || b.tuned != nil {
		return b.tuned, nil
	}
	for _, p := range []peer{
		{name: "Kafka Streams", class: "KafkaStreamsJob", settings: b.kafkaStreams},
		{name: "Flink", class: "FlinkJob", settings: b.flink},
	} {
		var err error
		p.classPath, err = b.buildPeer(ctx, p.class)
		if err == nil && p.settings == (peerSettings{}) {
			p.settings, err = b.fastestSettings(ctx, p)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		log.Printf("%s runs with %s", p.name, p.settings)
		b.tuned = append(b.tuned, p)
	}
	return b.tuned, nil
}

func (b *bench) buildPeer(ctx context.Context, class string) (classPath string, err error) {
	libraries := b.path(class)
	classPath = libraries + ":" + filepath.Join(libraries, "*")
	fetch := command(ctx, "mvn", "--batch-mode", "--quiet", "--file", "bench/peers/pom.xml", "-P"+class,
		"-DoutputDirectory="+libraries, "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies")
	if err := fetch.Run(); err != nil {
		return "", err
	}
	source := "bench/peers/" + class + ".java"
	return classPath, command(ctx, "javac", "-cp", classPath, "-sourcepath", "bench/peers", "-d", libraries, source).Run()
}

// fastestSettings tries a peer on a third of the backlog, with each kind of state on one thread and two.
func (b *bench) fastestSettings(ctx context.Context, p peer) (fastest peerSettings, err error) {
	rides, err := b.preload(ctx, "trial", b.rides/3)
	if err != nil {
		return fastest, err
	}
	best := 0.0
	for _, state := range peerStates {
		for _, threads := range []int{1, 2} {
			p.settings = peerSettings{state, threads}
			run, err := b.drainOnce(ctx, p.with(forThroughput, false), rides)
			if err != nil {
				return fastest, err
			}
			log.Printf("%s with %s: %.0f rides a second", p.name, p.settings, run.ridesASecond)
			if run.ridesASecond > best {
				fastest, best = p.settings, run.ridesASecond
			}
		}
	}
	return fastest, nil
}
