package model

import (
	"math/rand/v2"
	"slices"
)

// planting holds the settings for growing a [CountingForest]. Each tree sees some of the
// rides, and each split some of the features. They lessen the squared error of the rate of tip.
type planting struct {
	trees      int
	withShares bool
	// leaves bounds each tree.
	leaves int
	// fades, if set, lets the earlier rides count for less, as they do in a [Learner].
	fades bool
}

// The two forests of a model: one for card rides, and one for the mean of all rides.
var (
	cardPlanting     = planting{trees: 16, leaves: 256, withShares: true}
	recordedPlanting = planting{trees: 4, leaves: 256}
)

const (
	plantedRowShare     = 0.6
	plantedFeatureShare = 0.5
	plantedGapShare     = 0.02
	// highestTarget keeps a few generous tips from choosing the splits. They are still counted.
	highestTarget = 0.3
	// eraFavour multiplies the gain of a split by era. Eras differ in their rare, large tips,
	// which the splits do not see, so leaves that mixed them would not add up in either.
	eraFavour = 8
)

// plant grows trees on some rides, oldest first, and counts the rides in them. It calls
// rest after each tree, and stops if that fails.
func (p planting) plant(rides []*observation, places []int, random *rand.Rand, rest func() error) (*tally, error) {
	rides = withGaps(rides, random)
	value := func(row, feature int) float64 { return float64(rides[row].point[places[feature]]) }
	g := grower{
		binned:  newBinned(len(rides), places, value),
		growth:  growth{leaves: p.leaves, fewestInLeaf: 20, fewestInCategory: 10, ridge: 1},
		moments: momentsOf(rides),
		considers: func(feature int) bool {
			return Features[places[feature]].era || random.Float64() < plantedFeatureShare
		},
	}
	for feature, place := range places {
		if feature == 0 || g.features[feature].varies() { // A grower needs one, to add rows up by.
			g.usable = append(g.usable, feature)
		}
		if Features[place].era {
			g.features[feature].favour = eraFavour
		}
	}
	forest := &CountingForest{Features: namesOf(places), places: places}
	for range p.trees {
		tree := g.grow(drawRows(len(rides), random))
		tree.Leaves = make([]float64, len(tree.leaves))
		takeUndatedForNewest(&tree.Tree, places)
		forest.Trees = append(forest.Trees, tree.Tree)
		if err := rest(); err != nil {
			return nil, err
		}
	}
	forest.router = newRouter(forest.Trees, places)

	counts := newTally(forest, p.withShares)
	var room [mostTrees]int32
	for round := range slices.Chunk(rides, roundRides) {
		if p.fades {
			counts.fade(usualFade)
		}
		for _, ride := range round {
			counts.count(ride, forest.router.route(&ride.point, &room))
		}
	}
	return counts, rest()
}

// momentsOf measures each rate from the mean, so that the ridge favours no split.
func momentsOf(rides []*observation) []moment {
	var sum, weights float64
	for _, ride := range rides {
		sum += float64(ride.weight * min(ride.rate, highestTarget))
		weights += float64(ride.weight)
	}
	mean := float32(sum / weights)
	moments := make([]moment, len(rides))
	for row, ride := range rides {
		moments[row] = moment{slope: ride.weight * (mean - min(ride.rate, highestTarget)), curve: ride.weight, rows: 1}
	}
	return moments
}

func drawRows(all int, random *rand.Rand) (rows []int32) {
	const enough = 400_000 // for one tree
	share := min(plantedRowShare, enough/float64(all))
	for row := range int32(all) {
		if random.Float64() < share {
			rows = append(rows, row)
		}
	}
	return rows
}

// takeUndatedForNewest sends a ride with no pickup time to the latest side of each split by date.
func takeUndatedForNewest(t *Tree, places []int) {
	for split, feature := range t.Feature {
		if places[feature] == calendarYear {
			t.Missing[split] = 0
		}
	}
}

// withGaps returns the rides, of which a few now lack some features.
func withGaps(rides []*observation, random *rand.Rand) []*observation {
	rides = slices.Clone(rides)
	for i, ride := range rides {
		if hidden := drawGaps(random, plantedGapShare); hidden != [gaps]bool{} {
			rides[i] = ride.without(hidden)
		}
	}
	return rides
}
