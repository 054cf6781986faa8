package main

import (
	"context"
	"fmt"
	"time"
)

// score times "tipstream score" against DuckDB's bare join, sort and write of the same files.
func (b *bench) score(ctx context.Context) error {
	rides := min(b.rides, 1_000_000)
	if err := command(ctx, b.path("tipstream"), "generate", "--rides", fmt.Sprint(rides), "--out", b.dir).Run(); err != nil {
		return err
	}
	trips, fares := b.path("trip_data.csv"), b.path("trip_fare.csv")
	words := map[string][]string{
		ours: {"score", trips, fares},
		// "query" hands its SQL to DuckDB as it is.
		"DuckDB": {"query", fmt.Sprintf("FROM '%s' JOIN '%s' USING (medallion, hack_license, pickup_datetime) ORDER BY pickup_datetime", trips, fares)},
	}
	runs, err := inTurns(b.rounds, []contender{{name: ours}, {name: "DuckDB"}}, func(c contender) (time.Duration, error) {
		started := time.Now()
		err := command(ctx, b.path("tipstream"), append(words[c.name], "--out", b.path("rides.parquet"))...).Run()
		return time.Since(started), err
	})
	if err != nil {
		return err
	}
	scored, joined := median(runs[0], time.Duration.Seconds), median(runs[1], time.Duration.Seconds)
	fmt.Printf("%d rides, medians of %d: tipstream %.1f s, DuckDB %.1f s, which is %.1f times\n", rides, b.rounds, scored, joined, scored/joined)
	return nil
}
