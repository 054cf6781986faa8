package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/rejects"
)

// rejectFlags are the flags of every command that chooses rejects.
type rejectFlags struct {
	reasons      []string
	topic        string
	since, until time.Time
	detail       string
	limit        int
}

func (f *rejectFlags) add(flags *pflag.FlagSet) {
	flags.StringSliceVar(&f.reasons, "reason", nil,
		"only those that are `malformed|duplicate|unmatched`; name several between commas")
	choiceVar(flags, &f.topic, "topic", "only those of one topic", event.Trips.String(), event.Fares.String())
	flags.Var(pastTime{&f.since}, "since",
		"only those rejected from this `TIME` on: a local time such as \"2025-03-15 18:30\", or an age such as 2h or 7d")
	flags.Var(pastTime{&f.until}, "until", "only those rejected before this `TIME`")
	flags.StringVar(&f.detail, "detail", "", "only those whose detail contains this `TEXT`")
}

func (f *rejectFlags) filter() (rejects.Filter, error) {
	filter := rejects.Filter{Since: f.since, Until: f.until, Detail: f.detail}
	for _, name := range f.reasons {
		reason := event.Reason(name)
		if !slices.Contains([]event.Reason{event.Malformed, event.Duplicate, event.Unmatched}, reason) {
			return filter, usagef("--reason must be malformed, duplicate or unmatched, and not %q", name)
		}
		filter.Reasons = append(filter.Reasons, reason)
	}
	for _, side := range event.Sides {
		if f.topic == side.String() {
			filter.Sides = append(filter.Sides, side)
		}
	}
	switch {
	case f.limit < 0:
		return filter, usagef("--limit cannot be negative")
	case !f.until.IsZero() && !f.since.Before(f.until):
		return filter, usagef("--until is the first time that is left out, so it must be later than --since")
	}
	return filter, nil
}

// pastTime is a flag that takes a time on this machine's clock, or how long ago it was.
type pastTime struct{ time *time.Time }

func (p pastTime) String() string { return "" }
func (p pastTime) Type() string   { return "TIME" }

func (p pastTime) Set(text string) error {
	for _, layout := range []string{"2006", "2006-01", time.DateOnly, "2006-01-02 15:04", time.DateTime, time.RFC3339} {
		if t, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*p.time = t
			return nil
		}
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(number, 10, 16); err == nil {
			*p.time = time.Now().AddDate(0, 0, -int(days))
			return nil
		}
	}
	age, err := time.ParseDuration(text)
	if err != nil || age < 0 {
		return errors.New(`it must be a time such as 2025-03-15 or "2025-03-15 18:30", or an age such as 90m, 2h or 7d`)
	}
	*p.time = time.Now().Add(-age)
	return nil
}
