package event

import (
	"slices"

	"github.com/tipstream/tipstream/internal/codec"
)

// A packed event is each field that is not null, as its column's tag and its value, and then a zero.
// Checkpoints hold this form, and ids and digests are made of it. So a tag never changes its meaning:
// a new column takes a number that its list has never used.
const endTag = 0

// Tagged returns the column with the number, from 1 on, that stands for it in a packed event.
func (c Column[T]) Tagged(tag byte) Column[T] {
	c.tag = tag
	return c
}

// lowered returns a copy of columns with smaller tags.
func lowered[T any](columns Columns[T], by byte) Columns[T] {
	columns = slices.Clone(columns)
	for i := range columns {
		columns[i].tag -= by
	}
	return columns
}

// numbered tags a list that joins others, whose own tags would clash, by position.
// What it packs must not outlive the process.
func numbered[T any](columns Columns[T]) Columns[T] {
	for i := range columns {
		columns[i].tag = byte(i + 1)
	}
	return columns
}

// withTag returns the column that has a tag, or nil.
func (cs Columns[T]) withTag(tag byte) *Column[T] {
	// Most lists are in the order of their tags.
	if i := int(tag) - 1; i < len(cs) && cs[i].tag == tag {
		return &cs[i]
	}
	for i := range cs {
		if cs[i].tag == tag {
			return &cs[i]
		}
	}
	return nil
}

// Pack appends an event in a compact form. It panics on a column that has no tag.
func (cs Columns[T]) Pack(b []byte, event *T) []byte {
	for i := range cs {
		c := &cs[i]
		if c.tag == endTag {
			panic("event: the column " + c.Name + " has no tag to be packed with")
		}
		if field := c.Field(event); !field.Null() {
			b = field.pack(append(b, c.tag))
		}
	}
	return append(b, endTag)
}

// Unpack sets the fields that [Columns.Pack] wrote, leaves the others as they
// are, and returns what follows. Text fields share memory with packed.
//
// It trusts its input. What was stored must pass [Columns.CheckPacked] first.
func (cs Columns[T]) Unpack(packed string, event *T) (rest string) {
	for packed[0] != endTag {
		packed = cs.withTag(packed[0]).Field(event).unpack(packed[1:])
	}
	return packed[1:]
}

// CheckPacked returns an error unless packed is one event that is safe to unpack and to write.
func (cs Columns[T]) CheckPacked(packed []byte) error {
	r := codec.NewReader(packed)
	cs.skipPacked(r)
	return r.End()
}

func (cs Columns[T]) skipPacked(r *codec.Reader) {
	for tag := r.Byte(); tag != endTag; tag = r.Byte() {
		if c := cs.withTag(tag); c != nil {
			c.kind.skipPacked(r)
		} else {
			r.UnknownTag("field", int64(tag))
		}
	}
}

func (k kind) skipPacked(r *codec.Reader) {
	switch k {
	case textKind, flagsKind:
		r.Block()
	case intKind, moneyKind:
		r.Int()
	case floatKind:
		r.Float()
	case boolKind:
		r.Byte()
	case idKind:
		r.Raw(len(ID{}))
	case timeKind:
		if !unpackTime(r.Int()).possible() {
			r.Damaged("a time is not one that the clocks can show")
		}
	}
}

// predictionCharges are a fare's charges as a packed prediction has them. It leaves out the four fields
// that the fare shares with its trip, and numbers the others from 1.
var predictionCharges = lowered(chargeColumns, 4)

// Pack appends the prediction in a compact form. Its parts are packed apart, each with
// tags of its own. Of the enrichment, which can be worked out again, it keeps only the
// zone that reports group by.
func (p *Prediction) Pack(b []byte) []byte {
	b = p.ID.pack(b)
	b = TripColumns.Pack(b, &p.Trip)
	b = predictionCharges.Pack(b, &p.Fare)
	b = ZoneColumns.Pack(b, &p.From.Zone)
	return addedColumns.Pack(b, p)
}

// Unpack replaces the prediction with one that [Prediction.Pack] wrote.
//
// It trusts its input. What was stored must pass [CheckPackedPrediction] first.
func (p *Prediction) Unpack(packed string) {
	*p = Prediction{}
	packed = p.ID.unpack(packed)
	packed = TripColumns.Unpack(packed, &p.Trip)
	packed = predictionCharges.Unpack(packed, &p.Fare)
	packed = ZoneColumns.Unpack(packed, &p.From.Zone)
	addedColumns.Unpack(packed, p)
	p.Fare.Key, p.Fare.Vendor = p.Trip.Key, p.Trip.Vendor
}

// CheckPackedPrediction is [Columns.CheckPacked] for what [Prediction.Pack] wrote.
func CheckPackedPrediction(packed []byte) error {
	r := codec.NewReader(packed)
	idKind.skipPacked(r)
	TripColumns.skipPacked(r)
	predictionCharges.skipPacked(r)
	ZoneColumns.skipPacked(r)
	addedColumns.skipPacked(r)
	return r.End()
}
