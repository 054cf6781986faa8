package operators

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/local"
)

// BenchmarkMove takes settled rides from one shard to four, on disk. One op is a ride. The heap
// that it reports is the most that was live at any look.
func BenchmarkMove(b *testing.B) {
	onDisk := func() *Pipeline {
		store, err := local.Open(b.Context(), b.TempDir(), nil, nil)
		require.NoError(b, err)
		b.Cleanup(store.Close)
		return NewPipeline(Defaults(), store, &atlas.Atlas{}, model.Builtin())
	}
	from := onDisk()
	var packer Packer
	for _, side := range event.Sides {
		from.AddLane(event.Position{Lane: event.Lane{Side: side}})
	}
	for n := range b.N {
		var ride event.Ride
		fare := sent{ride: n, fields: fields{"fare_amount": "10", "tip_amount": "2"}}
		require.NoError(b, ride.Fare.UnmarshalJSON(fare.value()))
		ride.Fare.Medallion = strconv.Itoa(n % 13_000)
		ride.Trip.Key = ride.Fare.Key
		for _, side := range event.Sides {
			record := Record{Offset: int64(n)}
			packer.Set(side, &record, &ride)
			from.Feed(event.Lane{Side: side}, Batch{Records: []Record{record}, Next: int64(n + 1)})
		}
		from.Advance(10, func(*Output) {})
	}

	var peak uint64
	placed := 0
	partition := func(routing string) int32 {
		if placed++; placed%50_000 == 1 {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			peak = max(peak, memory.HeapAlloc)
		}
		return partitionOf(routing)
	}
	move := Move{From: []*Pipeline{from}, To: []*Pipeline{onDisk(), onDisk(), onDisk(), onDisk()}, Partition: partition}
	b.ResetTimer()
	_, err := move.Run(b.Context())
	require.NoError(b, err)
	require.Equal(b, b.N, placed)
	b.ReportMetric(float64(peak)/1e6, "heap-MB")
}
