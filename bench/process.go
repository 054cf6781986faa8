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

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

var highWater = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakMB returns the most memory that a running process has had, or 0. The
// figure from wait(2) would include the memory of this one.
func peakMB(pid int) float64 { return procFigure(pid, "status", highWater) * 1024 / 1e6 }

// resetPeak makes [peakMB] start again from what the process has now.
func resetPeak(pid int) error {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0)
}

// cpuSoFar returns the processor time that a running process has used.
func cpuSoFar(pid int) (used time.Duration) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := strings.Fields(string(stat)); len(fields) > 14 {
		for _, field := range fields[13:15] { // in the program and in the kernel
			ticks, _ := strconv.Atoi(field)
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
	}
	return used
}

var readBytes = regexp.MustCompile(`(?m)^read_bytes: (\d+)`)

// readSoFar returns the bytes that a running process has had from the disk, and not from the cache.
func readSoFar(pid int) float64 { return procFigure(pid, "io", readBytes) }

// procFigure returns a number from one of a process's files, or 0.
func procFigure(pid int, file string, pattern *regexp.Regexp) (figure float64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if match := pattern.FindSubmatch(text); match != nil {
		figure, _ = strconv.ParseFloat(string(match[1]), 64)
	}
	return figure
}

// wait returns the peak memory of a process that ends by itself.
func (p *process) wait() (peak float64, err error) {
	peak = p.peakUntilExit()
	if !p.cmd.ProcessState.Success() {
		err = fmt.Errorf("%s: %s", p.cmd, p.cmd.ProcessState)
	}
	return peak, err
}

func (p *process) peakUntilExit() (peak float64) {
	for {
		select {
		case <-time.After(20 * time.Millisecond):
			peak = max(peak, peakMB(p.cmd.Process.Pid))
		case <-p.exited:
			return peak
		}
	}
}

// stop ends the process, and returns its peak memory. That includes what it takes to stop.
func (p *process) stop() (peak float64) {
	peak = peakMB(p.cmd.Process.Pid)
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	return max(peak, p.peakUntilExit())
}

// cpu returns the processor time of a process that has ended.
func (p *process) cpu() time.Duration {
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
}
