package ingest

import "testing"

// SetOverlap lets a small table outgrow the overlap. The test must not be parallel.
func SetOverlap(t *testing.T, rows int) {
	usual := overlap
	overlap = rows
	t.Cleanup(func() { overlap = usual })
}
