package main

import (
	"context"
	"fmt"
	"os"
	"time"
)

// score times "tipstream score" against DuckDB's bare join, sort and write of the same files.
func (b *bench) score(ctx context.Context) error {
	rides := min(b.rides, 1_000_000)
	trips, fares, err := b.generatePair(ctx, rides)
	if err != nil {
		return err
	}
	fmt.Printf("%d rides, medians of %d\n\n", rides, b.rounds)
	fmt.Println("| rows | contender | seconds | times DuckDB's | CPU-seconds | peak MB |")
	fmt.Println("| --- | --- | --- | --- | --- | --- |")
	if err := b.scorePair(ctx, "Nearly in order", trips, fares, rides); err != nil {
		return err
	}
	if err := shuffleRows(ctx, trips, fares); err != nil {
		return err
	}
	return b.scorePair(ctx, "Shuffled", trips, fares, rides)
}

// fileRun is what one command over files took.
type fileRun struct{ seconds, cpuSeconds, peakMB float64 }

func (b *bench) scorePair(ctx context.Context, order, trips, fares string, rides int) error {
	const join = "FROM '%s' JOIN '%s' USING (medallion, hack_license, pickup_datetime) ORDER BY pickup_datetime"
	words := map[string][]string{
		ours:     {"score", trips, fares},
		"DuckDB": {"query", fmt.Sprintf(join, trips, fares)}, // "query" hands its SQL to DuckDB as it is.
	}
	contenders := []contender{{name: ours}, {name: "DuckDB"}}
	runs, err := inTurns(b.rounds, contenders, func(c contender) (fileRun, error) {
		return b.writeRides(ctx, words[c.name], rides)
	})
	if err != nil {
		return err
	}
	seconds := func(r fileRun) float64 { return r.seconds }
	for i, c := range contenders {
		took := median(runs[i], seconds)
		cpu := median(runs[i], func(r fileRun) float64 { return r.cpuSeconds })
		peak := median(runs[i], func(r fileRun) float64 { return r.peakMB })
		ofDuckDB := took / median(runs[1], seconds)
		fmt.Printf("| %s | %s | %.1f | %.2f | %.1f | %.0f |\n", order, c.name, took, ofDuckDB, cpu, peak)
	}
	return nil
}

// writeRides measures a command that writes a Parquet file, and fails unless that has so many rides.
func (b *bench) writeRides(ctx context.Context, words []string, rides int) (fileRun, error) {
	out := b.path("rides.parquet")
	defer os.Remove(out)
	p, err := start(command(ctx, b.path("tipstream"), append(words, "--out", out)...))
	if err != nil {
		return fileRun{}, err
	}
	peak, err := p.wait()
	if err != nil {
		return fileRun{}, err
	}
	run := fileRun{time.Since(p.started).Seconds(), p.cpu().Seconds(), peak}
	return run, checkFileRows(out, rides)
}

// generatePair writes a pair of CSV files, in which rides are nearly in order of pickup.
func (b *bench) generatePair(ctx context.Context, rides int) (trips, fares string, err error) {
	err = command(ctx, b.path("tipstream"), "generate", "--rides", fmt.Sprint(rides), "--out", b.dir).Run()
	return b.path("trip_data.csv"), b.path("trip_fare.csv"), err
}

func shuffleRows(ctx context.Context, files ...string) error {
	const script = `{ head -n 1 "$0"; tail -n +2 "$0" | shuf; } >"$0.new"; mv "$0.new" "$0"; sync`
	for _, file := range files {
		if err := command(ctx, "bash", "-ec", script, file).Run(); err != nil {
			return err
		}
	}
	return nil
}
