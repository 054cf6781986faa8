package operators

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

var (
	tripLane = event.Lane{Side: event.Trips}
	fareLane = event.Lane{Side: event.Fares}
)

// loseLog empties a lane's log while the pipeline is down, and goes on from its start.
func (w *world) loseLog(lane event.Lane) {
	w.logs[lane] = nil
	w.restart()
	w.pipeline.Seek(event.Position{Lane: lane})
	w.next[lane] = w.pipeline.AddLane(event.Position{Lane: lane, Offset: 99})
	require.Zero(w.t, w.next[lane])
	w.checkpoint()
}

func TestSeekKeepsRidesAndForgetsTheReceiptsOfLostRecords(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.play("trip open", "fare open", "trip waiting")
	w.checkpoint()
	w.play("raw trips nonsense")
	w.loseLog(tripLane)
	w.play("trip 1..4", "fare 1..4", "fare waiting", "fare open tip=1")

	ledger := w.pipeline.Progress().Ledger
	assert.Equal(t, Account{Read: 6, Joined: 6}, ledger.Trips)
	assert.Equal(t, Account{Read: 7, Joined: 6, Settling: 1}, ledger.Fares)
}

func TestSeekKeepsTheReceiptsOfOtherRecords(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.checkpoint()
	w.play("raw fares nonsense")
	w.loseLog(tripLane)
	w.play()
	assert.Len(t, w.stream, 1)
}

func TestANewRejectIsNotTakenForAHalfThatHadItsOffset(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.play("trip A")
	w.checkpoint()
	w.loseLog(tripLane)
	w.play("raw trips nonsense")
	w.restart()
	w.play("fare A")
	assert.Equal(t, Account{Read: 2, Joined: 1, Malformed: 1}, w.pipeline.Progress().Ledger.Trips)
	assert.Len(t, w.stream, 2)
}

func TestAHalfThatIsGivenUpSwallowsNoNewRecord(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.play("fare A", "fare A tip=1")
	w.checkpoint()
	w.loseLog(fareLane)
	w.now += 2 * w.config.Window.Milliseconds()
	w.play()
	w.restart()
	w.play("fare 1..2", "trip 1..2")
	assert.Equal(t, Account{Read: 4, Joined: 2, Settling: 1, Unmatched: 1}, w.pipeline.Progress().Ledger.Fares)
}

func TestTheHalvesOfADroppedLaneJoinOrExpire(t *testing.T) {
	w := newWorld(t, Defaults(), 2)
	w.play("trip A partition=1", "trip B partition=1")
	w.checkpoint()
	w.restart()
	for _, side := range event.Sides {
		w.pipeline.DropLane(event.Lane{Side: side, Partition: 1})
	}
	w.lanes = []event.Lane{tripLane, fareLane}
	w.checkpoint()
	w.restart()
	w.play("fare A")
	w.now += 2 * w.config.Window.Milliseconds()
	w.play()

	progress := w.pipeline.Progress()
	assert.Equal(t, Account{Read: 2, Joined: 1, Unmatched: 1}, progress.Ledger.Trips)
	assert.Len(t, progress.Offsets, 2)
}

func TestAPipelineWithNoLanesLeftStands(t *testing.T) {
	w := newWorld(t, Defaults(), 1)
	w.pipeline.DropLane(tripLane)
	w.pipeline.DropLane(fareLane)
	assert.Zero(t, w.advance(1))
}
