package report

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"slices"

	"github.com/tipstream/tipstream/event"
)

// measure is a column that is worked out from a group's sums.
type measure struct {
	name string
	// sums is how many it keeps in each row, and add adds a ride to them, or with a
	// sign of -1 takes it away.
	sums int
	add  func(sums []wide, r *ride, sign int64)
	// value gives the column, from the group and its totals of those sums.
	value func(g *group, sums []wide) any
	// ofDetail is set if the value is worked out from the report's detail.
	ofDetail bool
}

// amount is a quantity of a ride, in whole parts of a unit.
type amount struct {
	parts float64
	of    func(*ride) (n int64, known bool)
}

func money(of func(*ride) event.Money) amount {
	return amount{100, func(r *ride) (int64, bool) { m := of(r); return m.Cents, m.Valid }}
}

var trips = measure{name: "trips", value: func(g *group, _ []wide) any { return g.rides }}

func countIf(name string, holds func(*ride) bool) measure {
	return measure{name: name, sums: 1, add: func(sums []wide, r *ride, sign int64) {
		if holds(r) {
			sums[0].add(sign)
		}
	}, value: func(_ *group, sums []wide) any { return int64(sums[0].low) }}
}

// moments keeps how many rides have an amount, its sum and, if there are three
// sums, that of its squares.
func moments(name string, a amount, sums int, value func(n float64, sums []wide) any) measure {
	return measure{name: name, sums: sums, add: func(sums []wide, r *ride, sign int64) {
		if n, known := a.of(r); known {
			sums[0].add(sign)
			if sums[1].add(sign * n); len(sums) > 2 {
				sums[2].addProduct(sign*n, n)
			}
		}
	}, value: func(_ *group, sums []wide) any { return value(sums[0].float(), sums) }}
}

func sum(name string, a amount) measure {
	return moments(name, a, 2, func(n float64, sums []wide) any {
		if n == 0 {
			return nil
		} else if a.parts == 1 {
			return int64(sums[1].low)
		}
		return round(sums[1].float()/a.parts, 2)
	})
}

func mean(name string, a amount) measure {
	return moments(name, a, 2, func(n float64, sums []wide) any { return round(sums[1].float()/n/a.parts, 6) })
}

// variance is that of a sample.
func variance(name string, a amount) measure {
	return moments(name, a, 3, func(n float64, sums []wide) any {
		spread, _ := new(big.Int).Sub(new(big.Int).Mul(sums[0].big(), sums[2].big()), new(big.Int).Mul(sums[1].big(), sums[1].big())).Float64()
		return round(spread/(n*(n-1))/(a.parts*a.parts), 6)
	})
}

func ratio(name string, top, bottom amount) measure {
	return measure{name: name, sums: 2, add: func(sums []wide, r *ride, sign int64) {
		if n, known := top.of(r); known {
			of, _ := bottom.of(r)
			sums[0].add(sign * n)
			sums[1].add(sign * of)
		}
	}, value: func(_ *group, sums []wide) any {
		return round(sums[0].float()/top.parts/(sums[1].float()/bottom.parts), 6)
	}}
}

// distinct counts the values of the report's detail.
func distinct(name string) measure {
	return measure{name: name, ofDetail: true, value: func(g *group, _ []wide) any { return int64(len(g.details)) }}
}

// quantile is that of the report's detail, interpolated as SQL's quantile_cont is.
func quantile(name string, level float64) measure {
	return measure{name: name, ofDetail: true, value: func(g *group, _ []wide) any {
		if g.ranked == nil {
			for _, d := range g.details {
				g.ranked = append(g.ranked, rank{numberOf(d.value), d.rides})
			}
			slices.SortFunc(g.ranked, func(a, b rank) int { return cmp.Compare(a.value, b.value) })
			for i := 1; i < len(g.ranked); i++ {
				g.ranked[i].upTo += g.ranked[i-1].upTo
			}
		}
		if len(g.ranked) == 0 {
			return nil
		}
		at := func(place float64) float64 {
			i, _ := slices.BinarySearchFunc(g.ranked, int64(place)+1, func(r rank, n int64) int { return cmp.Compare(r.upTo, n) })
			return g.ranked[min(i, len(g.ranked)-1)].value // Counts that were stored wrong may overflow.
		}
		place := level * float64(g.ranked[len(g.ranked)-1].upTo-1)
		below, above := at(math.Floor(place)), at(math.Ceil(place))
		return round(below+(above-below)*(place-math.Floor(place)), 6)
	}}
}

// rank is a value, and the number of rides that have it or a smaller one.
type rank struct {
	value float64
	upTo  int64
}

// round returns nil for what a division by zero gives.
func round(value float64, decimals int) any {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		return nil
	}
	scale := math.Pow10(decimals)
	return math.Round(value*scale)/scale + 0 // which turns -0 into 0
}

// wide is a 128-bit integer, which no sum of squared cents can overflow.
type wide struct{ high, low uint64 }

func (w *wide) addWide(other wide) {
	var carry uint64
	w.low, carry = bits.Add64(w.low, other.low, 0)
	w.high += other.high + carry
}

func (w wide) minus(other wide) wide {
	low, borrow := bits.Sub64(w.low, other.low, 0)
	return wide{w.high - other.high - borrow, low}
}

func allZero(sums []wide) bool {
	return !slices.ContainsFunc(sums, func(w wide) bool { return w != wide{} })
}

func (w *wide) add(n int64) { w.addWide(wide{uint64(n >> 63), uint64(n)}) }

func (w *wide) addProduct(a, b int64) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	w.addWide(wide{high - uint64(a>>63&b) - uint64(b>>63&a), low})
}

func (w wide) big() *big.Int {
	n := big.NewInt(int64(w.high))
	return n.Lsh(n, 64).Add(n, new(big.Int).SetUint64(w.low))
}

func (w wide) float() float64 {
	if small := int64(w.low); w.high == uint64(small>>63) {
		return float64(small)
	}
	f, _ := w.big().Float64()
	return f
}
