package rejects

import (
	"slices"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
)

// Filter chooses rejects. The zero value chooses all.
type Filter struct {
	Reasons []event.Reason // empty for all
	Sides   []event.Side   // empty for both
	// Since is the first time that is chosen, and Until the first that is not.
	// With either, an entry that has no time is not chosen.
	Since, Until time.Time
	// Detail is some text that the reject's detail must contain.
	Detail string
}

func (f *Filter) chooses(e *Entry) bool {
	switch {
	case len(f.Reasons) > 0 && !slices.Contains(f.Reasons, e.Reason):
		return false
	case len(f.Sides) > 0 && !slices.Contains(f.Sides, e.Side):
		return false
	case !f.Since.IsZero() && e.Time.Before(f.Since):
		return false
	case !f.Until.IsZero() && (e.Time.IsZero() || !e.Time.Before(f.Until)):
		return false
	}
	return strings.Contains(e.Detail, f.Detail)
}
