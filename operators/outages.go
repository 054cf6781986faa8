package operators

import (
	"cmp"
	"slices"
	"time"
)

// Outage is a time in which Kafka was not reached. Producers may have been holding records back,
// so it counts against no wait.
type Outage struct{ From, To Millis }

func (o Outage) length() Millis { return o.To - o.From }

// outages are in order, and do not overlap.
type outages []Outage

// mostOutages bounds the list. The shortest go first.
const mostOutages = 64

func (all *outages) add(outage Outage) {
	rest := slices.DeleteFunc(*all, func(o Outage) bool {
		overlaps := o.From <= outage.To && outage.From <= o.To
		if overlaps {
			outage = Outage{min(o.From, outage.From), max(o.To, outage.To)}
		}
		return overlaps
	})
	rest = append(rest, outage)
	if len(rest) > mostOutages {
		slices.SortFunc(rest, func(a, b Outage) int { return cmp.Compare(b.length(), a.length()) })
		rest = rest[:mostOutages]
	}
	slices.SortFunc(rest, func(a, b Outage) int { return cmp.Compare(a.From, b.From) })
	*all = rest
}

// dropBefore removes the outages that no wait can reach back to any more.
func (all *outages) dropBefore(now Millis, longestWait time.Duration) {
	for len(*all) > 0 && all.longerThan(longestWait, (*all)[0].To, now) {
		*all = (*all)[1:]
	}
}

// longerThan reports whether more than a wait has passed between two times, leaving the outages out.
func (all outages) longerThan(wait time.Duration, from, to Millis) bool {
	passed := to - from
	for i := len(all) - 1; i >= 0 && passed > wait.Milliseconds(); i-- {
		passed -= max(0, min(all[i].To, to)-max(all[i].From, from))
	}
	return passed > wait.Milliseconds()
}
