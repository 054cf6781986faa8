package extsort_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/ingest/internal/extsort"
)

// randomRecords has empty records, repeats, long shared prefixes, and some that are longer than any buffer.
func randomRecords(random *rand.Rand) (records []string) {
	for range random.IntN(3000) {
		record := []byte(strings.Repeat("\x00", 8*random.IntN(4)))
		for range random.IntN(12) {
			record = append(record, "\x00\x01\xff"[random.IntN(3)])
		}
		if random.IntN(1000) == 0 {
			record = append(record, strings.Repeat("long", 50_000)...)
		}
		records = append(records, string(record))
	}
	return records
}

func finished(t *testing.T, runBytes int, records []string) *extsort.Sorter {
	sorter := extsort.New(runBytes)
	t.Cleanup(sorter.Close)
	for _, record := range records {
		require.NoError(t, sorter.Add([]byte(record)))
	}
	require.NoError(t, sorter.Finish())
	return sorter
}

func TestTheOrderDoesNotDependOnTheSizeOfRuns(t *testing.T) {
	scratch := t.TempDir()
	t.Setenv("TMPDIR", scratch)
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			records := randomRecords(rand.New(rand.NewPCG(seed, 0)))
			want := slices.Sorted(slices.Values(records))
			for _, runBytes := range []int{500, 20_000, 16 << 20} {
				for _, input := range [][]string{records, want} {
					var got []string
					for record, err := range finished(t, runBytes, input).Records(t.Context()) {
						require.NoError(t, err)
						got = append(got, string(record))
					}
					require.True(t, slices.Equal(want, got), "runs of %d bytes", runBytes)
				}
			}
		})
	}
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestOnlyASecondRunNeedsTheDisk(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Join(t.TempDir(), "missing"))
	record := strings.Repeat("x", 60)
	finished(t, 100, []string{record})

	sorter := extsort.New(100)
	defer sorter.Close()
	require.NoError(t, sorter.Add([]byte(record)))
	assert.ErrorContains(t, sorter.Add([]byte(record)), "point TMPDIR elsewhere")
}

func TestReadingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last error
	for _, err := range finished(t, 1<<20, make([]string, 5000)).Records(ctx) {
		require.NoError(t, last)
		last = err
		cancel()
	}
	assert.ErrorIs(t, last, context.Canceled)
}
