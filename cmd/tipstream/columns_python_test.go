//go:build integration

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/event"
)

func TestPythonReadsAndRewritesOwnColumns(t *testing.T) {
	s := shellWithFleet(t)
	s.env = append(s.env, "TIPSTREAM_LAKE=lake")
	s.write("fleet.yaml", "join_on: ride_id\nfiles: {keep: [fleet]}\n")
	s.ok("generate", "--rides=300", "--out=old", "--start=2025-01-01")
	s.ok("score", "old")
	s.ok("score", "fleet.csv", withFleetFile)
	const own = `found = rows().to_pylist()
print(len(found), sorted((r["ride_id"], r["attributes"]) for r in found if r["ride_id"]))`
	const want = "302 [('R1', [('fleet', 'north')]), ('R2', None)]"
	assert.Equal(t, want, s.change(own))

	// A revision then reads Python's map, and copies it beside a column that is not ours.
	s.change(`from deltalake import Field
t.optimize.compact()
t.alter.add_columns([Field("note", "string")])
t.update({"note": "ride_id"})`)
	for _, ride := range ridesIn(t, s.path("lake")) {
		if ride.Trip.Medallion == "B" {
			ride.Trip.RideID, ride.Trip.Attributes = "R2", event.AttributesOf(map[string]string{"fleet": "south"})
			s.reviseTips(ride)
		}
	}
	assert.Equal(t, "302 [('R1', [('fleet', 'north')]), ('R2', [('fleet', 'south')])]", s.change(own))
	assert.Equal(t, "R1,north\nR2,south",
		s.ask("SELECT note, attributes['fleet'] FROM rides WHERE ride_id > '' ORDER BY 1"))
}
