package report

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/codec"
)

// key is a column that rides are grouped by.
type key struct {
	name string
	kind byte // of its values that are not null
	// append adds the ride's value to the key of a row: a kind, and what follows it.
	append func(b []byte, r *ride) []byte
}

// The kinds of value in a row's key. Checkpoints hold these numbers.
const (
	nullKind    = 0
	textKind    = 1 // a uvarint length, and the text
	integerKind = 2 // a varint
	numberKind  = 3 // the eight bytes of a float
	hourKind    = 4 // a varint, of hours since 1970
	roundedKind = 5 // a float that a full table has rounded
	otherKind   = 6 // any value that a full table has no room for
)

func text(name string, of func(*ride) string) key {
	return key{name, textKind, func(b []byte, r *ride) []byte {
		value := of(r)
		if value == "" {
			return append(b, nullKind)
		}
		return append(binary.AppendUvarint(append(b, textKind), uint64(len(value))), value...)
	}}
}

func integer(name string, of func(*ride) event.Int) key {
	return key{name, integerKind, func(b []byte, r *ride) []byte {
		if value := of(r); value.Valid {
			return binary.AppendVarint(append(b, integerKind), value.Value)
		}
		return append(b, nullKind)
	}}
}

func number(name string, of func(*ride) event.Float) key {
	return key{name, numberKind, func(b []byte, r *ride) []byte {
		if value := of(r); value.Valid {
			return appendNumber(b, numberKind, value.Value)
		}
		return append(b, nullKind)
	}}
}

func hour(name string, of func(*ride) event.Time) key {
	return key{name, hourKind, func(b []byte, r *ride) []byte {
		return binary.AppendVarint(append(b, hourKind), int64(math.Floor(float64(of(r).Seconds())/3600)))
	}}
}

func appendNumber(b []byte, kind byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(append(b, kind), math.Float64bits(f))
}

// skipValue reads one value of a row's key, and returns its kind.
func skipValue(in *codec.Reader) (kind byte) {
	switch kind = in.Byte(); kind {
	case nullKind, otherKind:
	case textKind:
		in.Raw(int(in.Uint()))
	case integerKind, hourKind:
		in.Int()
	case numberKind, roundedKind:
		if math.Abs(in.Float()) > event.MaxNumber {
			in.Damaged("a report has a key past the limit of numbers")
		}
	default:
		in.UnknownTag("report's key", int64(kind))
	}
	return kind
}

// cutValues splits a row's key after its first n values.
func cutValues(key []byte, n int) (first, rest []byte) {
	in := codec.NewReader(key)
	for range n {
		skipValue(in)
	}
	return key[:len(key)-len(in.Rest())], in.Rest()
}

// valueOf returns one value of a row's key: nil, a string, an int64 or a float64.
func valueOf(packed []byte) any {
	switch in := codec.NewReader(packed); in.Byte() {
	case textKind:
		return string(in.Raw(int(in.Uint())))
	case numberKind:
		return in.Float()
	case integerKind:
		return in.Int()
	case hourKind:
		return time.Unix(in.Int()*3600, 0).UTC().Format(time.DateTime)
	case otherKind:
		return Other
	}
	return nil
}

// numberOf returns a value that is a number, rounded or not.
func numberOf(packed []byte) float64 { return codec.NewReader(packed[1:]).Float() }

// compareValues orders two values of one column, with [Other] and then nulls last.
func compareValues(a, b any) int {
	switch {
	case a == b:
		return 0
	case a == nil:
		return 1
	case b == nil:
		return -1
	case a == Other:
		return 1
	case b == Other:
		return -1
	}
	switch a := a.(type) {
	case string:
		return cmp.Compare(a, b.(string))
	case int64:
		return cmp.Compare(a, b.(int64))
	default:
		return cmp.Compare(a.(float64), b.(float64))
	}
}
