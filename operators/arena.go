package operators

import "strings"

// arena makes many short strings out of few allocations. Those made in turn lie side by side, as they are
// later read. Any one keeps its whole chunk in memory, so only a generation or an output may hold them.
type arena struct{ chunk strings.Builder }

const chunkBytes = 16 << 10

func (a *arena) copyOf(b []byte) string {
	if a.chunk.Len()+len(b) > a.chunk.Cap() {
		a.chunk.Reset()
		a.chunk.Grow(max(chunkBytes, len(b)))
	}
	start := a.chunk.Len()
	a.chunk.Write(b)
	return a.chunk.String()[start:]
}
