package event

import (
	"bytes"
	"testing"
)

func TestEveryByteThatNeedsAnEscapeIsFoundAtEveryPlace(t *testing.T) {
	const size = 19
	for _, filler := range []byte{' ', '!', '#', ']', 0x80, 0xA2, 0xFF} {
		for c := range 256 {
			for place := range size {
				text := bytes.Repeat([]byte{filler}, size)
				text[place] = byte(c)
				want := size
				if c < ' ' || c == '"' || c == '\\' {
					want = place
				}
				if got := unescapedBytes(text); got != want {
					t.Fatalf("%q starts with %d plain bytes, not %d", text, want, got)
				}
			}
		}
	}
}
