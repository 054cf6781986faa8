package report

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// boundedSet returns every report, each with the same bound.
func boundedSet(mostRows int) *Set {
	set := NewSet()
	for _, t := range set.tables {
		t.mostRows = mostRows
	}
	return set
}

// randomRide returns a ride in which each value that a report reads is one of a few, or null.
func randomRide(random *rand.Rand, few int) *ride {
	pick := func() int64 { return random.Int64N(int64(few)) }
	known := func() bool { return random.IntN(5) > 0 }
	money := func() event.Money { return event.Money{Cents: 150 * (pick() - 1), Valid: known()} }
	r := rideOf(fmt.Sprint("V", pick()), fmt.Sprint("M", pick()), float64(pick())/7)
	r.Trip.Miles.Valid = known()
	r.Trip.Passengers = event.Int{Value: pick(), Valid: known()}
	r.Trip.CabType = fmt.Sprint(pick())
	r.Trip.PickupLocationID = event.IntOf(pick())
	r.Trip.PickupLongitude = event.FloatOf([]float64{0, -95, -74, -73.9}[random.IntN(4)])
	r.Trip.PickupLatitude = event.FloatOf(40.5 + float64(pick()%40)/100)
	r.Seconds = event.Int{Value: pick(), Valid: known()}
	r.From.Year, r.From.Month = event.IntOf(pick()), event.IntOf(pick())
	r.From.Zone.Borough = fmt.Sprint("B", pick())
	r.Fare.Payment = []string{event.Card, "CSH", ""}[random.IntN(3)]
	r.Fare.Amount, r.Fare.Tip, r.Fare.Total = money(), money(), money()
	if r.Fare.Tip.Valid {
		r.TipClass = event.IntOf(int64(event.TipClass(r.Fare.Tip)))
		r.Tipped = event.BoolOf(r.Fare.Tip.Cents > 0)
	}
	if r.Trip.PickupLongitude.Value == 0 {
		r.Flags = event.Flags{"zero_coordinates"}
	}
	return r
}

// churn adds, corrects and takes away some rides, and returns those that the set then has.
func churn(random *rand.Rand, set *Set, rides []*ride, few int) []*ride {
	for range random.IntN(60) {
		if len(rides) > 0 && random.IntN(2) == 0 {
			i := random.IntN(len(rides))
			set.Remove(rides[i])
			rides = slices.Delete(rides, i, i+1)
		}
		if random.IntN(4) > 0 {
			r := randomRide(random, few)
			set.Add(r)
			rides = append(rides, r)
		}
	}
	return rides
}

// store encodes pieces on other goroutines, while their set goes on changing.
type store struct {
	encoding sync.WaitGroup
	pieces   []*[]byte
}

func (s *store) save(set *Set, whole bool) {
	if whole {
		s.pieces = nil
	}
	piece, encoded := set.TakePiece(whole), new([]byte)
	s.pieces = append(s.pieces, encoded)
	s.encoding.Go(func() { *encoded = piece.Append(nil) })
}

func (s *store) mergeInto(t *testing.T, set *Set) *Set {
	s.encoding.Wait()
	for _, piece := range s.pieces {
		require.NoError(t, set.Merge(*piece))
	}
	return set
}

func TestPiecesRestoreTheSetRowForRow(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			mostRows := []int{1, 20, defaultMostRows}[seed%3]
			few := []int{3, 2000}[seed%2]
			set, unbroken := boundedSet(mostRows), boundedSet(mostRows)
			twin := rand.New(rand.NewPCG(seed, 0))
			choices := rand.New(rand.NewPCG(seed, 1))
			var rides, twinRides []*ride
			var stored store
			for range 25 {
				rides = churn(random, set, rides, few)
				twinRides = churn(twin, unbroken, twinRides, few)
				stored.save(set, choices.IntN(8) == 0)
				if choices.IntN(3) == 0 {
					set = stored.mergeInto(t, boundedSet(mostRows))
					require.Equal(t, unbroken.Append(nil), set.Append(nil))
				}
			}
			set = stored.mergeInto(t, boundedSet(mostRows))
			for _, r := range rides {
				set.Remove(r)
			}
			for _, table := range set.tables {
				require.True(t, allZero(table.sums), table.Name)
			}
		})
	}
}

func TestPiecesRestoreATableWithNoRoomOfAnyKind(t *testing.T) {
	const name = "distance-by-vendor"
	set, _ := setOf(t, name, 100)
	var stored store
	rides := unruly(40_000)
	for some := range slices.Chunk(rides, 3000) {
		for _, r := range some {
			set.Add(r)
		}
		set.Remove(some[0])
		stored.save(set, false)
	}
	require.NotZero(t, set.tables[0].find(set.tables[0].otherKey))
	loaded, _ := setOf(t, name, 100)
	assert.Equal(t, set.Append(nil), stored.mergeInto(t, loaded).Append(nil))
}

func TestCorrectedRidesOfSeveralShardsEqualTheirLastVersions(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		few := []int{3, 50}[seed%2]
		sum, want := NewSet(), NewSet()
		for range 3 {
			shard := NewSet()
			var rides []*ride
			var stored store
			for range 5 {
				rides = churn(random, shard, rides, few)
				stored.save(shard, false)
			}
			stored.mergeInto(t, sum)
			for _, r := range rides {
				want.Add(r)
			}
		}
		for _, r := range Catalogue {
			require.Equal(t, want.Result(r, 0), sum.Result(r, 0), "%s, seed %d", r.Name, seed)
		}
	}
}

func TestAPieceHoldsOnlyWhatChanged(t *testing.T) {
	set := NewSet()
	rides := unruly(1000)
	for _, r := range rides {
		set.Add(r)
	}
	set.TakePiece(true)
	assert.True(t, set.TakePiece(false).Empty())

	set.Add(rides[0])
	set.AddMissingMedallions("V0", 2)
	alone := NewSet()
	alone.Add(rides[0])
	alone.AddMissingMedallions("V0", 2)
	assert.Equal(t, alone.TakePiece(true).Append(nil), set.TakePiece(false).Append(nil))
}

func TestAnHourWhoseLastRideHasLeftIsPublishedAsZero(t *testing.T) {
	set, hourly := setOf(t, Hourly, manyRows)
	r := rideOf("", "", 1)
	r.From.Zone.Borough, r.Fare.Amount = "Bronx", event.Cents(900)
	set.Add(r)
	set.Changes()

	set.Remove(r)
	r.From.Zone.Borough = "Queens"
	set.Add(r)
	changes := set.Changes().Rows
	require.Len(t, changes, 2)
	assert.Equal(t, []any{"Bronx", int64(0), nil, int64(0), nil, nil, nil}, changes[0][1:])
	assert.Equal(t, changes[1:], set.Result(hourly, 0).Rows)
}
