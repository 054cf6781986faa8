package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// asProgram makes the test binary be tipstream, so that tests drive real processes.
const asProgram = "TIPSTREAM_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

// shell runs tipstream in a folder of its own.
type shell struct {
	t       *testing.T
	dir     string
	env     []string
	brokers broker.Config
}

func newShell(t *testing.T) *shell {
	t.Parallel()
	dir := t.TempDir()
	return &shell{t: t, dir: dir, env: []string{asProgram + "=1", "XDG_CACHE_HOME=" + dir, "TIPSTREAM_HTTP=127.0.0.1:0"}}
}

// withBrokers points every command at brokers that run outside it.
func (s *shell) withBrokers() *shell {
	s.brokers = testbed.Brokers(s.t)
	s.env = append(s.env, "TIPSTREAM_KAFKA="+s.brokers.Kafka[0], "TIPSTREAM_NATS="+s.brokers.NATS, "TIPSTREAM_NAME="+s.brokers.Name)
	return s
}

func (s *shell) path(name string) string { return filepath.Join(s.dir, name) }

func (s *shell) write(name, content string) {
	require.NoError(s.t, os.WriteFile(s.path(name), []byte(content), 0o600))
}

func (s *shell) read(name string) string {
	s.t.Helper()
	content, err := os.ReadFile(s.path(name))
	require.NoError(s.t, err)
	return string(content)
}

func (s *shell) glob(pattern string) []string {
	paths, err := filepath.Glob(s.path(pattern))
	require.NoError(s.t, err)
	return paths
}

// process is a program that has been started.
type process struct {
	*exec.Cmd
	stdout, stderr lockedBuffer
	wait           func() int // for the exit code
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (s *shell) launch(stdin, program string, args ...string) *process {
	s.t.Helper()
	p := &process{Cmd: exec.CommandContext(s.t.Context(), program, args...)}
	p.Dir, p.Env, p.Stdin, p.Stdout, p.Stderr = s.dir, append(os.Environ(), s.env...), strings.NewReader(stdin), &p.stdout, &p.stderr
	require.NoError(s.t, p.Start())
	p.wait = sync.OnceValue(func() int { _ = p.Wait(); return p.ProcessState.ExitCode() })
	s.t.Cleanup(func() { p.wait() })
	return p
}

func (s *shell) pipe(stdin string, args ...string) *process {
	s.t.Helper()
	self, err := os.Executable()
	require.NoError(s.t, err)
	return s.launch(stdin, self, args...)
}

func (s *shell) start(args ...string) *process { return s.pipe("", args...) }

// serve starts a processor on free ports, and returns when it is up.
func (s *shell) serve(args ...string) *process {
	s.t.Helper()
	p := s.start(append(args, "--kafka-listen=127.0.0.1:0", "--nats-listen=127.0.0.1:0")...)
	testbed.Eventually(s.t, "the processor", func() bool { return strings.Contains(p.stderr.String(), "Ctrl-C stops") })
	return p
}

// ends waits for a process to exit with a code.
func (s *shell) ends(code int, p *process) *process {
	s.t.Helper()
	got := p.wait()
	require.Equal(s.t, code, got, "%v: %s", p.Args[1:], p.stderr.String())
	return p
}

func (s *shell) interrupt(code int, p *process) *process {
	s.t.Helper()
	require.NoError(s.t, p.Process.Signal(os.Interrupt))
	return s.ends(code, p)
}

// ok runs a command and returns its output.
func (s *shell) ok(args ...string) string {
	s.t.Helper()
	return s.ends(0, s.start(args...)).stdout.String()
}

// fails runs a command and returns its complaint.
func (s *shell) fails(code int, args ...string) string {
	s.t.Helper()
	return s.ends(code, s.start(args...)).stderr.String()
}

func (s *shell) status(args ...string) stream.Status {
	s.t.Helper()
	return decodeLines[stream.Status](s.t, s.ok(append(args, "status")...))[0]
}

func (s *shell) awaitStatus(holds func(stream.Status) bool) (status stream.Status) {
	s.t.Helper()
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the last status: %+v, with the lake %+v", status, status.Lake)
		}
	}()
	testbed.Eventually(s.t, "the status", func() bool { status = s.status(); return holds(status) })
	return status
}

func decodeLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		values = append(values, *new(T))
		require.NoError(t, json.Unmarshal([]byte(line), &values[len(values)-1]), line)
	}
	return values
}

// totals sums up predictions.
type totals struct {
	rides, ids int
	total      event.Money
}

func totalsOf(t *testing.T, lines string) totals {
	t.Helper()
	sum, ids := totals{total: event.Cents(0)}, map[event.ID]bool{}
	for _, p := range decodeLines[event.Prediction](t, lines) {
		ids[p.ID] = true
		sum.rides++
		sum.total.Cents += p.Fare.Total.Cents
	}
	sum.ids = len(ids)
	return sum
}

func sortedLines(text string) []string { return slices.Sorted(strings.Lines(text)) }

const (
	aTrip = `{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48","trip_distance":1}`
	aFare = `{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48","fare_amount":6.5}`
)
