package model

import "math"

// memory is about how many rides it takes for counts to fade to a third.
const memory = 20 * roundRides

// Counts fade after each round. After one whose tips were far from what was expected, the
// world has changed or a fault has ended, and the past is worth much less.
var (
	usualFade     = fading{factor: 1 - float32(roundRides)/memory, leastWeight: 20}
	surprisedFade = fading{factor: 0.5, leastWeight: 4}
)

// contestant is one of the models in a [Learner]'s contest.
type contestant struct {
	// It has a fixed model, or else two forests that go on counting.
	fixed           *Model
	rates, recorded *student
	// replaceable is set if newer trees may take its place.
	replaceable bool

	// miss is its error on the last card ride, in the units of a ride's weight.
	miss float64
	// round and lead hold how much nearer it was than the champion: in this round, and since
	// it last trailed. So an old loss does not hide a new gain, as in a CUSUM chart.
	round, lead evidence
}

func newContestant(rates, recorded *tally) *contestant {
	return &contestant{rates: newStudent(rates), recorded: newStudent(recorded)}
}

// learn predicts a ride, and then counts it.
func (c *contestant) learn(e *Example, ride *observation) {
	var room [mostTrees]int32
	if c.fixed == nil {
		c.recorded.learn(ride, &room)
	}
	if !ride.card {
		return
	}
	var rate float64
	if c.fixed == nil {
		rates := c.rates.forest.spread(c.rates.learn(ride, &room))
		rate = rates.median()
	} else {
		rate = c.fixed.try(e, nil).tip.Dollars() / e.Vector[amountBeforeTip]
	}
	c.miss = float64(ride.weight) * math.Abs(rate-float64(ride.rate))
}

// practise counts a ride that is not part of the contest.
func (c *contestant) practise(ride *observation) {
	if c.fixed != nil {
		return
	}
	var room [mostTrees]int32
	c.recorded.counts.count(ride, c.recorded.forest.router.route(&ride.point, &room))
	if ride.card {
		c.rates.counts.count(ride, c.rates.forest.router.route(&ride.point, &room))
	}
}

// recount puts one observation of a ride in the place of another, which was counted some rounds ago.
// Either may be nil.
func (c *contestant) recount(before, after *observation, rounds int) {
	if c.fixed != nil {
		return
	}
	c.recorded.recount(before, after, rounds)
	c.rates.recount(ifByCard(before), ifByCard(after), rounds)
}

func ifByCard(ride *observation) *observation {
	if ride == nil || !ride.card {
		return nil
	}
	return ride
}

func (c *contestant) endRound() {
	c.lead.merge(c.round)
	if c.lead.sum < 0 {
		c.lead = evidence{}
	}
	c.round = evidence{}
	if c.fixed == nil {
		c.rates.endRound()
		c.recorded.endRound()
	}
}

// student is a counting forest that goes on counting.
type student struct {
	counts *tally
	forest *CountingForest // as of the last round
	bias   evidence        // of its mean, in this round
	fades  []float32       // the factors of its latest rounds, oldest first
}

func newStudent(counts *tally) *student { return &student{counts: counts, forest: counts.forest()} }

// lighten returns a forest's counts, faded so that new rides soon matter.
func lighten(f *CountingForest) *tally {
	counts := tallyOf(f)
	counts.fade(fading{factor: min(1, memory/counts.total()), leastWeight: usualFade.leastWeight})
	return counts
}

// learn counts a ride, and returns its leaves.
func (s *student) learn(ride *observation, room *[mostTrees]int32) []int32 {
	leaves := s.forest.router.route(&ride.point, room)
	s.bias.add(float64(ride.weight) * (s.forest.mean(leaves) - float64(ride.rate)))
	s.counts.count(ride, leaves)
	return leaves
}

// recount weighs both observations as the first has faded, so that the ride counts for no more than it did.
func (s *student) recount(before, after *observation, rounds int) {
	var room [mostTrees]int32
	left := s.leftAfter(rounds)
	if after != nil {
		faded := *after
		faded.weight *= left
		s.counts.count(&faded, s.forest.router.route(&after.point, &room))
	}
	if before != nil {
		faded := *before
		faded.weight *= left
		s.counts.uncount(&faded, s.forest.router.route(&before.point, &room))
	}
}

// leftAfter returns the share of a count that the last few rounds have left. Trees that are
// younger than that were planted with the usual fading.
func (s *student) leftAfter(rounds int) float32 {
	own := min(rounds, len(s.fades))
	left := float32(math.Pow(float64(usualFade.factor), float64(rounds-own)))
	for _, factor := range s.fades[len(s.fades)-own:] {
		left *= factor
	}
	return left
}

func (s *student) endRound() {
	const surprising = 5 // standard errors
	s.bias.sum = math.Abs(s.bias.sum)
	s.forest = s.counts.forest()
	fade := usualFade
	if s.bias.exceeds(surprising) {
		fade = surprisedFade
	}
	s.counts.fade(fade)
	if len(s.fades) == windowRides/roundRides {
		s.fades = s.fades[1:]
	}
	s.fades = append(s.fades, fade.factor)
	s.bias = evidence{}
}

// evidence sums some differences, to tell a real one from chance.
type evidence struct {
	count        int
	sum, squares float64
}

func (e *evidence) add(difference float64) { e.merge(evidence{1, difference, difference * difference}) }

func (e *evidence) merge(more evidence) {
	e.count += more.count
	e.sum += more.sum
	e.squares += more.squares
}

func (e *evidence) mean() float64 { return e.sum / float64(e.count) }

// standardError returns that of the mean.
func (e *evidence) standardError() float64 {
	variance := max(0, e.squares-e.sum*e.mean()) / float64(max(1, e.count-1))
	return math.Sqrt(variance / float64(e.count))
}

// exceeds reports whether the mean is more than so many standard errors above zero.
func (e *evidence) exceeds(standardErrors float64) bool {
	return e.count > 0 && e.mean() > standardErrors*e.standardError()
}
