package lake

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// ShortfallError means that new files have under half of some days' rides. That is more often a part
// of a file, or one that was cut off, than a correction.
type ShortfallError struct {
	// Removed counts all the rows that would go with no ride in their place.
	Removed int64
	// Days are those that would lose most of their rides, in order.
	Days []string
	// Files names the earlier files, as far as the lake has a record of them.
	Files []string
}

func (e *ShortfallError) Error() string {
	text := "these files would remove " + humanize.Comma(e.Removed) + " " + english.PluralWord(int(e.Removed), "ride", "")
	if len(e.Files) > 0 {
		text += " of " + strings.Join(e.Files, ", ")
	}
	days := e.Days[0]
	if len(e.Days) > 1 {
		days = fmt.Sprintf("%d days from %s to %s", len(e.Days), e.Days[0], e.Days[len(e.Days)-1])
	}
	return text + ", since they have under half of the rides of " + days
}

// checkShortfall goes by rows, since a trip that has lost its fare is in a file and still leaves the table.
// The days of stray rides do not count.
func (r *reload) checkShortfall() error {
	leaving := census{}
	leaving.addAll(r.renewed)
	leaving.addAll(r.removed)
	var days []string
	for day := range leaving.cover() {
		if 2*r.batch.reloads[day] < leaving[day] && 2*r.removed[day] > leaving[day] {
			days = append(days, day.date())
		}
	}
	if len(days) == 0 {
		return nil
	}
	slices.Sort(days)
	return &ShortfallError{Removed: r.done.Removed, Days: slices.Compact(days), Files: r.done.Files}
}
