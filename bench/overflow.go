package main

import (
	"context"
	"fmt"
)

// tinyBudget is so small a share of a backlog that next to nothing is found in memory.
const tinyBudget = 1000

// overflow drains backlogs with budgets that hold all of the join's state, some of it, and next to none.
// On each backlog the first contender keeps everything in memory, and the others are compared with it.
func (b *bench) overflow(ctx context.Context) error {
	ample := fmt.Sprint("--budget=", 2*b.rides)
	inMemory := b.tipstream("nothing overflows", ample)
	byDefault := b.tipstream("the default budget")
	tiny := b.tipstream(fmt.Sprint("--budget ", tinyBudget), fmt.Sprint("--budget=", tinyBudget))
	together := []contender{inMemory, byDefault}
	apart := []contender{inMemory, tiny}
	if b.against != "" {
		together = append([]contender{b.otherBuild("the other build")}, together...)
		apart[0] = b.otherBuild("the other build, all in memory", ample)
	}
	for _, test := range []struct {
		backlog, about string
		contenders     []contender
	}{
		{inOrder, "Each trip with its fare", together},
		{halvesApart, "All trips, then all fares, shuffled", apart},
		{tipsApart, "All trips, then all fares, then all tips, both shuffled", apart},
	} {
		fmt.Printf("%s: ", test.about)
		if _, err := b.drainAll(ctx, test.backlog, test.contenders); err != nil {
			return err
		}
		fmt.Println()
	}
	return nil
}
