//go:build integration && unix

package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
)

func TestAPostgresSinkFollowsRidesThroughACrashAndATruncation(t *testing.T) {
	s := newShell(t).withBrokers()
	db := testbed.Postgres(t)
	conn, err := pgx.Connect(t.Context(), db)
	require.NoError(t, err)
	defer conn.Close(context.Background())
	awaitRows := func(want string) {
		testbed.Eventually(t, want, func() bool {
			var got string
			_ = conn.QueryRow(t.Context(), `
				SELECT string_agg(concat_ws(' ', medallion, fare_amount, tip_amount, revision), ', ' ORDER BY medallion)
				FROM rides`).Scan(&got) // The table may be missing or empty.
			return got == want
		})
	}
	run := []string{"run", "--sink", db + "&table=rides", "--shards=2", "--lake=off"}
	worker := s.serve(run...)
	for _, medallion := range []string{"7A21", `9\u0000B`} {
		s.produce(event.Trips, medallion, halfOf(medallion, aTrip))
		s.produce(event.Fares, medallion, halfOf(medallion, aFare))
	}
	awaitRows("7A21 6.50 0, 9�B 6.50 0")
	s.produce(event.Fares, "7A21", strings.Replace(aFare, "}", `,"tip_amount":1}`, 1))
	awaitRows("7A21 6.50 1.00 0, 9�B 6.50 0")

	s.produce(event.Fares, "7A21", fareOf("7A21", "7.5"))
	require.NoError(t, worker.Process.Kill())
	worker = s.serve(run...)
	const last = "7A21 7.50 1.00 1, 9�B 6.50 0"
	awaitRows(last)
	s.awaitSinks(6)

	testbed.ExecPostgres(t, db, "TRUNCATE rides")
	awaitRows(last)
	assert.Contains(t, worker.stderr.String(), "dropped, truncated")
}

func TestAnEmptiedTablePausesIfTheStreamCannotFillIt(t *testing.T) {
	const rides = 4000
	s := newShell(t).withBrokers()
	db := testbed.Postgres(t)
	run := []string{
		"run", "--sink", db + "&table=rides", "--lake=off", "--max-stream-size=5MB", "--checkpoint-every=200ms",
	}
	worker := s.serve(run...)
	s.ok("generate", "--rides", fmt.Sprint(rides), "--out", "rides")
	s.ok("replay", "rides")
	s.awaitSinks(2 * rides)

	testbed.ExecPostgres(t, db, "DROP TABLE rides")
	s.awaitStatus(func(status stream.Status) bool { return strings.Contains(status.Sinks[0].Paused, "--accept sinks") })
	s.interrupt(1, worker)
	s.serve(append(run, "--accept=sinks")...)
	s.awaitSinks(2 * rides)

	conn, err := pgx.Connect(t.Context(), db)
	require.NoError(t, err)
	defer conn.Close(context.Background())
	var rows int
	require.NoError(t, conn.QueryRow(t.Context(), "SELECT count(*) FROM rides").Scan(&rows))
	assert.Positive(t, rows)
	assert.Less(t, rows, rides)
}
