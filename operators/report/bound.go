package report

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// A table that is full takes a ride with a new key into a coarser row. It tries these in turn:
//
//  1. The ride's group, with its detail rounded, if that is a number.
//  2. The ride's group, with no detail.
//  3. One row for all other groups.
//
// Rows are never removed, so a table that has refused a key refuses it for good, and a ride is taken away
// from the row that it entered. That holds across a checkpoint too, whose rows are loaded in their order,
// provided that no later release raises a bound.
const (
	defaultMostRows = 100_000
	// manyRows holds three years of 14,000 cabs by month, or eight of hours by borough.
	manyRows = 500_000

	roomForRounded = 20_000 // rows past the bound
	roomForGroups  = 1000   // and past those
)

// Other stands in each key column of the row for the groups that a full report has no room for.
const Other = "(other)"

// InexactColumn is the last column of a report that has run out of room, and of no other.
// It says what is no longer exact in each row, and is null where all is.
const InexactColumn = "inexact"

// rowFor returns the row that counts the rides with a key, and adds it if need be.
func (t *table) rowFor(key []byte) int32 {
	for {
		if row := t.find(key); row != 0 {
			return row
		}
		if t.len() < t.mostRows || t.len() < t.roomFor(key) {
			return t.insert(key)
		}
		key = t.coarser(key)
	}
}

// roomFor returns the number of rows at which the table stops adding keys as coarse as this one.
func (t *table) roomFor(key []byte) int {
	switch _, detail := t.split(key); {
	case slices.Equal(key, t.otherKey):
		return math.MaxInt
	case len(detail) == 0:
		return t.mostRows
	case detail[0] == roundedKind:
		return t.mostRows + roomForRounded
	case detail[0] == otherKind || detail[0] == nullKind:
		return t.mostRows + roomForRounded + roomForGroups
	default:
		return t.mostRows
	}
}

// coarser returns the next key to try. It is valid until the next call.
func (t *table) coarser(key []byte) []byte {
	group, detail := t.split(key)
	switch {
	case len(detail) == 0 || detail[0] == otherKind || detail[0] == nullKind:
		return t.otherKey
	case detail[0] == numberKind:
		rounded := toThreeDigits(numberOf(detail))
		t.coarseKey = appendNumber(append(t.coarseKey[:0], group...), roundedKind, rounded)
	default:
		t.coarseKey = append(append(t.coarseKey[:0], group...), otherKind)
	}
	return t.coarseKey
}

func toThreeDigits(f float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'e', 2, 64), 64) // It reads what it wrote.
	return rounded
}

// inexact says what a group's row no longer has exactly, or is nil.
func (t *table) inexact(g *group, hasOther bool) any {
	var notes []string
	if g.roundedRides > 0 {
		notes = append(notes, t.detailColumns()+": "+t.detail.name+" rounded to 3 digits in "+countOf(g.roundedRides))
	}
	if g.ridesWithoutDetail > 0 {
		notes = append(notes, t.detailColumns()+": without "+countOf(g.ridesWithoutDetail))
	}
	// A shard may have had no room for a group that another has, and the row for the rest does not say which.
	if hasOther {
		notes = append(notes, "may lack trips that are in "+Other)
	}
	if notes == nil {
		return nil
	}
	return strings.Join(notes, "; ")
}

func countOf(rides int64) string { return strconv.FormatInt(rides, 10) + " of the trips" }

// detailColumns lists the columns that are worked out from the detail.
func (t *table) detailColumns() string {
	var names []string
	for _, column := range t.columns {
		if column.ofDetail {
			names = append(names, column.name)
		}
	}
	return strings.Join(names, ", ")
}
