package rejects

import (
	"cmp"
	"slices"
)

// Why is the reason that a retry did not send a record.
type Why string

// The reasons for leaving a record out.
const (
	Malformed  Why = "malformed"  // it would be rejected again
	Truncated  Why = "truncated"  // the reject has only its start, and Kafka no longer gives the rest
	Superseded Why = "superseded" // it would undo a later change to its ride
	Forgotten  Why = "forgotten"  // its ride can no longer be revised, and might be counted twice
	Known      Why = "known"      // it would change nothing
	Duplicate  Why = "duplicate"  // it was rejected as one, and those were not asked for
)

// Result says what a retry did or, in a dry run, would do.
type Result struct {
	DryRun  bool       `json:"dry_run"`
	Trips   int64      `json:"trips"`    // that were sent
	Fares   int64      `json:"fares"`    // that were sent; a whole ride counts as both
	LeftOut []*LeftOut `json:"left_out"` // the commonest first

	kinds tally[LeftOut]
}

// LeftOut counts the records of one topic that were not sent, for one cause.
type LeftOut struct {
	Why   Why    `json:"why"`
	Topic string `json:"topic"`
	Cause string `json:"cause"`
	Count int64  `json:"count"`
	// Example is the [Entry.Place] of one of them.
	Example string `json:"example"`
}

func newResult(dryRun bool) *Result {
	return &Result{DryRun: dryRun, LeftOut: []*LeftOut{}, kinds: tally[LeftOut]{}}
}

// Count returns how many records were left out for a reason.
func (r *Result) Count(why Why) (count int64) {
	for _, left := range r.LeftOut {
		if left.Why == why {
			count += left.Count
		}
	}
	return count
}

func (r *Result) leaveOut(entry *Entry, why Why, cause string) {
	k := kind{string(why), entry.Topic, cause}
	left, isNew := r.kinds.of(&k)
	if isNew {
		*left = LeftOut{Why: why, Topic: entry.Topic, Cause: k.cause, Example: entry.Place()}
		r.LeftOut = append(r.LeftOut, left)
	}
	left.Count++
}

func (r *Result) sort() {
	slices.SortStableFunc(r.LeftOut, func(a, b *LeftOut) int { return cmp.Compare(b.Count, a.Count) })
}
