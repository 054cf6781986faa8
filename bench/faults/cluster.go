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

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// The duplicate window is cut, so that an outage can outlast it in seconds. A
// frozen worker must outlast its session, but wake within that window.
const (
	duplicateWindow = 14 * time.Second
	freeze          = 10 * time.Second
)

// cluster is the processes under test. The workers reach the brokers through proxies.
type cluster struct {
	settings
	dir    string
	random *rand.Rand

	ending      bool // once every window is to close
	natsProgram string
	servers     [3]*process
	workers     [3]*process
	proxies     []*proxy // Kafka's, then NATS's
	brokers     broker.Config
	nats        *broker.NATS
}

func (c *cluster) path(names ...string) string { return filepath.Join(c.dir, filepath.Join(names...)) }
func (c *cluster) address(offset int) string   { return fmt.Sprint("127.0.0.1:", c.port+offset) }

// Offsets of ports. Kafka takes two, and each of NATS's three.
const (
	kafkaPort, kafkaProxy          = 0, 2
	natsPort, routePort, natsProxy = 5, 10, 15
)

func (c *cluster) urls(offset int) string {
	return fmt.Sprintf("nats://%s,nats://%s,nats://%s", c.address(offset), c.address(offset+1), c.address(offset+2))
}

func (c *cluster) start(ctx context.Context) (err error) {
	if c.program == "" {
		c.program = c.path("tipstream")
		if output, err := exec.CommandContext(ctx, "go", "build", "-o", c.program, "./cmd/tipstream").CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
	}
	for _, route := range [][2]int{{kafkaProxy, kafkaPort}, {natsProxy, natsPort}, {natsProxy + 1, natsPort + 1}, {natsProxy + 2, natsPort + 2}} {
		p, err := newProxy(c.address(route[0]), c.address(route[1]))
		if err != nil {
			return err
		}
		c.proxies = append(c.proxies, p)
	}
	if c.natsProgram, err = c.script(ctx, "install"); err != nil {
		return err
	}
	_, err = c.script(ctx, "start")
	if err := errors.Join(err, c.startServer(0), c.startServer(1), c.startServer(2)); err != nil {
		return err
	}
	c.brokers = broker.Config{Kafka: []string{c.address(kafkaProxy)}, NATS: c.urls(natsPort)}
	err = retry(ctx, func() (err error) {
		if c.nats == nil {
			if c.nats, err = broker.DialNATS(ctx, c.brokers); err != nil {
				return err
			}
		}
		if err := c.nats.EnsureStream(ctx); err != nil {
			return err
		}
		out, err := c.nats.JetStream.Stream(ctx, c.nats.Stream())
		if err == nil {
			config := out.CachedInfo().Config
			config.Duplicates = duplicateWindow
			_, err = c.nats.JetStream.UpdateStream(ctx, config)
		}
		return err
	})
	return errors.Join(err, c.scale(3))
}

func (c *cluster) stop() {
	for _, p := range append(c.workers[:], c.servers[:]...) {
		p.end(syscall.SIGKILL)
	}
	_, _ = c.script(context.Background(), "stop")
	for _, p := range c.proxies {
		p.close()
	}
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

func (c *cluster) startServer(i int) (err error) {
	c.servers[i], err = c.launch(fmt.Sprint("nats", i), c.natsProgram, "--name", strconv.Itoa(i), "--addr", "127.0.0.1", "--port", strconv.Itoa(c.port+natsPort+i),
		"--jetstream", "--store_dir", c.store(i), "--cluster_name", "faults", "--cluster", "nats://"+c.address(routePort+i), "--routes", c.urls(routePort), "--no_advertise")
	return err
}

func (c *cluster) flags(nats int) []string {
	return []string{"--kafka", c.address(kafkaProxy), "--nats", c.urls(nats), "--lake", c.path("lake")}
}

func (c *cluster) startWorker(i int) (err error) {
	window := c.window.String()
	if c.ending {
		window = "1ms"
	}
	c.workers[i], err = c.launch(fmt.Sprint("worker", i), c.program, append(c.flags(natsProxy), "run", fmt.Sprint("--shards=", c.shards), "--checkpoint-every=2s", "--lake-every=5s",
		"--max-stream-size=600MB", "--window", window, "--tip-wait", window)...)
	return err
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
		if logged, _ := os.ReadFile(worker.log); strings.Contains(string(logged[min(worker.logStart, len(logged)):]), "Ctrl-C stops") {
			return fmt.Errorf("worker %d exited: see %s", i, worker.log)
		}
		err = errors.Join(err, c.startWorker(i))
	}
	return err
}

// awaitProgress returns while output flows, so that each fault meets work under way.
func (c *cluster) awaitProgress(ctx context.Context, w *watcher) error {
	const enough = 300
	from, started := w.seen.Load(), time.Now()
	for w.seen.Load() < from+enough {
		if time.Since(started) > 3*time.Minute {
			return errors.New("no output for three minutes")
		}
		if err := errors.Join(broker.Pause(ctx, 20*time.Millisecond), c.died()); err != nil {
			return err
		}
	}
	return broker.Pause(ctx, time.Duration(c.random.IntN(400))*time.Millisecond)
}

// ask runs a command of tipstream's, and decodes its lines.
func ask[Row any](ctx context.Context, c *cluster, args ...string) (rows []Row, err error) {
	output, err := exec.CommandContext(ctx, c.program, append(c.flags(natsPort), args...)...).Output()
	for line := range bytes.Lines(output) {
		rows = append(rows, *new(Row))
		err = errors.Join(err, json.Unmarshal(line, &rows[len(rows)-1]))
	}
	if err != nil || len(rows) == 0 {
		return nil, fmt.Errorf("%v: %w", args, cmp.Or(err, io.EOF))
	}
	return rows, nil
}

// settle lets the workers finish, ends every window, and stops them.
func (c *cluster) settle(ctx context.Context, w *watcher) (status stream.Status, err error) {
	await := func(done func() bool) error {
		return retry(ctx, func() error {
			answer, err := ask[stream.Status](ctx, c, "status")
			if err := errors.Join(err, c.died()); err != nil {
				return err
			}
			if status = answer[0]; done() {
				return nil
			}
			return fmt.Errorf("it does not settle: %+v", status)
		})
	}
	if err := errors.Join(c.scale(3), await(func() bool { return status.Lag == 0 })); err != nil {
		return status, err
	}
	c.ending = true
	if err := errors.Join(c.scale(0), c.scale(1)); err != nil {
		return status, err
	}
	err = await(func() bool {
		last, err := c.nats.LastSequence(ctx)
		return status.Trips.Waiting+status.Fares.Waiting == 0 && status.Settled == status.Predictions && status.Lag == 0 &&
			err == nil && w.last.Load() == last && status.Lake != nil && status.Lake.Sequence == last
	})
	return status, errors.Join(err, c.scale(0))
}

func retry(ctx context.Context, try func() error) error {
	for started := time.Now(); ; {
		if err := try(); err == nil || time.Since(started) > 3*time.Minute || broker.Pause(ctx, 500*time.Millisecond) != nil {
			return err
		}
	}
}

// process is a child whose output goes to a log.
type process struct {
	*os.Process
	log      string
	logStart int
	exited   chan struct{}
	ended    bool // by us
}

func (c *cluster) launch(name, program string, args ...string) (*process, error) {
	file, err := os.OpenFile(c.path(name+".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	start, _ := file.Seek(0, io.SeekEnd)
	cmd := exec.Command(program, args...)
	cmd.Stderr = struct{ io.Writer }{file} // through a pipe, which a full disk does not stop
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &process{Process: cmd.Process, log: file.Name(), logStart: int(start), exited: make(chan struct{})}
	go func() { _ = cmd.Wait(); _ = file.Close(); close(p.exited) }()
	return p, nil
}

func (p *process) running() bool {
	if p == nil {
		return false
	}
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// end signals a process and waits for it, as a supervisor would: not for ever.
func (p *process) end(signal syscall.Signal) {
	if p == nil {
		return
	}
	p.ended = true
	_ = p.Signal(signal) // It may have gone.
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		p.end(syscall.SIGKILL)
	}
}
