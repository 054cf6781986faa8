package ingest_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
)

// sideBySide has several files read at once, even on a machine with one core.
func sideBySide(t *testing.T) {
	before := runtime.GOMAXPROCS(4)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// tripsThenBad is a file of good trips, followed by some that lack a medallion.
func tripsThenBad(good, bad int) string {
	return tripHeader + strings.Repeat("M,L,2013-01-15 10:00:00,1\n", good) +
		strings.Repeat(",L,2013-01-15 10:00:00,1\n", bad)
}

// sortHalves reads some files, and returns what the user has been shown, in order.
func sortHalves(ctx context.Context, t *testing.T, onBad func() error, contents ...string) (shown []string, err error) {
	inputs, err := ingest.Open(ctx, writeFiles(t, contents...), ingest.Options{BadRow: func(row *ingest.BadRow) error {
		shown = append(shown, fmt.Sprintf("%s:%d", filepath.Base(row.File), row.Line))
		return onBad()
	}})
	require.NoError(t, err)
	defer inputs.Close()
	sorted, err := inputs.SortHalves(ctx, func(ride *event.Ride) error {
		shown = append(shown, ride.Trip.Vendor)
		return nil
	})
	if err == nil {
		sorted.Close()
	}
	return shown, err
}

func goOn() error { return nil }

func TestShortFilesDoNotOvertakeALongOne(t *testing.T) {
	sideBySide(t)
	const moreThanAreHeld = 2500
	shown, err := sortHalves(t.Context(), t, goOn,
		tripsThenBad(20_000, 1), clean, tripsThenBad(1, moreThanAreHeld), tripsThenBad(1, 1), clean, tripsThenBad(2, 1))
	require.NoError(t, err)

	want := []string{"0.csv:20002", "CMT", "VTS"}
	for i := range moreThanAreHeld {
		want = append(want, fmt.Sprint("2.csv:", i+3))
	}
	assert.Equal(t, append(want, "3.csv:3", "CMT", "VTS", "5.csv:4"), shown)
}

func TestTheFirstFileToFailIsTheOneNamed(t *testing.T) {
	sideBySide(t)
	overlong := strings.Repeat("x", ingest.MaxRowBytes+10)
	shown, err := sortHalves(t.Context(), t, goOn, tripsThenBad(20_000, 1)+overlong, tripsThenBad(0, 1), clean)
	require.ErrorContains(t, err, "0.csv: line 20003 is over the limit")
	assert.Equal(t, []string{"0.csv:20002"}, shown, "nothing of the later files is shown")
}

func TestAHeldBadRowCanStopTheReading(t *testing.T) {
	sideBySide(t)
	stop := errors.New("too many bad rows")
	shown, err := sortHalves(t.Context(), t, func() error { return stop }, tripsThenBad(20_000, 0), tripsThenBad(1, 5), clean)
	require.ErrorIs(t, err, stop)
	assert.Equal(t, []string{"1.csv:3"}, shown)
}

func TestAnInterruptionEndsFilesThatAwaitTheirTurn(t *testing.T) {
	sideBySide(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	interrupt := func() error {
		cancel()
		return nil
	}
	_, err := sortHalves(ctx, t, interrupt, tripsThenBad(1, 10_000), clean, tripsThenBad(1, 2500))
	assert.ErrorIs(t, err, context.Canceled)
}
