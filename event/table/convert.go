package table

import (
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tipstream/tipstream/event"
)

// setter stores a Parquet value, which is not null, in a field.
type setter func(field event.Value, value parquet.Value) error

// setterOf returns nil if values of a Parquet type mean nothing in a kind of field.
func setterOf(from parquet.Type, field event.Value) setter {
	var logical format.LogicalTypeValue
	if annotation := from.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case *format.TimestampType:
		return timeSetter(logical, field)
	case *format.DecimalType:
		return decimalSetter(from.Kind(), int(logical.Scale), field)
	case nil, *format.IntType, *format.StringType, *format.EnumType:
		return plainSetter(from.Kind(), field)
	case *format.NullType: // It has no values.
		return setText
	default:
		return nil
	}
}

func plainSetter(from parquet.Kind, field event.Value) setter {
	switch from {
	case parquet.ByteArray:
		if _, ok := field.(*event.Text); ok {
			return textSetter()
		}
		return setText
	case parquet.Int32, parquet.Int64:
		return decimalSetter(from, 0, field)
	case parquet.Double:
		return numberSetter(parquet.Value.Double, field)
	case parquet.Float:
		return numberSetter(func(value parquet.Value) float64 { return float64(value.Float()) }, field)
	case parquet.Boolean:
		if _, ok := field.(*event.Bool); ok {
			return setBool
		}
	}
	return nil
}

func setBool(field event.Value, value parquet.Value) error {
	*field.(*event.Bool) = event.BoolOf(value.Boolean())
	return nil
}

// textSetter makes one string for a run of equal values.
func textSetter() setter {
	var last event.Text
	return func(field event.Value, value parquet.Value) error {
		if text := value.ByteArray(); string(text) != string(last) {
			last = event.Text(text)
		}
		*field.(*event.Text) = last
		return nil
	}
}

func setText(field event.Value, value parquet.Value) error {
	if flags, ok := field.(*event.Flags); ok {
		*flags = append(*flags, string(value.ByteArray()))
		return nil
	}
	return field.Parse(value.ByteArray())
}

// timeSetter refuses an instant, of which we cannot know the wall clock that was meant.
func timeSetter(from *format.TimestampType, field event.Value) setter {
	if _, ok := field.(*event.Time); !ok || from.IsAdjustedToUTC {
		return nil
	}
	var toTime func(int64) time.Time
	switch from.Unit.Value.(type) {
	case *format.MilliSeconds:
		toTime = time.UnixMilli
	case *format.MicroSeconds:
		toTime = time.UnixMicro
	default:
		toTime = func(nanoseconds int64) time.Time { return time.Unix(0, nanoseconds) }
	}
	return func(field event.Value, value parquet.Value) error {
		*field.(*event.Time) = event.Wall(toTime(value.Int64()).UTC())
		return nil
	}
}

// decimalSetter reads integers that stand for a number with some decimal places.
func decimalSetter(from parquet.Kind, scale int, field event.Value) setter {
	unit := math.Pow10(scale)
	if from != parquet.Int32 && from != parquet.Int64 {
		return numberSetter(func(value parquet.Value) float64 { return bigEndian(value.ByteArray()) / unit }, field)
	}
	integer := parquet.Value.Int64
	if from == parquet.Int32 {
		integer = func(value parquet.Value) int64 { return int64(value.Int32()) }
	}
	if _, ok := field.(*event.Int); ok && scale == 0 {
		return func(field event.Value, value parquet.Value) error {
			*field.(*event.Int) = event.IntOf(integer(value))
			return nil
		}
	}
	if _, ok := field.(*event.Money); ok && scale == 2 {
		return func(field event.Value, value parquet.Value) error {
			*field.(*event.Money) = event.Cents(integer(value))
			return nil
		}
	}
	return numberSetter(func(value parquet.Value) float64 { return float64(integer(value)) / unit }, field)
}

// bigEndian reads an integer of any length in two's complement.
func bigEndian(b []byte) float64 {
	n := new(big.Int).SetBytes(b)
	if len(b) > 0 && b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	f, _ := n.Float64()
	return f
}

func numberSetter(number func(parquet.Value) float64, field event.Value) setter {
	switch field.(type) {
	case *event.Float:
		return func(field event.Value, value parquet.Value) error {
			*field.(*event.Float) = event.FloatOf(number(value))
			return nil
		}
	case *event.Int, *event.Money: // Parsing checks that the number fits.
		return func(field event.Value, value parquet.Value) error {
			n := number(value)
			if math.IsNaN(n) { // as pandas writes a null
				return nil
			}
			return field.Parse(strconv.AppendFloat(nil, n, 'f', -1, 64))
		}
	default:
		return nil
	}
}

// kindOf names what a field holds, for an error.
func kindOf(field event.Value) string {
	switch field.(type) {
	case *event.Int:
		return "an integer"
	case *event.Float, *event.Money:
		return "a number"
	case *event.Bool:
		return "a boolean"
	case *event.Time:
		return "a timestamp without a zone"
	case *event.Flags:
		return "a list of strings"
	case *event.Attributes:
		return "a map of strings"
	default:
		return "a string"
	}
}
