package codec_test

import (
	"bytes"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/codec"
)

func TestValuesReadBackUnlessTheyAreCutShort(t *testing.T) {
	var w codec.Writer
	w.Int(math.MinInt64)
	w.Int(math.MaxInt64)
	w.Bool(true)
	w.Text("导簿")

	r := codec.NewReader(w.Bytes)
	read := func() []any { return []any{r.Int(), r.Int(), r.Bool(), r.Text()} }
	assert.Equal(t, []any{int64(math.MinInt64), int64(math.MaxInt64), true, "导簿"}, read())
	require.NoError(t, r.End())

	for size := range w.Bytes {
		r = codec.NewReader(w.Bytes[:size])
		read()
		assert.ErrorIs(t, r.Err(), codec.ErrDamaged, size)
	}
}

func TestImpossibleValuesAreDamage(t *testing.T) {
	ones := bytes.Repeat([]byte{0xff}, 12)
	for name, c := range map[string]struct {
		bytes []byte
		read  func(*codec.Reader)
	}{
		"a long number":     {ones, func(r *codec.Reader) { r.Int() }},
		"not a number":      {ones[:8], func(r *codec.Reader) { r.Float() }},
		"a negative length": {[]byte{1}, func(r *codec.Reader) { r.Block() }},
		"a third truth":     {[]byte{4}, func(r *codec.Reader) { r.Bool() }},
		"too many entries":  {[]byte{100}, func(r *codec.Reader) { assert.Empty(t, slices.Collect(r.Entries())) }},
		"bytes left over":   {[]byte{0, 0}, func(r *codec.Reader) { r.Int() }},
	} {
		r := codec.NewReader(c.bytes)
		c.read(r)
		assert.ErrorIs(t, r.End(), codec.ErrDamaged, name)
	}
}

func TestTheFirstFailureStands(t *testing.T) {
	r := codec.NewReader([]byte{2, 2})
	r.UnknownTag("field", 99)
	assert.Zero(t, r.Int())
	assert.ErrorIs(t, r.Err(), codec.ErrNewer)
	assert.NotErrorIs(t, r.Err(), codec.ErrDamaged)
}
