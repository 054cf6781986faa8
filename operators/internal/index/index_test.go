package index

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgreesWithAMapAndStaysTheSameSize(t *testing.T) {
	const rows = 100
	// Few hashes, on both sides of the table's end, make long runs that wrap.
	hashOf := func(row int32) uint32 { return uint32(row%37 - 18) }
	random := rand.New(rand.NewPCG(1, 2))
	var x Index
	held := map[int32]bool{}
	for range 20_000 {
		row := 1 + random.Int32N(rows)
		require.Equal(t, held[row], slices.Contains(slices.Collect(x.Candidates(hashOf(row))), row))
		if !held[row] {
			x.Add(hashOf(row), row)
			held[row] = true
		} else if random.IntN(200) == 0 {
			x.Clear()
			clear(held)
		}
		require.Equal(t, len(held), x.Len())
	}
	require.LessOrEqual(t, len(x.slots), 256)
}
