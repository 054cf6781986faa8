package schema

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/tipstream/tipstream/event/decode"
)

func (c *cells) boolean(at *place, value bool) {
	c.text = strconv.AppendBool(c.text, value)
	c.end(at)
}

func (c *cells) integer(at *place, value int64) {
	c.text = strconv.AppendInt(c.text, value, 10)
	c.end(at)
}

func (c *cells) unsigned(at *place, value uint64) {
	c.text = strconv.AppendUint(c.text, value, 10)
	c.end(at)
}

// float writes the fewest digits that tell a value from others of its size, so a float's 2.1 stays 2.1.
func (c *cells) float(at *place, value float64, bits int) {
	switch {
	case math.IsNaN(value):
		c.null(at)
	case math.IsInf(value, 1):
		c.label(at, "Infinity")
	case math.IsInf(value, -1):
		c.label(at, "-Infinity")
	default:
		c.text = strconv.AppendFloat(c.text, value, 'f', -1, bits)
		c.end(at)
	}
}

func (c *cells) label(at *place, value string) {
	start := len(c.text)
	c.text = append(c.text, value...)
	c.endText(at, start)
}

func (c *cells) utf8(at *place, value []byte) {
	start := len(c.text)
	c.text = append(c.text, value...)
	c.endText(at, start)
}

// binary writes base64, as Kafka Connect's JSON does.
func (c *cells) binary(at *place, value []byte) {
	start := len(c.text)
	c.text = base64.StdEncoding.AppendEncode(c.text, value)
	c.endText(at, start)
}

func (c *cells) time(at *place, value time.Time, layout string) {
	start := len(c.text)
	c.text = value.UTC().AppendFormat(c.text, layout)
	c.endText(at, start)
}

// reading writes a time with no zone. It edits RFC 3339, for which Go has a short way.
func (c *cells) reading(at *place, value time.Time) {
	start := len(c.text)
	c.text = bytes.TrimSuffix(value.UTC().AppendFormat(c.text, time.RFC3339Nano), []byte("Z"))
	c.text[start+bytes.IndexByte(c.text[start:], 'T')] = ' '
	c.endText(at, start)
}

// decimal takes big-endian two's complement, and the places of its point.
func (c *cells) decimal(at *place, unscaled []byte, scale int64) {
	const mostBytes, mostPlaces = 512, 1000 // more than any database's
	switch {
	case len(unscaled) > mostBytes || scale > mostPlaces || scale < -mostPlaces:
		c.fail(errors.New("a decimal has too many digits"))
	case len(unscaled) == 0:
		c.integer(at, 0)
	case len(unscaled) < 8 && scale >= 0:
		value := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			value = value<<8 | int64(b)
		}
		c.scaled(at, value, int(scale))
	default:
		c.text = append(c.text, decode.Decimal(unscaled, int(scale))...)
		c.end(at)
	}
}

// scaled is the short way for a decimal that fits in 56 bits.
func (c *cells) scaled(at *place, value int64, scale int) {
	if value < 0 {
		c.text = append(c.text, '-')
		value = -value
	}
	var buffer [20]byte
	digits := strconv.AppendInt(buffer[:0], value, 10)
	whole := max(len(digits)-scale, 0)
	if whole == 0 {
		c.text = append(c.text, '0')
	}
	c.text = append(c.text, digits[:whole]...)
	if scale > 0 {
		c.text = append(c.text, '.')
	}
	for range scale - len(digits) {
		c.text = append(c.text, '0')
	}
	c.text = append(c.text, digits[whole:]...)
	c.end(at)
}
