package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

// embedded measures the memory and disk of "tipstream run" on its own brokers, with default settings.
func (b *bench) embedded(ctx context.Context) error {
	rig := b.embeddedRig()
	return b.takeSteps(ctx, rig, []embeddedStep{{"run", rig.replay}, {"status", rig.status}, {"restart", rig.restart}})
}

// crash is the same after a kill, with nothing left to do and with work in hand.
func (b *bench) crash(ctx context.Context) error {
	rig := b.embeddedRig()
	return b.takeSteps(ctx, rig, []embeddedStep{
		{"run, killed at its last prediction", rig.replayKilledAt(b.rides)},
		{"status after that", rig.status},
		{"restart after that", rig.restart},
		{"run, killed after nine tenths", rig.replayKilledAt(b.rides / 10 * 9)},
		{"status after that", rig.status},
		{"restart after that", rig.restart},
	})
}

func (b *bench) embeddedRig() *embeddedRig {
	return &embeddedRig{
		program: b.path("tipstream"), data: b.path("embedded"), rides: b.rides,
		files: []string{b.path("trip_data.csv"), b.path("trip_fare.csv")},
	}
}

func (b *bench) takeSteps(ctx context.Context, rig *embeddedRig, steps []embeddedStep) error {
	defer os.RemoveAll(rig.data)
	if err := command(ctx, rig.program, "generate", "--rides", fmt.Sprint(b.rides), "--out", b.dir).Run(); err != nil {
		return err
	}
	fmt.Printf("%d rides\n\n", b.rides)
	printHeader("step", "seconds", "peak MB", "MB on disk",
		"Kafka", "stream", "checkpoints", "state", "lake", "bytes a ride")
	for _, step := range steps {
		started := time.Now()
		peak, err := step.run(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		rig.printRow(step.name, time.Since(started), peak)
	}
	return nil
}

type embeddedStep struct {
	name string
	run  func(context.Context) (peakMB float64, err error)
}

type embeddedRig struct {
	program, data string
	files         []string
	rides         int
}

func (r *embeddedRig) printRow(step string, elapsed time.Duration, peak float64) {
	total := folderBytes(r.data)
	fmt.Printf("| %s | %.1f | %.0f | %d |", step, elapsed.Seconds(), peak, total/1e6)
	const streams = "nats/jetstream/$G/streams/"
	for _, part := range []string{"kafka", streams + "TAXI", streams + "TAXI_CHECKPOINTS", "state", "lake"} {
		fmt.Printf(" %d |", folderBytes(filepath.Join(r.data, part))/1e6)
	}
	fmt.Printf(" %d |\n", total/r.rides)
}

func (r *embeddedRig) start(ctx context.Context, args ...string) (*process, error) {
	return start(command(ctx, r.program, append(args, "--data", r.data, "--log-level", "warn")...))
}

// serve starts a process that does not end by itself.
func (r *embeddedRig) serve(ctx context.Context, files ...string) (*process, error) {
	free := embedded.FreePort
	args := []string{"run", "--stay", "--kafka-listen", free, "--nats-listen", free, "--http", free}
	return r.start(ctx, append(args, files...)...)
}

func (r *embeddedRig) finish(ctx context.Context, args ...string) (float64, error) {
	p, err := r.start(ctx, args...)
	if err != nil {
		return 0, err
	}
	return p.wait()
}

func (r *embeddedRig) replay(ctx context.Context) (float64, error) {
	return r.finish(ctx, append([]string{"run"}, r.files...)...)
}

func (r *embeddedRig) status(ctx context.Context) (float64, error) { return r.finish(ctx, "status") }

// replayKilledAt starts in a new folder, and ends after so many predictions.
func (r *embeddedRig) replayKilledAt(predictions int) func(context.Context) (float64, error) {
	return func(ctx context.Context) (float64, error) {
		if err := os.RemoveAll(r.data); err != nil {
			return 0, err
		}
		p, err := r.serve(ctx, r.files...)
		if err != nil {
			return 0, err
		}
		err = r.await(ctx, p, func(s *embeddedStatus) bool { return s.Predictions >= predictions })
		peak := peakMB(p.cmd.Process.Pid)
		err = errors.Join(err, p.cmd.Process.Kill())
		<-p.exited
		return peak, err
	}
}

// restart serves until the worker has recovered and read all that Kafka has.
func (r *embeddedRig) restart(ctx context.Context) (float64, error) {
	started := time.Now()
	p, err := r.serve(ctx)
	if err != nil {
		return 0, err
	}
	err = r.await(ctx, p, func(s *embeddedStatus) bool { return s.Lag == 0 && s.Shards[0].Checkpoint.After(started) })
	peak := peakMB(p.cmd.Process.Pid)
	if err != nil {
		p.stop()
		return 0, err
	}
	if err := p.cmd.Process.Signal(os.Interrupt); err != nil {
		return 0, err
	}
	whileStopping, err := p.wait()
	return max(peak, whileStopping), err
}

type embeddedStatus struct {
	Predictions, Lag int
	Shards           []struct{ Checkpoint time.Time }
}

// await asks for the status only while the process has the folder, since the command would otherwise take it.
func (r *embeddedRig) await(ctx context.Context, p *process, done func(*embeddedStatus) bool) error {
	for p.running() {
		if err := broker.Pause(ctx, 250*time.Millisecond); err != nil {
			return err
		}
		if _, running := embedded.Running(r.data); !running {
			continue
		}
		ask := command(ctx, r.program, "status", "--data", r.data)
		ask.Stderr = nil // It fails until the pipeline has been made.
		var status embeddedStatus
		if printed, err := ask.Output(); err == nil && json.Unmarshal(printed, &status) == nil && done(&status) {
			return nil
		}
	}
	return fmt.Errorf("%s ended too soon: %s", p.cmd, p.cmd.ProcessState)
}
