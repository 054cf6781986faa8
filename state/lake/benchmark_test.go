package lake

import (
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
)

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
			first := bytesIn(b, lake.dir)
			for b.Loop() {
				commit(perCommit, min(revisionsPerCommit, spread.latest))
			}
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
