package database

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"
)

// kind says how the values of a column become text.
type kind int

const (
	plain      kind = iota
	exact           // an integer or a decimal
	single          // a float of 32 bits
	localMoney      // as a locale writes it, such as -$1,234.50 or (1.234,50 €)
	date
	timeOfDay
	wallTime // a date and a time with no zone
	instant  // a date and a time with a zone
	utcText  // an instant in UTC that does not say so
	padded   // text that is filled up with spaces
	bits     // a whole number, as bytes
	binary
	binaryID   // bytes, of which 16 are a UUID
	guid       // a UUID whose first three groups have their bytes reversed
	rowVersion // bytes that count up
)

const (
	clockLayout = "15:04:05.999999999"
	wallLayout  = time.DateOnly + " " + clockLayout
	uuidBytes   = 16
)

// cell returns a value as the decoder reads it. A null is "".
func (s *session) cell(k kind, value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case string:
		return s.textCell(k, value)
	case []byte:
		return s.bytesCell(k, value)
	case int64:
		return strconv.FormatInt(value, 10)
	case float32:
		return strconv.FormatFloat(float64(value), 'f', -1, 32)
	case float64:
		if k == single { // or else 1.1 would be 1.100000023841858
			return strconv.FormatFloat(value, 'f', -1, 32)
		}
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		return s.timeCell(k, value)
	}
	return fmt.Sprint(value)
}

func (s *session) textCell(k kind, text string) string {
	switch k {
	case padded:
		return strings.TrimRight(text, " ")
	case localMoney:
		return plainAmount(text, s.moneyScale)
	case date, wallTime, utcText:
		if strings.HasPrefix(text, "0000-00-00") { // MySQL's word for no time
			return ""
		}
		if k == utcText {
			return strings.Replace(text, " ", "T", 1) + "Z"
		}
	}
	return text
}

func (s *session) bytesCell(k kind, data []byte) string {
	switch {
	case k == bits:
		return new(big.Int).SetBytes(data).String()
	case k == guid && len(data) == uuidBytes:
		data = slices.Clone(data)
		slices.Reverse(data[:4])
		slices.Reverse(data[4:6])
		slices.Reverse(data[6:8])
		return uuid(data)
	case k == binaryID && len(data) == uuidBytes:
		return uuid(data)
	case k == binary, k == binaryID, k == rowVersion:
		return hex.EncodeToString(data)
	}
	return s.textCell(k, string(data))
}

func uuid(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (s *session) timeCell(k kind, t time.Time) string {
	switch {
	case k == date:
		return t.Format(time.DateOnly)
	case k == timeOfDay:
		return t.Format(clockLayout)
	case k != instant:
		return t.Format(wallLayout)
	case s.zone != nil: // The driver gives it in this machine's zone.
		t = t.In(s.zone)
	}
	return t.Format(time.RFC3339Nano)
}

// plainAmount goes by the digits alone, since a locale may use any mark for the point.
func plainAmount(written string, scale int) string {
	digits := strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, written)
	if point := len(digits) - scale; scale > 0 && point > 0 {
		digits = digits[:point] + "." + digits[point:]
	}
	if strings.ContainsAny(written, "-−(") {
		return "-" + digits
	}
	return digits
}
