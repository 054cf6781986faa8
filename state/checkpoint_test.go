package state

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCheckpointsAreFewAndReachPastTheHorizon(t *testing.T) {
	var kept []Checkpoint
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for i := range 500 {
		now := start.Add(time.Duration(i) * 10 * time.Second)
		kept = thin(append([]Checkpoint{{Taken: now, Parts: map[string]Blob{"join": {Bytes: i}}}}, kept...), 0)
		require.LessOrEqual(t, len(kept), 6)
		require.Equal(t, i, kept[0].Bytes())
		require.True(t, i == 0 || kept[1].Bytes() == i-1, "the one before")
		require.GreaterOrEqual(t, now.Sub(kept[len(kept)-1].Taken), min(horizon, now.Sub(start)))
	}
}
