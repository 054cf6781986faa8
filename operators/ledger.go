package operators

import "github.com/tipstream/tipstream/event"

// Ledger accounts for every record read.
type Ledger struct {
	Trips       Account `json:"trips"`
	Fares       Account `json:"fares"`
	Predictions int64   `json:"predictions"`
	Settled     int64   `json:"settled"` // predictions whose tip is known, or no longer awaited
}

// Account says what became of the records of one topic:
// Read = Joined + Settling + Revising + Malformed + Duplicate + Unmatched + Waiting + Skipped.
type Account struct {
	Read      int64 `json:"read"`
	Joined    int64 `json:"joined"`
	Settling  int64 `json:"settling"` // fares that brought the tip of an earlier fare
	Revising  int64 `json:"revising"` // records that changed an earlier one
	Malformed int64 `json:"malformed"`
	Duplicate int64 `json:"duplicate"`
	Unmatched int64 `json:"unmatched"`
	Waiting   int64 `json:"waiting"`
	Skipped   int64 `json:"skipped,omitempty"` // tombstones, deletes, header lines and forgotten halves

	// Misplaced counts the records, whatever became of them, that reached
	// another shard than their medallion belongs to.
	Misplaced int64 `json:"misplaced,omitempty"`
}

// Rejected returns the number of records that were published as rejects.
func (a *Account) Rejected() int64 { return a.Malformed + a.Duplicate + a.Unmatched }

// Side returns the account of one topic.
func (l *Ledger) Side(side event.Side) *Account {
	if side == event.Trips {
		return &l.Trips
	}
	return &l.Fares
}

// Add adds another shard's ledger.
func (l *Ledger) Add(other Ledger) {
	l.Predictions += other.Predictions
	l.Settled += other.Settled
	for _, side := range event.Sides {
		a, b := l.Side(side), other.Side(side)
		a.Read += b.Read
		a.Joined += b.Joined
		a.Settling += b.Settling
		a.Revising += b.Revising
		a.Malformed += b.Malformed
		a.Duplicate += b.Duplicate
		a.Unmatched += b.Unmatched
		a.Waiting += b.Waiting
		a.Skipped += b.Skipped
		a.Misplaced += b.Misplaced
	}
}

// count enters a record that will not join.
func (a *Account) count(outcome event.Outcome) {
	switch outcome {
	case event.RecordMalformed:
		a.Malformed++
	case event.RecordDuplicate, event.RecordDiffering:
		a.Duplicate++
	case event.RecordUnmatched:
		a.Unmatched++
	case event.RecordRevising:
		a.Revising++
	default:
		a.Settling++
	}
}

// countRide enters a ride that has been predicted, with its two records, or with a sign of -1 takes it out.
func (l *Ledger) countRide(isSettled bool, sign int64) {
	l.Predictions += sign
	if isSettled {
		l.Settled += sign
	}
	for _, side := range event.Sides {
		l.Side(side).Read += sign
		l.Side(side).Joined += sign
	}
}

// Read returns the number of records read from both topics.
func (l *Ledger) Read() int64 { return l.Trips.Read + l.Fares.Read }
