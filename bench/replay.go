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
		trips, fares, err := b.generatePair(ctx, rides)
		if err != nil {
			return err
		}
		if err := shuffleRows(ctx, trips, fares); err != nil {
			return err
		}
		p, err := start(command(ctx, b.path("tipstream"), append(flags(config), "replay", trips, fares)...))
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
