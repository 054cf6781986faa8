package report

import (
	"slices"

	"github.com/tipstream/tipstream/internal/codec"
)

// Append encodes the sums of the named reports or, given none, of all. Each is
// its name, its width, and its rows as one block that a reader can pass over.
func (s *Set) Append(b []byte, names ...string) []byte {
	out := codec.Writer{Bytes: b}
	var rows codec.Writer
	for _, t := range s.tables {
		if len(names) > 0 && !slices.Contains(names, t.Name) {
			continue
		}
		rows.Bytes = rows.Bytes[:0]
		for row := range t.all() {
			writeRow(&rows, t.keyOf(row), t.sumsOf(row))
		}
		writeTable(&out, t.Name, t.width, rows.Bytes)
	}
	return out.Bytes
}

func writeTable(out *codec.Writer, name string, width int, rows []byte) {
	out.Text(name)
	out.Count(width)
	out.Block(rows)
}

func writeRow(out *codec.Writer, key []byte, sums []wide) {
	out.Block(key)
	for _, w := range sums {
		out.Int(int64(w.high))
		out.Int(int64(w.low))
	}
}

// Merge adds encoded sums to the named reports or, given none, to all. Rows past a report's
// bound are added where their rides would be. After an error, the set must be dropped.
//
// The set counts as stored afterwards, so that one that was loaded goes on with pieces of what
// changes next. Merge before adding any ride, or else take a whole piece.
func (s *Set) Merge(encoded []byte, names ...string) error {
	in := codec.NewReader(encoded)
	for in.More() {
		name, width, rows := in.Text(), in.Int(), in.Block()
		switch t := s.table(name); {
		case t == nil || len(names) > 0 && !slices.Contains(names, name):
		case width != int64(t.width):
			in.Damaged("the report " + name + " has another number of sums")
		default:
			in.Fail(t.merge(rows))
		}
	}
	for _, t := range s.tables {
		t.resetBaseline()
	}
	return in.Err()
}

func (t *table) merge(rows []byte) error {
	in := codec.NewReader(rows)
	for in.More() {
		key := in.Block()
		in.Fail(t.checkKey(key))
		if in.Err() != nil {
			break
		}
		sums := t.sumsOf(t.rowFor(key))
		for i := range sums {
			sums[i].addWide(wide{high: uint64(in.Int()), low: uint64(in.Int())})
		}
	}
	return in.Err()
}

// checkKey returns an error unless a stored key is one that the report could have made.
func (t *table) checkKey(key []byte) error {
	if slices.Equal(key, t.otherKey) {
		return nil
	}
	in := codec.NewReader(key)
	for _, k := range t.by {
		if kind := skipValue(in); kind != nullKind && kind != k.kind {
			in.Damaged("the report " + t.Name + " has a key of the wrong kind")
		}
	}
	if t.detail != nil {
		kind := skipValue(in)
		rounded := kind == roundedKind && t.detail.kind == numberKind
		if kind != nullKind && kind != t.detail.kind && kind != otherKind && !rounded {
			in.Damaged("the report " + t.Name + " has a detail of the wrong kind")
		}
	}
	return in.End()
}
