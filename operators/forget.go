package operators

import "github.com/tipstream/tipstream/event"

// Remembered says how much a pipeline remembers. The ledger counts the waiting halves and open rides.
type Remembered struct {
	// Rides counts the settled rides that can still be revised.
	Rides int64 `json:"rides"`
	// IDs counts the older rides from files, which are only kept from being counted again.
	IDs int64 `json:"ids"`
	// Bytes is the size of all that, with the waiting halves and open rides, before compression.
	Bytes int64 `json:"bytes"`
	// ForgottenEarly counts the rides and the ids that went because the state had reached its cap.
	ForgottenEarly int64 `json:"forgotten_early"`
	// ForgottenIDs counts the ids among those, whose rides may be counted again.
	ForgottenIDs int64 `json:"forgotten_ids"`
}

// Add adds another shard's counts.
func (r *Remembered) Add(other Remembered) {
	r.Rides += other.Rides
	r.IDs += other.IDs
	r.Bytes += other.Bytes
	r.ForgottenEarly += other.ForgottenEarly
	r.ForgottenIDs += other.ForgottenIDs
}

func (j *join) remembered() Remembered {
	usage := &j.rides.usage
	return Remembered{usage[settled].rides, usage[onlyID].rides, usage.bytes(), j.forgottenEarly, j.forgottenIDs}
}

// full reports whether what cannot be forgotten has reached the cap.
func (j *join) full() bool {
	usage := &j.rides.usage
	return j.MaxStateBytes > 0 && usage[waiting].bytes+usage[open].bytes >= j.MaxStateBytes
}

// forget looks at the oldest settled ride, if its time is over or the state is past its cap.
// It reports whether it did.
func (j *join) forget(reached [2]Millis) bool {
	if j.due(settledRides, j.Remember, min(reached[event.Trips], reached[event.Fares])) != nil {
		return j.forgetOldest(settledRides, false)
	}
	if j.MaxStateBytes == 0 || j.rides.usage.bytes() <= j.MaxStateBytes {
		return false
	}
	// Ids are small and keep a file from counting twice, so they go last. But they must
	// leave room for the latest rides, which are the likeliest to come again.
	if j.rides.usage[onlyID].bytes > j.MaxStateBytes/8*7 {
		return j.forgetOldest(rideIDs, true) || j.forgetOldest(settledRides, true)
	}
	return j.forgetOldest(settledRides, true) || j.forgetOldest(rideIDs, true)
}

// forgetOldest takes the first timer of a queue, and reports whether it could. Of a ride from
// a file, the id stays.
func (j *join) forgetOldest(name queueName, early bool) bool {
	oldest := j.rides.oldest(name)
	if oldest == nil || j.published.pins(oldest.id) {
		return false
	}
	e := j.rides.get(oldest.rideKey)
	held := oldest.heldBy(&e, name)
	j.rides.pop(name)
	if !held {
		return true
	}
	if early {
		j.forgottenEarly++
	}
	if e.stage == onlyID {
		j.forgottenIDs++
	}
	if e.stage == onlyID || !e.fromFile {
		j.rides.remove(&e)
		return true
	}
	j.keepOnlyID(&e)
	return true
}

// keepOnlyID stores just enough of a ride to recognise its records.
func (j *join) keepOnlyID(e *entry) {
	for _, side := range event.Sides {
		e.noteRecord(side, e.halves[side])
	}
	j.rides.push(rideIDs, e.rideKey, 0)
	j.rides.put(&entry{rideKey: e.rideKey, stage: onlyID, seen: e.seen, counted: e.counted})
}

// Forget drops every ride of a pipeline that has no store. None may be waiting or open.
func (p *Pipeline) Forget() { p.join.rides.clear() }
