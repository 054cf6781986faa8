package operators

import "github.com/tipstream/tipstream/event"

// result is what one step of the join has made.
type result struct {
	out Output
	// before is the ride as it was last counted, if the output amends one.
	before event.Prediction
	amends bool
	// news is false for an output that an earlier owner of the shard has published.
	news bool
}

// resultsAtOnce is enough for the reports to gain from a batch, and few enough to stay in the processor's cache.
const resultsAtOnce = 64

// results gathers those of several steps, each of which writes its own in place.
type results struct {
	room [resultsAtOnce]result
	kept int
}

// next returns the place of the next result. It holds an old one.
func (r *results) next() *result { return &r.room[r.kept] }

// keep moves on from the place that next returned.
func (r *results) keep() (full bool) {
	r.kept++
	return r.kept == len(r.room)
}

// take returns those that were kept, which are valid until the next step.
func (r *results) take() []result {
	kept := r.room[:r.kept]
	r.kept = 0
	return kept
}
