package report_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/report"
)

func eachRide(n int, visit func(*event.Prediction)) {
	fleet := synthetic.NewFleet(1, 0, event.Wall(time.Date(2013, 1, 31, 22, 0, 0, 0, time.UTC)))
	for range n {
		p := event.Prediction{Ride: fleet.Next()}
		operators.Enrich(&p, &atlas.Atlas{})
		visit(&p)
	}
}

func rows(t *testing.T, set *report.Set, name string) [][]any {
	r, err := report.Find(name)
	require.NoError(t, err)
	return set.Result(r, 0).Rows
}

func TestOrderAndShardsChangeNothing(t *testing.T) {
	var rides []*event.Prediction
	whole, shards, merged := report.NewSet(), [3]*report.Set{report.NewSet(), report.NewSet(), report.NewSet()}, report.NewSet()
	eachRide(5000, func(p *event.Prediction) { rides = append(rides, p); whole.Add(p) })
	random := rand.New(rand.NewPCG(1, 1))
	for _, i := range random.Perm(len(rides)) {
		shard, open := shards[random.IntN(3)], *rides[i]
		open.Fare.Tip, open.Fare.Payment, open.Trip.Vendor = event.Money{}, "", "unsure"
		shard.Add(&open)
		shard.Remove(&open)
		shard.Add(rides[i])
	}
	for _, shard := range shards {
		require.NoError(t, merged.Merge(shard.Append(nil)))
	}
	for _, r := range report.Catalogue {
		require.NotEmpty(t, rows(t, whole, r.Name))
		require.Equal(t, rows(t, whole, r.Name), rows(t, merged, r.Name), r.Name)
	}
}

func TestStatisticsAreExactAtAnySize(t *testing.T) {
	set := report.NewSet()
	for i, miles := range []event.Float{event.FloatOf(1), event.FloatOf(2), event.FloatOf(2), event.FloatOf(9.5), {}} {
		var p event.Prediction
		p.Trip.Miles, p.Fare.Tip = miles, event.Cents(-9_000_000_000_00+100*int64(i))
		set.Add(&p)
	}
	assert.Equal(t, [][]any{{nil, int64(5), 1.0, 9.5, 3.625, 1.75, 2.0, 3.875}}, rows(t, set, "distance-by-vendor"))
	assert.Equal(t, []any{nil, int64(5), -8_999_999_998.0, 2.5}, rows(t, set, "tips-by-passengers")[0][:4])
}

// BenchmarkAnswer does what a worker and the report command do between them.
func BenchmarkAnswer(b *testing.B) {
	for _, rides := range []int{10_000, 10_000_000} {
		set := report.NewSet()
		eachRide(rides, set.Add)
		for _, r := range report.Catalogue {
			b.Run(fmt.Sprint(r.Name, "/", rides), func(b *testing.B) {
				for b.Loop() {
					merged := report.NewSet()
					require.NoError(b, merged.Merge(set.Append(nil, r.Name)))
					merged.Result(r, r.Min)
				}
			})
		}
	}
}

// BenchmarkUnrulyRides measures the sums of rides that each have a new medallion and an unrounded distance.
func BenchmarkUnrulyRides(b *testing.B) {
	for _, rides := range []int{1_500_000, 3_000_000} {
		b.Run(fmt.Sprint(rides), func(b *testing.B) {
			var set *report.Set
			for b.Loop() {
				set = report.NewSet()
				random := rand.New(rand.NewPCG(1, 1))
				var p event.Prediction
				p.Trip.Vendor = "VTS"
				for i := range rides {
					p.Trip.Medallion = fmt.Sprintf("%032X", i)
					p.Trip.Miles = event.FloatOf(3 * random.ExpFloat64())
					set.Add(&p)
				}
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
			b.ReportMetric(float64(len(set.Append(nil)))/1e6, "stored-MB")
		})
	}
}

// BenchmarkCheckpoint adds 1,000 rides to a set of a million, and takes a piece.
func BenchmarkCheckpoint(b *testing.B) {
	set := report.NewSet()
	eachRide(1_000_000, set.Add)
	var rides []*event.Prediction
	eachRide(1000, func(p *event.Prediction) { rides = append(rides, p) })
	for _, whole := range []bool{true, false} {
		b.Run(fmt.Sprint("whole=", whole), func(b *testing.B) {
			var piece *report.Piece
			var taking time.Duration
			for b.Loop() {
				for _, ride := range rides {
					set.Add(ride)
				}
				started := time.Now()
				piece = set.TakePiece(whole)
				taking += time.Since(started)
			}
			b.ReportMetric(float64(taking.Microseconds())/float64(b.N), "µs/take")
			b.ReportMetric(float64(len(piece.Append(nil)))/1e3, "stored-kB")
		})
	}
}
