package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators"
)

// launchAfter starts tipstream from a shell that has run a command, such as ulimit.
func (s *shell) launchAfter(command string, args ...string) *process {
	s.t.Helper()
	if _, err := exec.LookPath("sh"); err != nil || runtime.GOOS == "windows" {
		s.t.Skip("this needs a Unix shell, to set a limit")
	}
	self, err := os.Executable()
	require.NoError(s.t, err)
	return s.launch("", "sh", append([]string{"-c", command + ` && exec "$0" "$@"`, self}, args...)...)
}

func (s *shell) awaitServing(p *process) {
	s.t.Helper()
	testbed.Eventually(s.t, "the processor", func() bool {
		return strings.Contains(p.stderr.String(), "Ctrl-C stops")
	})
}

// A limit on the size of files needs no privileges, and tears the write that passes it, as a full disk does.
func TestAFullDiskIsNamedAndTheSameCommandGoesOn(t *testing.T) {
	const rides = 4000
	for name, c := range map[string]struct {
		limitBytes int
		partitions int
		fullFile   string
	}{
		"under Kafka": {limitBytes: 1100 << 10, partitions: 1, fullFile: ".dat"},
		"under NATS":  {limitBytes: 2 << 20, partitions: 4, fullFile: ".blk"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t)
			s.ok("generate", fmt.Sprint("--rides=", rides), "--out=.", "--late=0", "--repeats=0", "--missing=0")
			run := []string{"run", "trip_data.csv", "trip_fare.csv", "--data=data", "--out=out.jsonl"}
			run = append(run, fmt.Sprint("--partitions=", c.partitions))

			limited := s.launchAfter(fmt.Sprint("ulimit -f ", c.limitBytes/512), run...)
			testbed.Eventually(t, "the cause", func() bool {
				return strings.Contains(limited.stderr.String(), "tipstream: ")
			})
			complaint := s.ends(exitFailure, limited).stderr.String()
			assert.Contains(t, complaint, s.path("data")+", because its disk is full")
			assert.Contains(t, complaint, c.fullFile+": file too large")
			assert.Contains(t, complaint, "free some space")

			result := decodeLines[summary](t, s.ok(run...))[0]
			all := operators.Account{Read: rides, Joined: rides}
			assert.Equal(t, all, result.Trips)
			assert.Equal(t, all, result.Fares)
			written := totalsOf(t, s.read("out.jsonl"))
			assert.Equal(t, rides, written.rides)
			assert.Equal(t, rides, written.ids)
		})
	}
}

func TestBrokersDoNotStartOnAFullDisk(t *testing.T) {
	s := newShell(t)
	limited := s.launchAfter("ulimit -f 0", "run", "--kafka-listen=127.0.0.1:0", "--nats-listen=127.0.0.1:0")
	assert.Contains(t, s.ends(exitFailure, limited).stderr.String(), "because its disk is full")
	assert.NoDirExists(t, s.path("tipstream-data/kafka"))
}
