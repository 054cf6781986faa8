package operators

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/event"
)

// play publishes lines of a scenario, and runs until nothing moves.
func (w *world) play(lines ...string) {
	for _, line := range lines {
		w.publishLine(line)
	}
	w.run(func(event.Lane) int { return 100 })
}

func TestManyRejectsAreNamedAndThenClear(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	for i := range 30 {
		w.play(fmt.Sprintf(`raw trips {"medallion":"M%d","hack_license":"L"}`, i))
	}
	w.play("raw fares nonsense", "trip 1..10", "fare 1..10")
	recent := w.pipeline.Progress().Rejects
	assert.Equal(t, RecentRejects{51, 31, "malformed trips: pickup_datetime is missing"}, recent)
	assert.True(t, recent.Many())

	w.play("trip 11..1010", "fare 11..1010")
	assert.Equal(t, RecentRejects{Read: 1051}, w.pipeline.Progress().Rejects)
}

func TestCausesHoldNothingOfTheRecord(t *testing.T) {
	for lines, want := range map[string]string{
		`raw fares {"fare_amount":"lots"}`: "malformed fares: fare_amount cannot be read",
		`raw fares {"fare_amount":[1]}`:    "malformed fares: fare_amount cannot be read",
		"raw trips nonsense":               "malformed trips: the record cannot be decoded",
		"raw trips <2 MiB>":                "malformed trips: the record is too large",
		"trip A;fare A;trip A":             "duplicate trips: the ride already has one",
		"fare A":                           "unmatched fares: " + windowPassed.summary,
		"trip A misplaced":                 "unmatched trips: " + wrongShard.summary,
	} {
		w := newWorld(t, Defaults(), 1)
		w.play(strings.Split(lines, ";")...)
		w.now += 2 * w.config.Window.Milliseconds()
		w.play()
		assert.Equal(t, want, w.pipeline.Progress().Rejects.CommonestCause, lines)
	}
}

func TestHalvesThatAreGivenUpLaterNeverOutnumberTheOutcomes(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.play("trip 1..2500")
	w.now += 2 * w.config.Window.Milliseconds()
	w.play()
	recent := w.pipeline.Progress().Rejects
	assert.Equal(t, [2]int64{2000, 2000}, [2]int64{recent.Read, recent.Rejected})
}

func TestTheRejectsOfShardsAddUp(t *testing.T) {
	var all RecentRejects
	all.Add(RecentRejects{10, 4, "rare"})
	all.Add(RecentRejects{40, 15, "common"})
	assert.False(t, all.Many(), "19 are too few")
	all.Add(RecentRejects{50, 1, "rare"})
	assert.Equal(t, RecentRejects{100, 20, "common"}, all)
	assert.True(t, all.Many())
	all.Add(RecentRejects{Read: 1})
	assert.False(t, all.Many(), "less than a fifth")
}
