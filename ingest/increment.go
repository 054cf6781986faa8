package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest/database"
)

// overlap is how many of a table's last rows are read again by the next run. A transaction may commit after
// others that began later, and its rows are found as long as they fall among these.
var overlap = 10_000

// increment is what one run takes from one table.
type increment struct {
	source  *Source
	mapping *decode.Mapping
	order   database.Order
	holds   [2]bool // by side

	key        string // of its mark
	last, next mark

	// The source's copy has the rows at last.Revisit, and then those from last.From on.
	revisited int
	unplaced  int64 // the rows that have no position

	taken, waiting  lineSet  // by an earlier run; for a partner
	good, bad, held int      // the rows that are in neither set, and those that wait
	contents        []uint64 // of last.Taken, sorted
}

// leavesOut reports whether a row of the copy is no part of the increment, which may be nil.
func (inc *increment) leavesOut(line int) bool {
	return inc != nil && (inc.taken.has(line) || inc.waiting.has(line))
}

func (inc *increment) holdBack(line int) {
	inc.waiting.add(line)
	inc.good--
	inc.held++
}

// twinsOf counts the rows that were taken before, and had just the values of one that has no key.
func (inc *increment) twinsOf(content event.ID) int {
	if inc == nil {
		return 0
	}
	first, _ := slices.BinarySearch(inc.contents, shortened(content))
	end, _ := slices.BinarySearch(inc.contents, shortened(content)+1)
	return end - first
}

// scan visits every row of the copy. The row is nil for a bad one.
func (inc *increment) scan(ctx context.Context, visit func(*record, *Row, fingerprint) error) (keyed bool, err error) {
	parser, file := inc.source.newParser(inc.mapping)
	var keys decode.ContentKeys
	var failure error
	err = file(func(r *record) bool {
		switch err := parser.parse(r); {
		case errors.Is(err, decode.ErrDateOrder):
			failure = fmt.Errorf("line %d: %w", r.line, err)
		case err != nil:
			failure = visit(r, nil, fingerprintOfBad(r))
		default:
			failure = visit(r, &parser.row, fingerprintOf(r.position, &parser.row, &keys))
		}
		if r.line%4096 == 0 {
			failure = cmp.Or(failure, context.Cause(ctx))
		}
		return failure == nil
	})
	if err = cmp.Or(failure, err); err != nil {
		return false, fmt.Errorf("%s: %w", inc.source.Name, err)
	}
	return parser.keyed, nil
}

// leaveOutTaken finds the rows that the last mark lists. It shows the other good ones to unlisted.
func (inc *increment) leaveOutTaken(ctx context.Context, unlisted func(*Row) error) error {
	for _, row := range inc.last.Taken {
		inc.contents = append(inc.contents, row.content)
	}
	slices.Sort(inc.contents)

	listed := newRoll(inc.last.Taken)
	changed := map[uint64][]int{} // the lines that may be listed rows with other values, by place
	_, err := inc.scan(ctx, func(r *record, row *Row, found fingerprint) error {
		switch {
		case listed.tick(found):
			inc.taken.add(r.line)
			return nil
		case row == nil:
			inc.bad++
			return nil
		case row.Trip.Routing() == "" && listed.hasPlace(found.place):
			changed[found.place] = append(changed[found.place], r.line)
		}
		inc.good++
		return unlisted(row)
	})
	// If a place has more rows than it had, there is no telling which are new, and none is left out.
	for place, lines := range changed {
		if len(lines) > listed.missingAt(place) {
			continue
		}
		for _, line := range lines {
			inc.taken.add(line)
			inc.good--
		}
	}
	return err
}

// makeMark describes the table as it will be once the increment has arrived.
func (inc *increment) makeMark(ctx context.Context) (err error) {
	next := mark{Source: inc.source.Name, Column: inc.order.Column, From: inc.last.From, Receipt: inc.last.Receipt}
	firstRecent := max(inc.revisited, inc.source.copy.rows-overlap) + 1

	// Rows that tie are next to each other, and are listed all or none.
	var tie struct {
		position      string
		start         int // in next.Taken
		waits, recent bool
	}
	endTie := func() {
		if !tie.recent && tie.waits {
			next.Revisit = append(next.Revisit, tie.position)
		} else if !tie.recent {
			next.Taken = next.Taken[:tie.start]
		}
	}
	next.Keyed, err = inc.scan(ctx, func(r *record, _ *Row, found fingerprint) error {
		if r.position != tie.position {
			endTie()
			tie.position, tie.start, tie.waits = r.position, len(next.Taken), false
		}
		if r.line == firstRecent && firstRecent > inc.revisited+1 {
			next.From = r.position
		}
		tie.recent = r.line >= firstRecent
		if inc.waiting.has(r.line) {
			tie.waits = true
		} else {
			next.Taken = append(next.Taken, found)
		}
		return nil
	})
	endTie()
	slices.SortFunc(next.Taken, compareFingerprints)
	inc.next = next
	return err
}

// lineSet takes a bit for each line.
type lineSet []uint64

func (s lineSet) has(line int) bool { return line/64 < len(s) && s[line/64]&(1<<(line%64)) != 0 }

func (s *lineSet) add(line int) {
	for line/64 >= len(*s) {
		*s = append(*s, 0)
	}
	(*s)[line/64] |= 1 << (line % 64)
}
