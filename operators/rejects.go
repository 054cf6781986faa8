package operators

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/tipstream/tipstream/event"
)

// RecentRejects says how many of a pipeline's last 1,000 to 2,000 outcomes were rejects.
// It starts from nothing when the pipeline is restored.
type RecentRejects struct {
	// Read counts the outcomes: one for each record read, and one more if it is given up after waiting.
	Read     int64 `json:"read"`
	Rejected int64 `json:"rejected"`
	// CommonestCause is one of a fixed set of texts, such as "malformed trips: pickup_datetime is missing".
	// It is empty if nothing was rejected.
	CommonestCause string `json:"commonest_cause"`
}

// Add adds another shard's counts, and keeps the cause of whichever has more rejects.
func (r *RecentRejects) Add(other RecentRejects) {
	if other.Rejected > r.Rejected {
		r.CommonestCause = other.CommonestCause
	}
	r.Read += other.Read
	r.Rejected += other.Rejected
}

// Many reports whether at least a fifth were rejected, and enough of them to rule out chance.
func (r *RecentRejects) Many() bool {
	const fewest = 20
	return r.Rejected >= fewest && 5*r.Rejected >= r.Read
}

// MarshalJSON adds whether they are many.
func (r RecentRejects) MarshalJSON() ([]byte, error) {
	type fields RecentRejects
	return json.Marshal(struct {
		fields
		Many bool `json:"many"`
	}{fields(r), r.Many()})
}

// cause is why a record was rejected, with nothing that is particular to the record.
type cause struct {
	outcome event.Outcome
	summary string
}

var (
	repeated     = cause{event.RecordDuplicate, "the ride already has one"}
	differing    = cause{event.RecordDiffering, "a file has other values than the ride had first"}
	tipTooLate   = cause{event.RecordUnmatched, "the tip came after its ride had been forgotten"}
	windowPassed = cause{event.RecordUnmatched, "the rest of the ride did not come within the window"}
	replayEnded  = cause{event.RecordUnmatched, "the replay ended without the rest of the ride"}
	wrongShard   = cause{event.RecordUnmatched, "the record is in a partition of another shard than its medallion's"}
)

func causeOfMalformed(r *Record) cause {
	summary := "the record cannot be decoded"
	if missing, ok := errors.AsType[event.MissingError](r.fault); ok {
		summary = missing.Error()
	} else if field, ok := errors.AsType[*event.FieldError](r.fault); ok {
		summary = field.Column + " cannot be read"
	} else if len(r.Value) > event.MaxRecordBytes {
		summary = "the record is too large"
	}
	return cause{event.RecordMalformed, summary}
}

// outcomesInPeriod is how many outcomes a [rejectWindow] forgets at a time.
const outcomesInPeriod = 1000

// rejectWindow counts the outcomes of the current period and the one before. The zero value is ready to use.
type rejectWindow struct{ previous, current rejectPeriod }

type rejectPeriod struct {
	outcomes int64
	rejects  map[rejectKind]int64
}

type rejectKind struct {
	side  event.Side
	cause cause
}

func (k rejectKind) String() string {
	return fmt.Sprintf("%s %s: %s", k.cause.outcome.Reason(), k.side, k.cause.summary)
}

func (w *rejectWindow) countOutcome() {
	if w.current.outcomes == outcomesInPeriod {
		w.previous, w.current = w.current, rejectPeriod{}
	}
	w.current.outcomes++
}

// markRejected says that the outcome last counted was a reject.
func (w *rejectWindow) markRejected(side event.Side, why cause) {
	if w.current.rejects == nil {
		w.current.rejects = map[rejectKind]int64{}
	}
	w.current.rejects[rejectKind{side, why}]++
}

func (w *rejectWindow) summary() RecentRejects {
	rejects := map[rejectKind]int64{}
	maps.Copy(rejects, w.previous.rejects)
	for kind, count := range w.current.rejects {
		rejects[kind] += count
	}
	recent := RecentRejects{Read: w.previous.outcomes + w.current.outcomes}
	var most int64
	for kind, count := range rejects {
		recent.Rejected += count
		text := kind.String()
		// A tie goes by the text, so that the answer does not flicker.
		if cmp.Or(cmp.Compare(count, most), cmp.Compare(recent.CommonestCause, text)) > 0 {
			most, recent.CommonestCause = count, text
		}
	}
	return recent
}
