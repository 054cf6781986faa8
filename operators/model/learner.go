package model

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/event"
)

const (
	// roundRides is how many card rides are learned between two versions.
	roundRides = 1000
	// plantEvery is how many rounds pass between new trees. The first come sooner.
	plantEvery = 20
	// windowRides bounds the latest rides, of any payment, that new trees are grown on.
	windowRides = 120_000
	// mostPending bounds the rides that wait for their round to end, where few are paid by card.
	mostPending = 10 * roundRides
)

// Learner makes ever newer versions of a model from settled rides. It has no clock, so the
// same rides in the same order give the same versions. It is not safe for concurrent use.
//
// It holds a contest between a few models:
//
//   - The one that it started from, which never changes and is the way back from bad tips.
//   - That model's trees, whose leaves count new rides and forget old ones.
//   - Up to two sets of trees that were grown on the latest rides, and count likewise.
//
// Each predicts a ride before it learns from it. The champion serves until another has
// been clearly nearer the mark on such rides.
type Learner struct {
	// Rest, if set, is called often during long work. If it fails, so does Take.
	Rest func() error

	start       *Model
	contestants []*contestant // the first is start as it is
	champion    *contestant
	serving     *Model
	card        Card // of the next version
	random      *rand.Rand
	wildAllowed float64 // see observe

	window       heldRides   // those that new trees are grown on
	untaught     heldRides   // those that settled with no rate of tip, which a revision may bring
	pending      []*heldRide // those of the window that have yet to be taught
	pendingCards int
}

// NewLearner returns a learner that serves start until it has something better.
func NewLearner(start *Model) *Learner {
	l := &Learner{start: start, serving: start, card: Card{Kind: Learned}, random: rand.New(rand.NewPCG(1, 4))}
	l.champion = &contestant{fixed: start}
	l.contestants = []*contestant{l.champion}
	if start.givesDistribution() {
		l.contestants = append(l.contestants, newContestant(lighten(start.Rates), lighten(start.Recorded)))
	}
	return l
}

// Resume makes a version that an earlier learner served the champion. The lessons that it had
// learned must then be marked as recalled, so that they serve only to grow new trees.
func (l *Learner) Resume(version *Model) {
	l.champion = newContestant(tallyOf(version.Rates), tallyOf(version.Recorded))
	l.champion.replaceable = true
	l.contestants = append(l.contestants, l.champion)
	l.serving, l.card = version, version.Card
}

// Model returns the version that should serve.
func (l *Learner) Model() *Model { return l.serving }

// Rides returns how many card rides have been learned.
func (l *Learner) Rides() int { return l.card.Rides + l.pendingCards }

// round returns how many rounds have ended.
func (l *Learner) round() int { return l.card.Rides / roundRides }

// observe returns a ride as the forests learn from it.
func (l *Learner) observe(e *Example) *observation {
	// About one real tip in 300 is larger than its bill, and those belong in the mean. Many
	// more are a fault, such as cents sent as dollars, which the mean would be slow to forget.
	const allowance, mostSaved = 0.02, 20
	ride := e.observation()
	l.wildAllowed = min(l.wildAllowed+allowance, mostSaved)
	if ride.rate > 1 && l.wildAllowed >= 1 {
		l.wildAllowed--
	} else {
		ride.rate = min(ride.rate, 1)
	}
	return ride
}

// teachIfDue teaches the pending rides once they fill their round. No contestant's predictions
// change within a round, so the wait costs nothing, and lets revisions arrive.
func (l *Learner) teachIfDue() error {
	full := l.card.Rides%roundRides+l.pendingCards == roundRides
	if !full && len(l.pending) < mostPending {
		return nil
	}
	for _, ride := range l.pending {
		ride.stage, ride.round = counted, l.round()
	}
	for _, ride := range l.pending {
		if ride.example != nil {
			l.teach(ride.example, ride.observation)
		}
		ride.example = nil
	}
	l.pending, l.pendingCards = nil, 0
	if !full {
		return nil
	}
	return l.endRound(l.round())
}

// teach has each contestant predict a ride, and then count it.
func (l *Learner) teach(e *Example, ride *observation) {
	for _, c := range l.contestants {
		c.learn(e, ride)
	}
	// Leaves for missing fields must keep up too, or a sparse request would get old answers.
	const sparseShare, gapShare = 0.04, 0.7
	if l.random.Float64() < sparseShare {
		sparse := ride.without(drawGaps(l.random, gapShare))
		for _, c := range l.contestants {
			c.practise(sparse)
		}
	}
	if !ride.card {
		return
	}
	for _, c := range l.contestants {
		c.round.add(l.champion.miss - c.miss)
	}
	l.card.Rides++
	l.card.Synthetic = l.card.Synthetic || e.Synthetic
	l.card.include(e.Pickup)
}

func (l *Learner) endRound(round int) error {
	for _, c := range l.contestants {
		c.endRound()
	}
	l.judge()
	if l.champion.fixed != nil {
		l.serving = l.champion.fixed
	} else {
		l.serving = l.version(round)
	}
	if round%plantEvery == 0 || slices.Contains([]int{2, 5, 10}, round) {
		return l.plant(round)
	}
	return nil
}

// judge hands the title to the contestant with the largest clear lead, if there is one.
func (l *Learner) judge() {
	const clearLead = 2 // standard errors
	winner := l.champion
	for _, c := range l.contestants {
		if c.lead.exceeds(clearLead) && c.lead.sum > winner.lead.sum {
			winner = c
		}
	}
	if winner == l.champion {
		return
	}
	l.champion = winner
	for _, c := range l.contestants {
		c.lead = evidence{}
	}
}

// plant grows a challenger, in place of any trees that were grown before and have not won.
func (l *Learner) plant(round int) error {
	rest := l.Rest
	if rest == nil {
		rest = func() error { return nil }
	}
	// Its counts follow the times, so it needs no date.
	places := slices.DeleteFunc(usualPlaces(Counting), func(place int) bool { return place == calendarYear })
	window := l.window.observations()
	byCard := slices.DeleteFunc(slices.Clone(window), func(ride *observation) bool { return !ride.card })
	if len(byCard) < fewestRides {
		return nil
	}
	random := rand.New(rand.NewPCG(uint64(round), 3))
	rates, err := planting{trees: 16, leaves: 128, withShares: true, fades: true}.plant(byCard, places, random, rest)
	if err != nil {
		return err
	}
	recorded, err := planting{trees: 4, leaves: 64, fades: true}.plant(window, places, random, rest)
	if err != nil {
		return err
	}
	challenger := newContestant(rates, recorded)
	challenger.replaceable = true
	l.contestants = slices.DeleteFunc(l.contestants, func(c *contestant) bool { return c.replaceable && c != l.champion })
	l.contestants = append(l.contestants, challenger)
	return nil
}

// version returns the champion as it is now. It keeps the flat rate of the first model, so
// that all versions are held to one baseline.
func (l *Learner) version(round int) *Model {
	m := &Model{Card: l.card, FlatRate: l.start.FlatRate}
	m.Rates, m.Recorded = l.champion.rates.forest, l.champion.recorded.forest
	digest := xxhash.New()
	_, _ = fmt.Fprint(digest, m.Card, m.FlatRate) // A digest cannot fail.
	m.Rates.digest(digest)
	m.Recorded.digest(digest)
	m.Name = fmt.Sprintf("%s-%d-%08x", Learned, round, uint32(digest.Sum64()))
	m.findPlaces()
	return m
}

// IsLearned reports whether a name is that of a version which a [Learner] made.
func IsLearned(name string) bool {
	rest, ok := strings.CutPrefix(name, string(Learned)+"-")
	round, digest, _ := strings.Cut(rest, "-")
	return ok && round != "" && strings.Trim(round, "0123456789") == "" &&
		len(digest) == 8 && strings.Trim(digest, "0123456789abcdef") == ""
}

// Family returns the name under which a model's accuracy is kept. All learned versions
// share one, which no model can have, since there is no end to them.
func Family(name string) string {
	if IsLearned(name) {
		return string(Learned) + "-*"
	}
	return name
}

// Teaching says which settled rides a [Learner] is given.
type Teaching string

// The choices of [Teaching].
const (
	TeachLive Teaching = "live" // all but those that were replayed from files
	TeachAll  Teaching = "all"
	TeachNone Teaching = "off"
)

// Policy chooses the rides that teach.
type Policy struct {
	Teaching Teaching
	// Synthetic lets generated rides teach too, which is right only in a demonstration.
	Synthetic bool
}

// Takes reports whether live rides teach or, with replay, history.
func (p Policy) Takes(replay bool) bool {
	return p.Teaching == TeachAll || p.Teaching == TeachLive && !replay
}

// Admits reports whether a ride is of a kind that teaches.
func (p Policy) Admits(ride *event.Prediction) bool {
	return p.Takes(ride.Replay.Value) && (p.Synthetic || !ride.Synthetic.Value)
}

// Example returns a settled ride as a learner takes it, or nil if it does not teach.
func (p Policy) Example(ride *event.Prediction) *Example {
	if !p.Admits(ride) {
		return nil
	}
	return ExampleOf(ride)
}
