//go:build linux

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/internal/testbed/pgserver"
	"github.com/tipstream/tipstream/internal/testbed/proxy"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// cluster is the processes under test. The workers reach the brokers, the store and PostgreSQL through proxies.
type cluster struct {
	settings
	dir    string
	random *rand.Rand

	ending      bool // once every window is to close
	natsProgram string
	servers     []*process
	workers     [3]*process
	proxies     []*proxy.Proxy
	brokers     broker.Config
	nats        *broker.NATS

	objects                   *objectStore // nil if the lake is on disk
	postgres                  *pgserver.Server
	kafkaProxy, postgresProxy *proxy.Proxy

	accept  stream.Change // by workers that start now
	load    *load
	watcher *watcher
	// deleted holds the records of topics that have been deleted.
	deleted   []*kgo.Record
	lakeRides int64
	// losses holds the times at which NATS lost output.
	losses []time.Time
}

func (c *cluster) path(names ...string) string { return filepath.Join(c.dir, filepath.Join(names...)) }
func (c *cluster) address(offset int) string   { return fmt.Sprint("127.0.0.1:", c.port+offset) }

// Offsets of ports. Kafka takes two, and each of NATS's three.
const (
	kafkaPort, kafkaProxy          = 0, 2
	natsPort, routePort, natsProxy = 5, 10, 15
	trialPort                      = 19
)

func (c *cluster) urls(offset int) string {
	var urls []string
	for i := range c.servers {
		urls = append(urls, "nats://"+c.address(offset+i))
	}
	return strings.Join(urls, ",")
}

func (c *cluster) start(ctx context.Context) (err error) {
	if c.program == "" {
		c.program = c.path("tipstream")
		if output, err := exec.CommandContext(ctx, "go", "build", "-o", c.program, "./cmd/tipstream").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	c.servers = make([]*process, c.replicas)
	if c.kafkaProxy, err = c.addProxy(c.address(kafkaProxy), c.address(kafkaPort)); err != nil {
		return err
	}
	for i := range c.servers {
		if _, err := c.addProxy(c.address(natsProxy+i), c.address(natsPort+i)); err != nil {
			return err
		}
	}
	if err := errors.Join(c.startObjectStore(ctx), c.startPostgres(ctx)); err != nil {
		return err
	}
	if c.natsProgram, err = c.script(ctx, "install"); err != nil {
		return err
	}
	_, err = c.script(ctx, "start")
	if err := errors.Join(err, c.startServers()); err != nil {
		return err
	}
	c.brokers = broker.Config{Kafka: []string{c.address(kafkaProxy)}, NATS: c.urls(natsPort)}
	err = retry(ctx, func() (err error) {
		if c.nats == nil {
			if c.nats, err = broker.DialNATS(ctx, c.brokers); err != nil {
				return err
			}
		}
		_, err = outlog.Log{NATS: c.nats}.Ensure(ctx)
		return err
	})
	return errors.Join(err, c.scale(3))
}

func (c *cluster) addProxy(address, target string) (*proxy.Proxy, error) {
	p, err := proxy.New(address, target)
	if err == nil {
		c.proxies = append(c.proxies, p)
	}
	return p, err
}

func (c *cluster) stop() {
	for _, p := range append(c.workers[:], c.servers...) {
		p.end(syscall.SIGKILL)
	}
	_, _ = c.script(context.Background(), "stop")
	for _, p := range c.proxies {
		p.Close()
	}
	c.stopSinks()
}

func (c *cluster) script(ctx context.Context, action string) (string, error) {
	cmd := exec.CommandContext(ctx, "deploy/brokers.sh", action)
	cmd.Env = append(os.Environ(), "BROKERS=kafka", "BROKERS_DATA="+c.path("brokers"),
		fmt.Sprint("KAFKA_PORT=", c.port+kafkaPort), fmt.Sprint("KAFKA_ADVERTISED_PORT=", c.port+kafkaProxy))
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	return strings.TrimSpace(string(output)), err
}

func (c *cluster) store(server int) string { return c.path(fmt.Sprint("nats", server)) }

func (c *cluster) startServers() (err error) {
	for i := range c.servers {
		err = errors.Join(err, c.startServer(i))
	}
	return err
}

func (c *cluster) startServer(i int) (err error) {
	args := []string{
		"--name", strconv.Itoa(i), "--addr", "127.0.0.1", "--port", strconv.Itoa(c.port + natsPort + i),
		"--jetstream", "--store_dir", c.store(i),
	}
	if len(c.servers) > 1 {
		args = append(args, "--cluster_name", "faults", "--cluster", "nats://"+c.address(routePort+i),
			"--routes", c.urls(routePort), "--no_advertise")
	}
	c.servers[i], err = c.launch(fmt.Sprint("nats", i), c.natsProgram, args...)
	return err
}

func (c *cluster) flags(nats int) []string {
	return []string{"--kafka", c.address(kafkaProxy), "--nats", c.urls(nats), "--lake", c.lakeAddress("lake")}
}

func workerName(i int) string { return fmt.Sprint("worker", i) }

func (c *cluster) stateDir(worker string) string { return c.path(worker + "-state") }

func (c *cluster) workerArgs(worker string) []string {
	window := c.window.String()
	if c.ending {
		window = "1ms"
	}
	args := append(c.flags(natsProxy), "run", fmt.Sprint("--shards=", c.shards), "--checkpoint-every=2s",
		fmt.Sprint("--lake-every=", lakeEvery), "--max-stream-size=600MB",
		"--window", window, "--tip-wait", window,
		fmt.Sprint("--budget=", c.budget), "--state-dir", c.stateDir(worker))
	args = append(args, c.sinkFlags()...)
	if c.accept != "" {
		args = append(args, "--accept", string(c.accept))
	}
	return args
}

func (c *cluster) startWorker(i int) (err error) {
	c.workers[i], err = c.launch(workerName(i), c.program, c.workerArgs(workerName(i))...)
	return err
}

func (c *cluster) killWorkers() {
	for _, worker := range c.workers {
		worker.end(syscall.SIGKILL)
	}
}

// scale stops workers cleanly, or starts them, until so many run.
func (c *cluster) scale(running int) (err error) {
	for i, worker := range c.workers {
		if i >= running {
			worker.end(syscall.SIGTERM)
		} else if !worker.running() {
			err = errors.Join(err, c.startWorker(i))
		}
	}
	return err
}

// died reports a worker that has ended by itself, unless that was for want of a
// broker at start-up. It then starts it again, as a supervisor would.
func (c *cluster) died() (err error) {
	for i, worker := range c.workers {
		if worker.running() || worker.ended {
			continue
		}
		if worker.began() || strings.Contains(worker.logged(), "--accept") {
			return fmt.Errorf("worker %d exited: see %s", i, worker.log)
		}
		err = errors.Join(err, c.startWorker(i))
	}
	return err
}

// awaitProgress returns while output flows, so that each fault meets work under way.
func (c *cluster) awaitProgress(ctx context.Context) error {
	const enough = 300
	w := c.watcher
	from, started := w.seen.Load(), time.Now()
	for w.seen.Load() < from+enough {
		if time.Since(started) > 3*time.Minute {
			return errors.New("no output for three minutes: the workers have stalled, or -rides is too few")
		}
		if err := errors.Join(broker.Pause(ctx, 20*time.Millisecond), c.died()); err != nil {
			return err
		}
	}
	return broker.Pause(ctx, time.Duration(c.random.IntN(400))*time.Millisecond)
}

// command returns one of tipstream's, which reaches NATS without the proxies.
func (c *cluster) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, c.program, append(c.flags(natsPort), args...)...)
}

// ask runs a command of tipstream's, and decodes its lines.
func ask[Row any](ctx context.Context, c *cluster, args ...string) (rows []Row, err error) {
	output, err := c.command(ctx, args...).Output()
	for line := range bytes.Lines(output) {
		rows = append(rows, *new(Row))
		err = errors.Join(err, json.Unmarshal(line, &rows[len(rows)-1]))
	}
	if err != nil || len(rows) == 0 {
		return nil, fmt.Errorf("%v: %w", args, cmp.Or(err, io.EOF))
	}
	return rows, nil
}

// await returns the status once it holds.
func (c *cluster) await(ctx context.Context, holds func(*stream.Status) bool) (status stream.Status, err error) {
	err = retry(ctx, func() error {
		answer, err := ask[stream.Status](ctx, c, "status")
		if err := errors.Join(err, c.died()); err != nil {
			return err
		}
		if status = answer[0]; holds(&status) {
			return nil
		}
		return fmt.Errorf("it does not settle: %+v", status)
	})
	return status, err
}

func hasNoLag(status *stream.Status) bool { return status.Lag == 0 }

// settle lets the workers finish, ends every window, and stops them.
func (c *cluster) settle(ctx context.Context) (status stream.Status, err error) {
	if err := c.scale(3); err != nil {
		return status, err
	}
	if status, err = c.await(ctx, hasNoLag); err != nil {
		return status, err
	}
	c.ending, c.accept = true, stream.ChangedSettings
	if err := errors.Join(c.scale(0), c.scale(1)); err != nil {
		return status, err
	}
	status, err = c.await(ctx, func(s *stream.Status) bool {
		last, err := c.nats.LastSequence(ctx)
		return s.Trips.Waiting+s.Fares.Waiting == 0 && s.Settled == s.Predictions && s.Lag == 0 &&
			err == nil && c.watcher.last.Load() == last && c.checkSinksHave(ctx, last) == nil
	})
	return status, errors.Join(err, c.scale(0))
}

// checkLakeGrows fails if the lake has fewer rides than when it was last looked at.
func (c *cluster) checkLakeGrows() error {
	table, err := lake.Open(c.lakeAddress("lake"), lake.Latest)
	if err != nil {
		return err
	}
	if table.Rows() < c.lakeRides {
		return fmt.Errorf("the lake has gone from %d rides to %d", c.lakeRides, table.Rows())
	}
	c.lakeRides = table.Rows()
	return nil
}

func retry(ctx context.Context, try func() error) error {
	for started := time.Now(); ; {
		if err := try(); err == nil || time.Since(started) > 3*time.Minute || broker.Pause(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}
