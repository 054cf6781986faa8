//go:build unix

package lake

import (
	"math/rand/v2"
	"os"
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

// BenchmarkRevisions times a commit of 1,000 rides, with its upkeep, to a lake that starts as one
// file of 200,000. Each commit also revises ten rides, drawn from so many of the latest.
func BenchmarkRevisions(b *testing.B) {
	const start, perCommit, revisionsPerCommit = 200_000, 1000, 10
	for _, spread := range []struct {
		name   string
		latest int
	}{{"none", 0}, {"of the last 10,000", 10_000}, {"of the last 200,000", start}} {
		b.Run(spread.name, func(b *testing.B) {
			lake, random := open(b, b.TempDir(), Latest), rand.New(rand.NewPCG(1, 1))
			fleet := synthetic.NewFleet(1, 10*start, event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC)))
			var rides []event.Ride
			revisions := map[int]int64{}
			row := func(n int) *event.Prediction {
				ride := &event.Prediction{ID: rides[n].Trip.ID(), Ride: rides[n]}
				ride.From.Year, ride.From.Month = event.IntOf(2013), event.IntOf(1)
				ride.Revision = event.IntOf(revisions[n])
				return ride
			}
			commit := func(added, revised int) {
				batch, after := lake.Begin(whole), lake.mark(whole)
				defer batch.Abort()
				for range added {
					rides = append(rides, fleet.Next())
					require.NoError(b, batch.Add(row(len(rides)-1)))
				}
				for range revised {
					n := len(rides) - 1 - random.IntN(spread.latest)
					revisions[n]++
					require.NoError(b, batch.Replace(row(n)))
				}
				require.NoError(b, batch.CommitStream(after, Mark{after.Sequence + 1, 1}))
				require.NoError(b, lake.Maintain())
			}
			commit(start, 0)
			first, started := bytesIn(b, lake.dir), cpuTime(b)
			for b.Loop() {
				commit(perCommit, min(revisionsPerCommit, spread.latest))
			}
			b.ReportMetric((cpuTime(b)-started).Seconds()*1000/float64(b.N), "cpu-ms/op")
			b.ReportMetric(float64(bytesIn(b, lake.dir)-first)/1e6/float64(b.N), "MB-written/op")
			b.ReportMetric(float64(len(lake.files)), "files")
		})
	}
}

func bytesIn(b *testing.B, dir string) (total int64) {
	for _, file := range dataFilesIn(dir) {
		info, err := os.Stat(file)
		require.NoError(b, err)
		total += info.Size()
	}
	return total
}
