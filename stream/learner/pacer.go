package learner

import (
	"context"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// The learner's share of one core: when the worker keeps up, and when it has a backlog.
const (
	idleShare = 0.25
	busyShare = 0.04
)

// pacer holds a goroutine to a share of the time. It counts the time that passes, not that
// of the processor, so waiting for NATS to deliver is work too: it is the server's.
type pacer struct {
	busy   func() bool
	since  time.Time
	worked time.Duration // since the last pause
}

func newPacer(busy func() bool) pacer { return pacer{busy: busy, since: time.Now()} }

// resume says that the time since the last call was spent idle.
func (p *pacer) resume() { p.since = time.Now() }

// rest counts the time since the last call as work, and pauses once enough has been done.
func (p *pacer) rest(ctx context.Context) error {
	const stint, longestPause = 20 * time.Millisecond, 5 * time.Second
	defer p.resume()
	if p.worked += time.Since(p.since); p.worked < stint {
		return nil
	}
	share := idleShare
	if p.busy() {
		share = busyShare
	}
	pause := time.Duration(float64(p.worked) * (1/share - 1))
	p.worked = 0
	return broker.Pause(ctx, min(pause, longestPause)) // A longer stint was a stall, and no work.
}
