package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// process is a program that is being measured.
type process struct {
	cmd     *exec.Cmd
	started time.Time
	exited  chan struct{}
}

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd, time.Now(), make(chan struct{})}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait(); close(p.exited) }() // ProcessState says how it went.
	return p, nil
}

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMB returns the most memory that a running process has had, or 0. The
// figure from wait(2) would include the memory of this one.
func peakMB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWater.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kilobytes, _ := strconv.ParseFloat(string(match[1]), 64)
	return kilobytes * 1024 / 1e6
}

// cpuSoFar returns the processor time that a running process has used.
func (p *process) cpuSoFar() (used time.Duration) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		for _, field := range fields[13:15] { // in the program and in the kernel
			ticks, _ := strconv.Atoi(field)
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used
}

// wait returns the peak memory of a process that ends by itself.
func (p *process) wait() (peak float64, err error) {
	for {
		select {
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, peakMB(p.cmd.Process.Pid))
		case <-p.exited:
			if !p.cmd.ProcessState.Success() {
				err = fmt.Errorf("%s: %s", p.cmd, p.cmd.ProcessState)
			}
			return peak, err
		}
	}
}

// stop ends the process, and returns the processor time that it used.
func (p *process) stop() time.Duration {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	<-p.exited
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
