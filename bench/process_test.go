//go:build linux

package main

import (
	"bufio"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPeakMemoryIncludesWhatAProcessTakesToStop(t *testing.T) {
	const script = `trap 'held=$(printf %20000000s); sleep 1; exit' TERM; echo ready; while :; do sleep 0.05; done`
	cmd := exec.CommandContext(t.Context(), "sh", "-c", script)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	p, err := start(cmd)
	require.NoError(t, err)
	require.True(t, bufio.NewScanner(out).Scan())
	require.Greater(t, p.stop(), 20.0)
}
