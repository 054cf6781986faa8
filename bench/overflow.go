package main

import (
	"context"
	"fmt"
)

// tinyBudget is so small a share of a backlog that next to nothing is found in memory.
const tinyBudget = 1000

// compare drains an ordinary backlog with the build that -against names, and with this one.
func (b *bench) compare(ctx context.Context) error {
	_, err := b.drainGenerated(ctx, inOrder, []contender{b.otherBuild("the other build"), b.tipstream(ours)})
	return err
}

// overflow drains backlogs whose rides are far apart, with a budget that holds all of them and one that holds
// next to none. With -against, the other build is the one that holds all.
func (b *bench) overflow(ctx context.Context) error {
	ample := fmt.Sprint("--budget=", 2*b.rides)
	apart := []contender{
		b.tipstream("nothing overflows", ample),
		b.tipstream(fmt.Sprint("--budget ", tinyBudget), fmt.Sprint("--budget=", tinyBudget)),
	}
	if b.against != "" {
		apart[0] = b.otherBuild("the other build, all in memory", ample)
	}
	for _, test := range []struct{ backlog, about string }{
		{halvesApart, "All trips, then all fares, shuffled"},
		{tipsApart, "All trips, then all fares, then all tips, both shuffled"},
	} {
		fmt.Printf("%s: ", test.about)
		if _, err := b.drainGenerated(ctx, test.backlog, apart); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}
