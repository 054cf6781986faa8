package rejects

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
)

// Summary sums up some rejects.
type Summary struct {
	Total  int64    `json:"total"`
	Causes []*Cause `json:"causes"` // the commonest first
	Latest []Entry  `json:"latest"` // the oldest first
}

// Cause counts the rejects of one topic whose details differ only in their records' values.
type Cause struct {
	Reason event.Reason `json:"reason"`
	Topic  string       `json:"topic"`
	Cause  string       `json:"cause"`
	Count  int64        `json:"count"`
	First  time.Time    `json:"first"`
	Last   time.Time    `json:"last"`
}

// Summarize counts rejects, and keeps the latest few. Its memory does not grow with their number.
func Summarize(entries Entries, few int) (*Summary, error) {
	summary := &Summary{Causes: []*Cause{}, Latest: []Entry{}}
	causes := tally[Cause]{}
	for entry, err := range entries {
		if err != nil {
			return nil, err
		}
		k := kind{string(entry.Reason), entry.Topic, causeOf(entry.Reason, entry.Detail)}
		cause, isNew := causes.of(&k)
		if isNew {
			*cause = Cause{Reason: entry.Reason, Topic: entry.Topic, Cause: k.cause, First: entry.Time}
		}
		cause.Count++
		cause.Last = entry.Time
		summary.Total++
		summary.Latest = append(summary.Latest, entry)
		summary.Latest = summary.Latest[max(0, len(summary.Latest)-few):]
	}
	summary.Causes = slices.AppendSeq(summary.Causes, maps.Values(causes))
	slices.SortFunc(summary.Causes, func(a, b *Cause) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), a.First.Compare(b.First), cmp.Compare(a.Cause, b.Cause))
	})
	return summary, nil
}
