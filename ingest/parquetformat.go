package ingest

import (
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/tipstream/tipstream/event/decode"
)

// formatOf returns the function that writes a column's values as text.
func formatOf(column format.SchemaElement) func(parquet.Value) string {
	timestamp := func(unit time.Duration, write func(time.Time) string) func(parquet.Value) string {
		return func(v parquet.Value) string { return write(decode.Epoch(v.Int64(), unit)) }
	}
	if logical, ok := column.LogicalType.Value.(*format.TimestampType); ok {
		if logical.IsAdjustedToUTC {
			return timestamp(logical.Unit.Value.Duration(), withZone)
		}
		return timestamp(logical.Unit.Value.Duration(), withoutZone)
	}
	// Older writers had no way to say that a time has no zone. TLC's have none.
	switch converted := column.ConvertedType; {
	case converted.Valid && converted.V == deprecated.TimestampMillis:
		return timestamp(time.Millisecond, withoutZone)
	case converted.Valid && converted.V == deprecated.TimestampMicros:
		return timestamp(time.Microsecond, withoutZone)
	case converted.Valid && converted.V == deprecated.Decimal:
		exponent := "e-" + strconv.Itoa(int(column.Scale.V))
		return remembering(func(v parquet.Value) string { return unscaled(v) + exponent })
	}
	return remembering(plain)
}

func plain(v parquet.Value) string {
	switch v.Kind() {
	case parquet.Float:
		return strconv.FormatFloat(float64(v.Float()), 'g', -1, 32)
	case parquet.Double:
		return strconv.FormatFloat(v.Double(), 'g', -1, 64)
	case parquet.Int96: // nanoseconds of a Julian day
		const unixEpoch = 2440588
		parts := v.Int96()
		return withoutZone(time.Unix((int64(parts[2])-unixEpoch)*86400, int64(parts[1])<<32|int64(parts[0])).UTC())
	default:
		return v.String()
	}
}

// unscaled returns the digits of a decimal.
func unscaled(v parquet.Value) string {
	if v.Kind() == parquet.Int32 || v.Kind() == parquet.Int64 {
		return v.String()
	}
	return decode.Decimal(v.ByteArray(), 0)
}

func withZone(t time.Time) string { return t.Format(time.RFC3339) }

// withoutZone goes by way of RFC 3339, which package time writes several times faster than any other layout.
func withoutZone(t time.Time) string {
	text := t.AppendFormat(make([]byte, 0, 32), time.RFC3339)
	text[len(text)-len("T15:04:05Z")] = ' '
	return string(text[:len(text)-len("Z")])
}

// remembering writes a number only if it has not done so lately. A column of taxi data has few distinct ones.
func remembering(write func(parquet.Value) string) func(parquet.Value) string {
	const slotBits, goldenRatio = 9, 0x9e3779b97f4a7c15
	var slots [1 << slotBits]struct {
		bits uint64
		text string
	}
	return func(v parquet.Value) string {
		switch v.Kind() {
		case parquet.Int32, parquet.Int64, parquet.Float, parquet.Double:
			bits := v.Uint64()
			slot := &slots[bits*goldenRatio>>(64-slotBits)]
			if slot.bits != bits || slot.text == "" {
				slot.bits, slot.text = bits, write(v)
			}
			return slot.text
		default:
			return write(v)
		}
	}
}
