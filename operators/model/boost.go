package model

import (
	"context"
	"math"
	"math/rand/v2"
)

// boosting holds the settings of gradient boosting.
type boosting struct {
	trees int
	rate  float64
	growth
	rowShare, featureShare float64 // that each tree sees
	// patience is how many trees may fail to help before boosting stops.
	patience int
}

// objective is what a forest minimises.
type objective interface {
	// moment returns the derivatives of a row's loss at a score.
	moment(row int32, score float64) moment
	loss(row int32, score float64) float64
	// step returns the best change to the scores of some rows.
	step(rows []int32, scores []float64) float64
}

// booster adds trees to a forest, one at a time.
type booster struct {
	grower
	settings  boosting
	objective objective
	random    *rand.Rand
	fitted    []int32 // the rows that it learns from
	scores    []float64
	forest    Forest
}

// boost fits a forest, and stops early when more trees no longer help on rows
// that were held out. Where rows are few, one held-out part would be too noisy:
// each part is held out in turn, and the forest is then grown on all of them.
func boost(ctx context.Context, data *binned, o objective, settings boosting, seed uint64) (*Forest, error) {
	const parts, plenty = 5, 60_000
	rows := len(data.cells) / len(data.features)
	trials := make([]*booster, parts)
	if rows >= plenty {
		trials = trials[:1]
	}
	for part := range trials {
		trials[part] = newBooster(data, o, settings, seed, func(row int) bool { return row%parts != part })
	}
	best, lowest := 1, math.Inf(1)
	for trees := 1; trees <= settings.trees && trees < best+settings.patience && ctx.Err() == nil; trees++ {
		loss := 0.0
		for part, b := range trials {
			for row := part; row < rows; row += parts {
				loss += o.loss(int32(row), b.scores[row])
			}
			b.addTree()
		}
		if loss < lowest {
			best, lowest = trees, loss
		}
	}
	b := trials[0]
	if rows < plentyToSpare {
		b = newBooster(data, o, settings, seed, func(int) bool { return true })
		for len(b.forest.Trees) < best && ctx.Err() == nil {
			b.addTree()
		}
	}
	forest := &Forest{Trees: b.forest.Trees[:1:1]}
	for _, tree := range b.forest.Trees[1:min(best, len(b.forest.Trees))] {
		if len(tree.Leaves) > 1 {
			forest.Trees = append(forest.Trees, tree)
		} else {
			forest.Trees[0].Leaves[0] += tree.Leaves[0]
		}
	}
	return forest, ctx.Err()
}

// plentyToSpare rows are so many that those held out would add nothing.
const plentyToSpare = 250_000

// newBooster starts with a tree of one leaf: the best constant.
func newBooster(data *binned, o objective, settings boosting, seed uint64, fits func(row int) bool) *booster {
	rows := len(data.cells) / len(data.features)
	b := &booster{settings: settings, objective: o}
	b.grower = grower{binned: data, growth: settings.growth, moments: make([]moment, rows)}
	b.random, b.scores = rand.New(rand.NewPCG(seed, 2)), make([]float64, rows)
	for row := range rows {
		if fits(row) {
			b.fitted = append(b.fitted, int32(row))
		}
	}
	start := 0.0
	for range 8 { // Newton's method needs a few steps.
		start += o.step(b.fitted, b.scores)
		for row := range b.scores {
			b.scores[row] = start
		}
	}
	b.forest.Trees = []Tree{{Leaves: []float64{start}}}
	return b
}

func (b *booster) addTree() {
	const enough = 200_000 // rows, for one small tree
	share := min(b.settings.rowShare, enough/float64(len(b.fitted)))
	rows := make([]int32, 0, int(float64(len(b.fitted))*share)+1000)
	for _, row := range b.fitted {
		if b.random.Float64() < share {
			rows, b.moments[row] = append(rows, row), b.objective.moment(row, b.scores[row])
		}
	}
	b.usable = b.random.Perm(len(b.features))[:int(math.Ceil(b.settings.featureShare*float64(len(b.features))))]

	t := b.grow(rows)
	for _, l := range t.leaves {
		t.Leaves = append(t.Leaves, significant(b.settings.rate*b.objective.step(l.rows, b.scores), 4))
	}
	for row := range b.scores {
		b.scores[row] += t.Leaves[t.leafOf(b.row(int32(row)))]
	}
	b.forest.Trees = append(b.forest.Trees, t.Tree)
}

// odds fits the log odds that a target is 1.
type odds struct{ targets []float64 }

func (o odds) moment(row int32, score float64) moment {
	p := sigmoid(score)
	return moment{float32(p - o.targets[row]), float32(p * (1 - p)), 1}
}

func (o odds) loss(row int32, score float64) float64 { return logLoss(score, o.targets[row]) }

func (o odds) step(rows []int32, scores []float64) float64 {
	slope, curve := 0.0, oddsBoosting.ridge
	for _, row := range rows {
		m := o.moment(row, scores[row])
		slope, curve = slope+float64(m.slope), curve+float64(m.curve)
	}
	return -slope / curve
}

// medians fits the weighted median of a target.
type medians struct {
	targets, weights []float64
	residuals        []weighted
}

type weighted struct{ value, weight float64 }

func (m *medians) moment(row int32, score float64) moment {
	weight := float32(m.weights[row])
	switch {
	case score > m.targets[row]:
		return moment{weight, weight, 1}
	case score < m.targets[row]:
		return moment{-weight, weight, 1}
	}
	return moment{0, weight, 1}
}

func (m *medians) loss(row int32, score float64) float64 {
	return m.weights[row] * math.Abs(score-m.targets[row])
}

func (m *medians) step(rows []int32, scores []float64) float64 {
	m.residuals = m.residuals[:0]
	half := 0.0
	for _, row := range rows {
		m.residuals, half = append(m.residuals, weighted{m.targets[row] - scores[row], m.weights[row]}), half+m.weights[row]/2
	}
	return weightedSelect(m.residuals, half)
}

// weightedSelect returns the value with so much weight below it, in linear time.
// It reorders the values.
func weightedSelect(values []weighted, below float64) (pivot float64) {
	for len(values) > 0 {
		pivot = values[len(values)/2].value
		less, more := 0, len(values)
		var lessWeight, equalWeight float64
		for i := 0; i < more; {
			switch v := values[i]; {
			case v.value < pivot:
				values[i], values[less] = values[less], v
				less, i, lessWeight = less+1, i+1, lessWeight+v.weight
			case v.value > pivot:
				more--
				values[i], values[more] = values[more], v
			default:
				i, equalWeight = i+1, equalWeight+v.weight
			}
		}
		switch {
		case below < lessWeight:
			values = values[:less]
		case below <= lessWeight+equalWeight:
			return pivot
		default:
			values, below = values[more:], below-lessWeight-equalWeight
		}
	}
	return pivot
}
