package lake

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The table's properties that say what is kept.
const (
	logRetentionKey  = "delta.logRetentionDuration"
	fileRetentionKey = "delta.deletedFileRetentionDuration"
	logCleanupKey    = "delta.enableExpiredLogCleanup"
)

const (
	day  = 24 * time.Hour
	week = 7 * day

	// Delta's defaults, for a table whose properties have been unset.
	defaultLogRetention  = 30 * day
	defaultFileRetention = week
)

// expiry is the times before which things may be removed. A zero time keeps all.
type expiry struct {
	log        time.Time
	tombstones time.Time
	// unlogged is for journals, and for files that the log does not name. It is at
	// least a week ago, since another writer may be about to commit such a file.
	unlogged time.Time
}

func (t *Table) expiry() (expiry, error) {
	log, errLog := t.duration(logRetentionKey, defaultLogRetention)
	files, errFiles := t.duration(fileRetentionKey, defaultFileRetention)
	if err := errors.Join(errLog, errFiles); err != nil {
		return expiry{}, err
	}
	now := t.now()
	e := expiry{log: now.Add(-log), tombstones: now.Add(-files), unlogged: now.Add(-max(files, week))}
	if strings.EqualFold(t.metaData.Configuration[logCleanupKey], "false") {
		e.log = time.Time{}
	}
	return e, nil
}

func (t *Table) duration(key string, unset time.Duration) (time.Duration, error) {
	text, set := t.metaData.Configuration[key]
	if !set {
		return unset, nil
	}
	duration, ok := parseInterval(text)
	if !ok {
		return 0, fmt.Errorf(`nothing old is removed, since %s is %q: write it like "interval 30 days"`, key, text)
	}
	return duration, nil
}

var intervalUnits = map[string]time.Duration{
	"nanosecond": time.Nanosecond, "microsecond": time.Microsecond, "millisecond": time.Millisecond,
	"second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": week,
}

// parseInterval reads Delta's durations, such as "interval 1 week" and "2 days 12 hours".
func parseInterval(text string) (total time.Duration, ok bool) {
	words := strings.Fields(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "interval"))
	if len(words) == 0 || len(words)%2 != 0 {
		return 0, false
	}
	for i := 0; i < len(words); i += 2 {
		count, err := strconv.ParseInt(words[i], 10, 64)
		unit := intervalUnits[strings.TrimSuffix(words[i+1], "s")]
		if err != nil || count < 0 || unit == 0 {
			return 0, false
		}
		if time.Duration(count) > (math.MaxInt64-total)/unit {
			return math.MaxInt64, true // Overflowing would expire everything.
		}
		total += time.Duration(count) * unit
	}
	return total, true
}
