//go:build integration && unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/sink/postgres"
)

func TestForgettingAndReshardingWithBothSinks(t *testing.T) {
	s, address := newShell(t), testbed.Postgres(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	rows := func(license string) int64 {
		rides, err := postgres.CountRides(t.Context(), address, "taxi", event.Driver{License: license})
		require.NoError(t, err)
		return rides
	}
	run := []string{"run", "--sink", address, "--sink=kafka:out"}
	server := s.serve(run...)
	s.sendEveryKind("7A21", "D1")
	s.sendEveryKind(goneCab, goneLicense)
	s.interrupt(0, server)

	preview := s.ends(1, s.start("forget", "--license", goneLicense, "--sink", address)).stdout.String()
	assert.Contains(t, preview, `table=taxi_rides","count":2`)
	without := s.ends(1, s.start("forget", "--license", goneLicense, "--yes")).stdout.String()
	assert.Contains(t, without, `"missed","place":"postgres://`)
	assert.Contains(t, without, `"out of reach","place":"kafka:out"`)
	assert.EqualValues(t, 2, rows(goneLicense))
	assert.NotContains(t, s.ok("forget", "--license", goneLicense, "--sink", address, "--yes"), "hunter2")
	assert.Zero(t, rows(goneLicense))

	s.ok("pipeline", "reshard", "--shards=3")
	server = s.serve(run...)
	s.sendEveryKind("7A22", "D1")
	assert.NotContains(t, s.interrupt(0, server).stderr.String(), "WARN")
	assert.Equal(t, [2]int64{4, 0}, [2]int64{rows("D1"), rows(goneLicense)})
}
