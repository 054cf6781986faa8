package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/ingest"
)

// tripsThenBad is a file of good trips, followed by some that lack a medallion.
func tripsThenBad(good, bad int) string {
	return tripHeader + strings.Repeat("M,L,2013-01-15 10:00:00,1\n", good) +
		strings.Repeat(",L,2013-01-15 10:00:00,1\n", bad)
}

// badRowsOf sorts some files, and returns the places of the bad rows that the user was shown, in order.
func badRowsOf(ctx context.Context, t *testing.T, onBad func() error, contents ...string) (shown []string, err error) {
	inputs, err := ingest.Open(ctx, writeFiles(t, contents...), ingest.Options{BadRow: func(row *ingest.BadRow) error {
		shown = append(shown, fmt.Sprintf("%s:%d", filepath.Base(row.File), row.Line))
		return onBad()
	}})
	require.NoError(t, err)
	defer inputs.Close()
	sorted, err := inputs.Sort(ctx)
	if err == nil {
		sorted.Close()
	}
	return shown, err
}

func goOn() error { return nil }

func TestShortFilesDoNotOvertakeALongOne(t *testing.T) {
	const moreThanAreHeld = 2500
	shown, err := badRowsOf(t.Context(), t, goOn,
		tripsThenBad(20_000, 1), tripsThenBad(1, moreThanAreHeld), tripsThenBad(1, 1), clean, tripsThenBad(2, 1))
	require.NoError(t, err)

	want := []string{"0.csv:20002"}
	for i := range moreThanAreHeld {
		want = append(want, fmt.Sprint("1.csv:", i+3))
	}
	assert.Equal(t, append(want, "2.csv:3", "4.csv:4"), shown)
}

func TestTheFirstFileToFailIsTheOneNamed(t *testing.T) {
	overlong := strings.Repeat("x", ingest.MaxRowBytes+10)
	shown, err := badRowsOf(t.Context(), t, goOn, tripsThenBad(20_000, 1)+overlong, tripsThenBad(0, 1), clean)
	require.ErrorContains(t, err, "0.csv: line 20003 is over the limit")
	assert.Equal(t, []string{"0.csv:20002"}, shown, "nothing of the later files is shown")
}

func TestAHeldBadRowCanStopTheReading(t *testing.T) {
	stop := errors.New("too many bad rows")
	refuse := func() error { return stop }
	shown, err := badRowsOf(t.Context(), t, refuse, tripsThenBad(20_000, 0), tripsThenBad(1, 5), clean)
	require.ErrorIs(t, err, stop)
	assert.Equal(t, []string{"1.csv:3"}, shown)
}

func TestAnInterruptionEndsFilesThatAwaitTheirTurn(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupt := func() error {
		cancel()
		return nil
	}
	_, err := badRowsOf(ctx, t, interrupt, tripsThenBad(1, 10_000), tripsThenBad(1, 2500), clean)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestTheProgressOfSmallFilesRisesToTheirSize(t *testing.T) {
	var done []int64
	options := ingest.Options{Progress: func(progress ingest.Progress) {
		assert.EqualValues(t, 3*len(clean), progress.Total)
		done = append(done, progress.Done)
	}}
	inputs, err := ingest.Open(t.Context(), writeFiles(t, clean, clean, clean), options)
	require.NoError(t, err)
	defer inputs.Close()
	sorted, err := inputs.Sort(t.Context())
	require.NoError(t, err)
	defer sorted.Close()
	require.Len(t, done, 3)
	assert.IsNonDecreasing(t, done)
	assert.EqualValues(t, 3*len(clean), done[2])
}
