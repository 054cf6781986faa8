package retention_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/stream/retention"
)

// trimRig is a trimmer that keeps 100 messages, and its stream.
type trimRig struct {
	fakeStream
	t         *testing.T
	trimmer   *retention.Trimmer
	spare     retention.Spare
	steps     []string // before a drop
	syncError error
}

func newTrimRig(t *testing.T, messages uint64) *trimRig {
	r := &trimRig{t: t, fakeStream: fakeStream{first: 1, last: messages}}
	r.spare = retention.Spare{Stream: everything, Lake: everything, Checkpoints: everything}
	r.trimmer = &retention.Trimmer{
		Stream: r, KeepBytes: 100 * messageBytes, Log: slog.New(slog.DiscardHandler),
		Spare: func(context.Context, string) (retention.Spare, error) { return r.spare, nil },
		Sync:  func() error { r.steps = append(r.steps, "sync"); return r.syncError },
	}
	return r
}

func (r *trimRig) KeepRejects(_ context.Context, through uint64) error {
	r.steps = append(r.steps, fmt.Sprint("keep rejects through ", through))
	return nil
}

// check returns whether the lake and the checkpoints are hurried.
func (r *trimRig) check() [2]bool {
	r.t.Helper()
	require.NoError(r.t, r.trimmer.Check(r.t.Context()))
	return [2]bool{r.trimmer.LakeUrgent(), r.trimmer.CheckpointUrgent()}
}

func TestASmallStreamStaysWholeAndALargerOneKeepsItsEnd(t *testing.T) {
	r := newTrimRig(t, 200)
	r.check()
	assert.Empty(t, r.drops)
	for _, more := range []uint64{1, 20, 60_000} {
		r.last += more
		r.check()
		assert.InDelta(t, 100, r.messages(), 1)
	}
}

func TestNothingIsTrimmedThatIsHeldOrWhoseCopiesAreNotOnDisk(t *testing.T) {
	r := newTrimRig(t, 1000)
	r.spare.Stream = 300
	release := r.trimmer.Hold()
	r.check()
	release()
	r.syncError = errors.New("the disk has failed")
	require.ErrorIs(t, r.trimmer.Check(t.Context()), r.syncError)
	assert.Empty(t, r.drops)

	r.steps, r.syncError = nil, nil
	r.check()
	assert.Equal(t, []string{"keep rejects through 300", "sync"}, r.steps)
	assert.Equal(t, []uint64{300}, r.drops)
}

func TestHoldersAreHurriedLateWhileOutputFlowsAndTheLakeFirst(t *testing.T) {
	r := newTrimRig(t, 500)
	r.spare = retention.Spare{}
	assert.Equal(t, [2]bool{false, false}, r.check())
	assert.Equal(t, [2]bool{true, false}, r.check(), "the stream is quiet")
	r.last = 700
	assert.Equal(t, [2]bool{true, false}, r.check())
	r.last, r.spare.Lake = 710, 700
	assert.Equal(t, [2]bool{false, true}, r.check())
	r.last, r.spare.Checkpoints = 720, 700
	assert.Equal(t, [2]bool{false, false}, r.check(), "a subscriber cannot be hurried")
	assert.Empty(t, r.drops)
}
