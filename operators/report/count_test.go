package report_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/report"
)

// This also fails for a report that reads a fare or a zone, and is declared to read only trips.
func TestBatchesOfChangesEqualTheLastVersionsAddedOneByOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	oneByOne, batched := report.NewSet(), report.NewSet()
	var changes []report.Change
	eachRide(3000, func(last *event.Prediction) {
		oneByOne.Add(last)
		first := &event.Prediction{Ride: event.Ride{Trip: last.Trip}}
		first.Fare.Amount = event.Cents(-1)
		if random.IntN(3) == 0 {
			first.Trip.Miles, first.Trip.Medallion = event.FloatOf(99), "mistaken"
		}
		operators.Enrich(first, &atlas.Atlas{})
		first.From.Zone = event.Zone{Borough: "Old", Name: "Old"}
		changes = append(changes, report.Change{After: first}, report.Change{Before: first, After: last})
	})
	for batch := range slices.Chunk(changes, 77) {
		batched.Count(batch)
	}
	for _, r := range report.Catalogue {
		require.NotEmpty(t, rows(t, oneByOne, r.Name))
		require.Equal(t, rows(t, oneByOne, r.Name), rows(t, batched, r.Name), r.Name)
	}
}
