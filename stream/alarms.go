package stream

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/internal/trouble"
	"github.com/tipstream/tipstream/operators"
)

const stateIsFull = "waiting trips and fares, and rides that await their tips, have filled --max-state-size: " +
	"raise it, and give NATS five times as much storage; the rest waits in Kafka"

// alarms log what a person should know of a shard's progress.
type alarms struct {
	rejects, full, forgetting trouble.Log
	forgottenEarly            int64
}

func newAlarms(log *slog.Logger, start operators.Progress) *alarms {
	quiet := trouble.Log{Logger: log}
	return &alarms{rejects: quiet, full: quiet, forgetting: quiet, forgottenEarly: start.Remembered.ForgottenEarly}
}

func (a *alarms) check(progress *operators.Progress) {
	if recent := progress.Rejects; recent.Many() {
		what := fmt.Sprintf("%d of the last %d records were rejected", recent.Rejected, recent.Read)
		a.rejects.Report(what, errors.New(recent.CommonestCause))
	} else {
		a.rejects.Clear("few records are being rejected now")
	}

	// It is not cleared, since a full state has room for one ride after each that leaves.
	if progress.StateFull {
		a.full.Report("the shard is paused", errors.New(stateIsFull))
	}

	if forgotten := progress.Remembered.ForgottenEarly; forgotten > a.forgottenEarly {
		a.forgottenEarly = forgotten
		a.forgetting.Report(fmt.Sprintf("forgetting the oldest rides early, %d so far", forgotten),
			fmt.Errorf("the shard's state has reached %s, its share of --max-state-size or of NATS's storage",
				humanize.IBytes(uint64(progress.Remembered.Bytes))))
	}
}
