// Package trouble logs failures that last.
package trouble

import (
	"log/slog"
	"time"
)

// Log reports a failure that repeats, without repeating itself.
type Log struct {
	Logger *slog.Logger
	// Patience is how long a failure may last before it is worth a line.
	Patience time.Duration

	since, reported time.Time
}

// Report logs a failure, at most once a minute.
func (t *Log) Report(message string, cause error) {
	if t.since.IsZero() {
		t.since = time.Now()
	}
	if time.Since(t.since) >= t.Patience && time.Since(t.reported) > time.Minute {
		t.Logger.Warn(message, "cause", cause)
		t.reported = time.Now()
	}
}

// Clear says that the failure is over, if it was reported.
func (t *Log) Clear(message string) {
	if !t.reported.IsZero() {
		t.Logger.Info(message)
	}
	t.since, t.reported = time.Time{}, time.Time{}
}
