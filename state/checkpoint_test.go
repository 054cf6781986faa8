package state

import (
	"slices"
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

func TestCheckpointsOnEachSideOfAChangeAreKeptUpToTheHorizon(t *testing.T) {
	for name, change := range map[string]func(*Checkpoint){
		"stream": func(c *Checkpoint) { c.Stream = "new" },
		"topics": func(c *Checkpoint) { c.Topics[0] = "new" },
	} {
		var kept []Checkpoint
		has := func(i int) bool { return slices.ContainsFunc(kept, func(c Checkpoint) bool { return c.Bytes() == i }) }
		const firstChanged, every = 3, 10 * time.Second
		start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
		for i := range 60 {
			c := Checkpoint{Taken: start.Add(time.Duration(i) * every), Parts: map[string]Blob{"join": {Bytes: i}}}
			if i >= firstChanged {
				change(&c)
			}
			kept = thin(append([]Checkpoint{c}, kept...), 0)
			if i >= firstChanged && time.Duration(i-firstChanged)*every < horizon {
				require.True(t, has(firstChanged-1) && has(firstChanged), "%s, at %d", name, i)
			}
		}
		require.False(t, has(firstChanged-1) || has(firstChanged), name)
	}
}
