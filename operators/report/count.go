package report

import "bytes"

// Change is a ride as it was counted, and as it is now. Either may be nil. Before must be as it was
// when it was added, in all that the [Catalogue] reads.
type Change struct{ Before, After *ride }

// Add counts a ride.
func (s *Set) Add(r *ride) { s.Count([]Change{{After: r}}) }

// Remove takes away a ride that was added.
func (s *Set) Remove(r *ride) { s.Count([]Change{{Before: r}}) }

// Count makes some changes, in their order. A hundred at once cost far less each than one.
func (s *Set) Count(changes []Change) {
	b := &s.batch
	b.ofRides, b.ofTrips = b.ofRides[:0], b.ofTrips[:0]
	for _, change := range changes {
		b.ofRides = change.appendTerms(b.ofRides)
		if change.Before == nil || change.After == nil || change.Before.Trip != change.After.Trip {
			b.ofTrips = change.appendTerms(b.ofTrips)
		}
	}
	for _, t := range s.tables {
		if t.tripsOnly {
			b.findRows(t, b.ofTrips)
		} else {
			b.findRows(t, b.ofRides)
		}
		t.add(b.found)
	}
}

// AddMissingMedallions counts rows that never became rides.
func (s *Set) AddMissingMedallions(vendor string, rows int64) {
	var r ride
	r.Trip.Vendor = vendor
	t := s.table(Quality)
	sums := t.sumsToChange(t.rowFor(t.appendKey(nil, &r)))
	sums[len(sums)-1].add(rows)
}

// term is a ride to add to a table, or with a sign of -1 to take away.
type term struct {
	ride *ride
	sign int64

	key  []byte
	hash uint32
	row  int32
}

func (c Change) appendTerms(terms []term) []term {
	if c.Before != nil {
		terms = append(terms, term{ride: c.Before, sign: -1})
	}
	if c.After != nil {
		terms = append(terms, term{ride: c.After, sign: 1})
	}
	return terms
}

// batch is the memory that [Set.Count] reuses.
type batch struct {
	ofRides, ofTrips []term
	found            []term // those that the current table takes, with their rows
	keys             []byte
}

// findRows takes each step for all the terms before the next. A large table is not in the processor's cache,
// and short loops let it wait for many rows at once.
func (b *batch) findRows(t *table, terms []term) {
	found, keys := b.found[:0], b.keys[:0]
	for i := range terms {
		if r := terms[i].ride; t.where == nil || t.where(r) {
			start := len(keys)
			keys = t.appendKey(keys, r)
			found = append(found, term{ride: r, sign: terms[i].sign, key: keys[start:], hash: hashOf(keys[start:])})
		}
	}
	for i := range found {
		found[i].row = t.index.Likeliest(found[i].hash)
	}
	for i := range found {
		if term := &found[i]; term.row == 0 || !bytes.Equal(t.keyOf(term.row), term.key) {
			term.row = t.rowFor(term.key)
		}
	}
	b.found, b.keys = found, keys
}

func (t *table) appendKey(b []byte, r *ride) []byte {
	for i := range t.by {
		b = t.by[i].append(b, r)
	}
	if t.detail != nil {
		b = t.detail.append(b, r)
	}
	return b
}

// add puts terms in their rows, a column at a time.
func (t *table) add(terms []term) {
	for i := range terms {
		term := &terms[i]
		t.sumsToChange(term.row)[0].add(term.sign)
		if t.published && (i == 0 || term.row != terms[i-1].row) {
			t.unpublished[term.row] = true
		}
	}
	first := 1 // of the column's sums
	for _, column := range t.columns {
		if column.sums == 0 {
			continue
		}
		for i := range terms {
			term := &terms[i]
			column.add(t.sumsOf(term.row)[first:][:column.sums], term.ride, term.sign)
		}
		first += column.sums
	}
}
