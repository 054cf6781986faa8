//go:build unix

package lake

import (
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

func scoredRides(count int) []event.Prediction {
	const ridesAMonth = 15_000_000
	fleet := synthetic.NewFleet(1, ridesAMonth, event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC)))
	rides, scorer, noReference := make([]event.Prediction, count), model.Builtin(), new(atlas.Atlas)
	for i := range rides {
		ride := &rides[i]
		ride.Ride = fleet.Next()
		ride.ID = ride.Trip.ID()
		operators.Enrich(ride, noReference)
		scorer.Score(ride)
	}
	return rides
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func allocatedBytes() uint64 {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return memory.TotalAlloc
}

// BenchmarkWrite counts what a scored ride costs on its way into the lake, with commits and compaction.
// A backlog comes in runs of columns, and live traffic a ride at a time.
func BenchmarkWrite(b *testing.B) {
	const run = 256
	rides, columns := scoredRides(800*run), NewRides()
	inColumns := func(batch *Batch, rides []event.Prediction) error {
		defer columns.Reset()
		for i := range rides {
			columns.Append(&rides[i])
		}
		return batch.AddAll(columns)
	}
	singly := func(batch *Batch, rides []event.Prediction) (err error) {
		for i := 0; i < len(rides) && err == nil; i++ {
			err = batch.Add(&rides[i])
		}
		return err
	}
	for _, traffic := range []struct {
		name      string
		perCommit int
		add       func(*Batch, []event.Prediction) error
	}{
		{"backlog", len(rides), inColumns},
		{"live, 20,480 a commit", 80 * run, singly},
		{"live, 2,048 a commit", 8 * run, singly},
	} {
		b.Run(traffic.name, func(b *testing.B) {
			var lake *Table
			started, allocated := cpuTime(b), allocatedBytes()
			for b.Loop() {
				lake = open(b, b.TempDir(), Latest)
				for commit := range slices.Chunk(rides, traffic.perCommit) {
					batch, after := lake.Begin(whole), lake.mark(whole)
					for run := range slices.Chunk(commit, run) {
						require.NoError(b, traffic.add(batch, run))
					}
					require.NoError(b, batch.CommitStream(after, Mark{after.Sequence + 1, 1}))
					batch.Abort()
					require.NoError(b, lake.Maintain())
				}
			}
			landed := float64(b.N * len(rides))
			b.ReportMetric(float64(cpuTime(b)-started)/landed, "cpu-ns/ride")
			b.ReportMetric(float64(allocatedBytes()-allocated)/landed, "allocated-B/ride")
			b.ReportMetric(float64(bytesIn(b, lake.dir))/float64(len(rides)), "written-B/ride")
		})
	}
}
