package event

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestShortNumbersAgreeWithStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []float64{0, math.Copysign(0, -1), 1e8, 1e8 + 0.5, 99999999.9999999, 1e-7, 1e-8, 0.1 + 0.2, math.NaN(), math.Inf(-1)}
	for range 200_000 {
		whole := random.Int64N(int64(math.Pow10(1+random.IntN(17)))) * int64(1-2*random.IntN(2))
		numbers = append(numbers, float64(whole)/math.Pow10(random.IntN(12)))
	}
	for _, f := range numbers {
		text := strconv.FormatFloat(f, 'f', -1, 64)
		if written := string(appendNumber(nil, f)); written != text {
			t.Fatalf("%s was written as %s", text, written)
		}
		if read, err := parseNumber([]byte(text)); math.Abs(f) < MaxNumber && (err != nil || math.Float64bits(read) != math.Float64bits(f)) {
			t.Fatalf("%s was read as %v, %v", text, read, err)
		}
	}
	for _, text := range []string{"-", ".", "-.", "1.2.3", "1..", "--1", "1-", "0x10", "1_0", "10000000000.01"} {
		_, err := parseNumber([]byte(text))
		require.Error(t, err, text)
	}
}

func TestWholeNumbersAgreeWithStrconv(t *testing.T) {
	for n := int64(-20); n < 11_000; n++ {
		require.Equal(t, strconv.FormatInt(n, 10), string(appendInt(nil, n)))
	}
}
