package report

import (
	"slices"

	"github.com/tipstream/tipstream/internal/codec"
)

// Absorb adds the sums of another set, without its empty rows. If a cab is named, its rides are added
// as if they had no medallion: they still count in the totals, but in no report by cab.
func (s *Set) Absorb(other *Set, withoutCab string) {
	var cab ride
	cab.Trip.Medallion = withoutCab
	packedCab := medallion.append(nil, &cab)
	for _, from := range other.tables {
		to := s.table(from.Name)
		for row := range from.all() {
			key, kept := from.keyOf(row), !allZero(from.sumsOf(row))
			if kept && withoutCab != "" {
				key, kept = from.keyWithout(key, packedCab)
			}
			if !kept {
				continue
			}
			sums := to.sumsToChange(to.rowFor(key))
			for i, more := range from.sumsOf(row) {
				sums[i].addWide(more)
			}
		}
	}
}

// keyWithout returns the key under which a row's rides count once a cab is taken out of it. They are
// not kept if the report groups by cab.
func (t *table) keyWithout(rowKey, packedCab []byte) (_ []byte, kept bool) {
	group, detail := t.split(rowKey)
	in := codec.NewReader(group)
	for _, column := range t.by {
		value, _ := cutValues(in.Rest(), 1)
		if column.name == medallion.name && slices.Equal(value, packedCab) {
			return nil, false
		}
		skipValue(in)
	}
	if t.detail == &medallion && slices.Equal(detail, packedCab) {
		return append(slices.Clone(group), nullKind), true
	}
	return rowKey, true
}
