package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/stream"
)

var revisedLakeRides = flag.Int("revised-lake-rides", 6000, "the rides of the tests of a lake with revisions")

// revisedLoad is live rides, of which one in a hundred is changed after it has settled.
type revisedLoad struct {
	trips, fares []byte
	// changes is two rounds of later fares.
	changes [2][]byte
	// last has a line for each ride as it ends up, in the columns of lastRevisions.
	last      []string
	revisions int64
}

const lastRevisions = "id, revision, fare_amount, tip_amount, total_amount"

func newRevisedLoad(rides int) *revisedLoad {
	load, random := &revisedLoad{}, rand.New(rand.NewPCG(1, 1))
	// The rides span the end of a month.
	fleet := synthetic.NewFleet(1, rides, event.Wall(time.Date(2013, 1, 31, 12, 0, 0, 0, time.UTC)))
	for range rides {
		ride := fleet.Next()
		load.trips = append(ride.AppendHalf(load.trips, event.Trips), '\n')
		revision := 0
		if random.IntN(100) == 0 {
			revision = load.revise(&ride, random.IntN(4))
		} else {
			load.fares = append(ride.AppendHalf(load.fares, event.Fares), '\n')
		}
		load.revisions += int64(revision)
		fare := &ride.Fare
		load.last = append(load.last,
			fmt.Sprintf("%s,%d,%s,%s,%s", ride.Trip.ID(), revision, fare.Amount, fare.Tip, fare.Total))
	}
	return load
}

// revise sends a ride's fare, changes it in one of four ways, and returns its last revision.
func (l *revisedLoad) revise(ride *event.Ride, way int) (revision int) {
	fare := &ride.Fare
	raise := func(charge *event.Money, cents int64) {
		charge.Cents += cents
		fare.Total.Cents += cents
		l.changes[revision] = append(ride.AppendHalf(l.changes[revision], event.Fares), '\n')
		revision++
	}
	const correctedFare, adjustedTip, lateTip = 0, 1, 2
	if way != correctedFare {
		fare.Payment = event.Card
	}
	first := *ride
	if way == lateTip {
		first.Fare.Tip, first.Fare.Total = event.Money{}, event.Money{}
	}
	l.fares = append(first.AppendHalf(l.fares, event.Fares), '\n')
	switch way {
	case correctedFare:
		raise(&fare.Amount, 250)
	case adjustedTip, lateTip:
		raise(&fare.Tip, 300)
	default:
		raise(&fare.Amount, 100)
		raise(&fare.Tip, 700)
	}
	return revision
}

// runWithRevisions sends a load through a worker that is killed between the rounds of changes. It
// returns the reports as they were served at the end.
func (s *shell) runWithRevisions(load *revisedLoad) (reports map[string]string) {
	s.env = append(s.env, "TIPSTREAM_DATA=data", "TIPSTREAM_LAKE=lake")
	rides := int64(len(load.last))
	run := []string{"run", "--shards=2", "--tip-wait=1s", "--lake-every=500ms", "--reference", fixture.Reference(s.t)}
	server := s.serve(run...)
	s.ends(0, s.pipe(string(load.trips), "publish", "trips"))
	s.ends(0, s.pipe(string(load.fares), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Lake != nil && status.Lake.Rides == rides })

	s.ends(0, s.pipe(string(load.changes[0]), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Fares.Revising > 0 })
	require.NoError(s.t, server.Process.Kill())
	server.wait()

	server = s.serve(run...)
	s.ends(0, s.pipe(string(load.changes[1]), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Lag == 0 && status.Fares.Read == rides+load.revisions })
	reports = map[string]string{}
	for _, r := range report.Catalogue {
		reports[r.Name] = s.report(r.Name)
	}
	lake := decodeLines[stream.Status](s.t, s.interrupt(0, server).stdout.String())[0].Lake
	assert.Equal(s.t, [2]int64{rides, 0}, [2]int64{lake.Rides, lake.RevisionsLeftOut})
	return reports
}

// requireRows checks the lines that a reader of the lake gives, in any order.
func (l *revisedLoad) requireRows(t *testing.T, text string) {
	t.Helper()
	want, got := sortedLines(strings.Join(l.last, "\n")+"\n"), sortedLines(text+"\n")
	require.Equal(t, len(want), len(got))
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}

func TestTheLakeAndTheReportsShowEachRideAtItsLastRevision(t *testing.T) {
	needSQL(t)
	s, load := newShell(t), newRevisedLoad(*revisedLakeRides)
	reports := s.runWithRevisions(load)
	load.requireRows(t, s.ask("SELECT "+lastRevisions+" FROM rides"))
	for _, r := range report.Catalogue {
		requireTable(t, s.ok("query", inSQL[r.Name], "--format=csv"), reports[r.Name], r.Name)
	}
}
