package report

import (
	"slices"

	"github.com/tipstream/tipstream/internal/codec"
)

// Piece is what a checkpoint stores of a set: all of it, or how it differs from the piece before.
// Later changes to the set do not reach it, so another goroutine may encode it.
//
// To [Set.Merge] a whole piece into a new set, and then each later piece in turn, gives the set as it
// was when the last was taken, with its rows in the same order.
type Piece struct{ tables []tablePiece }

// tablePiece is one table's part of a [Piece].
type tablePiece struct {
	name string
	// rows shares its keys with the table, which only ever appends to them. Its sums are
	// a copy, of the rows after the first oldRows.
	rows    rows
	oldRows int32

	changedRows []int32 // among the old ones
	differences []wide  // of each of those
}

// baseline remembers enough of a table, as it was when the last piece was taken, to tell how it differs now.
type baseline struct {
	rows        int32
	isChanged   []bool  // of each of those rows
	changedRows []int32 // in the order of their first change
	sums        []wide  // of each changed row, before that
}

// sumsToChange returns a row's sums, having kept what the next piece needs of them.
func (t *table) sumsToChange(row int32) []wide {
	sums := t.sumsOf(row)
	if base := &t.baseline; row <= base.rows && !base.isChanged[row-1] {
		base.isChanged[row-1] = true
		base.changedRows = append(base.changedRows, row)
		base.sums = append(base.sums, sums...)
	}
	return sums
}

// resetBaseline makes the next piece start from the table as it is. It lets go of the changed rows and their sums.
func (t *table) resetBaseline() {
	isChanged := t.baseline.isChanged
	for _, row := range t.baseline.changedRows {
		isChanged[row-1] = false
	}
	isChanged = append(isChanged, make([]bool, t.len()-len(isChanged))...)
	t.baseline = baseline{rows: int32(t.len()), isChanged: isChanged}
}

// TakePiece copies the whole set, or else what has changed since the last call or [Set.Merge], in a time
// that follows the rows that it copies. If a piece is not stored, the next must be whole.
func (s *Set) TakePiece(whole bool) *Piece {
	piece := &Piece{}
	for _, t := range s.tables {
		part := tablePiece{name: t.Name}
		if !whole {
			part.oldRows = t.baseline.rows
			part.changedRows = t.baseline.changedRows
			part.differences = t.subtractBaseline()
		}
		part.rows = rows{width: t.width, keys: t.keys, ends: t.ends}
		part.rows.sums = slices.Clone(t.sums[int(part.oldRows)*t.width:])
		t.resetBaseline()
		if len(part.changedRows) > 0 || len(part.rows.sums) > 0 {
			piece.tables = append(piece.tables, part)
		}
	}
	return piece
}

// subtractBaseline returns how each changed row differs from the baseline, whose sums it overwrites.
func (t *table) subtractBaseline() []wide {
	differences := t.baseline.sums
	for i, row := range t.baseline.changedRows {
		before := differences[i*t.width:]
		for k, now := range t.sumsOf(row) {
			before[k] = now.minus(before[k])
		}
	}
	return differences
}

// Empty reports whether the piece holds no row, and so need not be stored.
func (p *Piece) Empty() bool { return len(p.tables) == 0 }

// Append encodes the piece as [Set.Append] encodes a set.
func (p *Piece) Append(b []byte) []byte {
	out := codec.Writer{Bytes: b}
	var rows codec.Writer
	for i := range p.tables {
		part := &p.tables[i]
		rows.Bytes = rows.Bytes[:0]
		part.writeRows(&rows)
		writeTable(&out, part.name, part.rows.width, rows.Bytes)
	}
	return out.Bytes
}

func (p *tablePiece) writeRows(out *codec.Writer) {
	width := p.rows.width
	for i, row := range p.changedRows {
		if difference := p.differences[i*width:][:width]; !allZero(difference) {
			writeRow(out, p.rows.keyOf(row), difference)
		}
	}
	// A new row is written even if its rides have left, since it counts towards the table's bound.
	row := p.oldRows
	for sums := range slices.Chunk(p.rows.sums, width) {
		row++
		writeRow(out, p.rows.keyOf(row), sums)
	}
}
