package main

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// replay times "tipstream replay" of unsorted files, and of files ten times larger.
func (b *bench) replay(ctx context.Context) error {
	fmt.Println("| rides | seconds | against the first | peak MB |\n| --- | --- | --- | --- |")
	var first time.Duration
	for _, rides := range []int{min(b.rides, 1_000_000), 10 * min(b.rides, 1_000_000)} {
		config := b.brokers
		config.Name = fmt.Sprint("replay-", rides)
		config, err := config.Resolve()
		if err != nil {
			return err
		}
		if err := command(ctx, b.path("tipstream"), "generate", "--rides", fmt.Sprint(rides), "--out", b.dir).Run(); err != nil {
			return err
		}
		files := []string{b.path("trip_data.csv"), b.path("trip_fare.csv")}
		for _, file := range files {
			if err := command(ctx, "bash", "-ec", `{ head -n 1 "$0"; tail -n +2 "$0" | shuf; } >"$0.new"; mv "$0.new" "$0"; sync`, file).Run(); err != nil {
				return err
			}
		}
		p, err := start(command(ctx, b.path("tipstream"), append(append(flags(config), "replay"), files...)...))
		if err != nil {
			return err
		}
		peak, err := p.wait()
		if err != nil {
			return err
		}
		elapsed := time.Since(p.started)
		first = cmp.Or(first, elapsed)
		fmt.Printf("| %d | %.1f | %.1f | %.0f |\n", rides, elapsed.Seconds(), elapsed.Seconds()/first.Seconds(), peak)
	}
	return nil
}
