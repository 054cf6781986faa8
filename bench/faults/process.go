//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/stream"
)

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
	if c.objects != nil {
		cmd.Env = append(os.Environ(), s3test.Environment(c.objects.proxy.Addr())...)
	}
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

func signalAll(processes []*process, signal syscall.Signal) {
	for _, p := range processes {
		_ = p.Signal(signal) // It may have gone.
	}
}

// logged returns what the process has written.
func (p *process) logged() string {
	text, _ := os.ReadFile(p.log) // Without it, the checks of its words fail.
	return string(text[min(p.logStart, len(text)):])
}

// began reports whether a worker got past its start-up.
func (p *process) began() bool { return strings.Contains(p.logged(), "Ctrl-C stops") }

// awaitRefusal waits for a worker to exit, and checks that it named the change that it would not accept.
func (p *process) awaitRefusal(change stream.Change) error {
	p.ended = true
	select {
	case <-p.exited:
	case <-time.After(90 * time.Second):
		p.end(syscall.SIGKILL)
	}
	if !strings.Contains(p.logged(), "--accept "+string(change)) {
		return fmt.Errorf("a worker did not stop for a change of %s: see %s", change, p.log)
	}
	return nil
}
