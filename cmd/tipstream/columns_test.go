package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream"
)

const (
	fleetFile = "time_zone: Asia/Tokyo\njoin_on: ride_id\nfiles: {keep: [fleet]}\nattributes: {long: trip_distance > 10}\n"
	fleetRows = "ride_id,medallion,hack_license,pickup_datetime,trip_distance,fare_amount,tip_amount,payment_type,fleet\n" +
		"R1,A,D1,2025-01-01 10:00:00,12,30,5,CRD,north\n" +
		"R2,B,D1,2025-01-01 11:00:00,1,6,1,CRD,\n"
	withFleetFile = "--config=fleet.yaml"
)

func shellWithFleet(t *testing.T) *shell {
	needSQL(t)
	s := newShell(t)
	s.write("fleet.yaml", fleetFile)
	s.write("fleet.csv", fleetRows)
	return s
}

func headerOf(csv string) string {
	header, _, _ := strings.Cut(csv, "\n")
	return header
}

func TestOutputsHaveOwnColumnsOnlyIfTheFileAsks(t *testing.T) {
	s := shellWithFleet(t)
	assert.Regexp(t, `,revision$`, headerOf(s.ok("score", "fleet.csv", "--format=csv")))
	assert.NotContains(t, s.ok("convert", "fleet.csv", "--format=csv"), "ride_id")
	s.write("keep.yaml", "files: {keep: [fleet]}\n")
	assert.Regexp(t, `,revision,attributes$`, headerOf(s.ok("score", "fleet.csv", "--format=csv", "--config=keep.yaml")))

	for _, command := range []string{"score", "run", "convert"} {
		s.ok(command, "fleet.csv", withFleetFile, "--out=out.parquet")
		assert.Equal(t, "R1,north\nR2,",
			s.ask("SELECT ride_id, attributes['fleet'] FROM 'out.parquet' ORDER BY 1"), command)
	}
	// The pipeline has these rides, and knows them by their duplicates.
	s.write("again.csv", fleetRows+"R3,C,D1,2025-01-01 12:00:00,1,6,1,CRD,south\n")
	s.ok("run", "again.csv", withFleetFile, "--out=out.csv")
	assert.Equal(t, 4, strings.Count(s.read("out.csv"), "\n"))
	assert.Contains(t, s.read("out.csv"), `,R1,"{""fleet"":""north"",""long"":""true""}"`+"\n")
	assert.Contains(t, s.ok("score", "fleet.csv", withFleetFile), `"ride_id":"R2","attributes":{"long":"false"}}`)
}

func TestALakeGainsOwnColumnsAndKeepsItsZone(t *testing.T) {
	s := shellWithFleet(t)
	s.ok("generate", "--rides=300", "--out=old")
	s.ok("score", "old", "--lake", "--time-zone=Asia/Tokyo")
	assert.Regexp(t, `,revision$`, headerOf(s.ok("sample", "--format=csv")))
	const fleets = "SELECT attributes['fleet'], count(*), count(ride_id) FROM rides GROUP BY 1 ORDER BY 1"
	assert.Equal(t, ",300,0", s.ask(fleets, withFleetFile))

	s.ok("score", "fleet.csv", "--lake", withFleetFile)
	assert.Equal(t, "north,1,1\n,301,1", s.ask(fleets))
	assert.Contains(t, s.ok("sample", "--by=attributes.fleet"),
		`"ride_id":"R1","attributes":{"fleet":"north","long":"true"}}`)
	more := fleetRows
	for n := range 300 {
		more += fmt.Sprintf("N%d,C,D1,2025-01-02 12:%02d:00,1,%d,%d,CRD,south\n", n, n/5, 6+n%20, n%4)
	}
	s.write("again.csv", more)
	again := s.ends(0, s.start("score", "again.csv", "--lake", withFleetFile))
	assert.Contains(t, again.stderr.String(), "2 of these rides were already in the lake")
	s.ok("train", "--kind=linear", "--features=fare_amount", "--out=model.json")

	const zone = "SELECT current_setting('TimeZone')"
	assert.Equal(t, "Asia/Tokyo", s.ask(zone))
	assert.Equal(t, "Europe/Paris", s.ask(zone, "--time-zone=Europe/Paris"))
	assert.Equal(t, "Asia/Tokyo", s.ask(zone+" FROM rides LIMIT 1", "--time-zone=Europe/Paris"))
	for _, writer := range [][]string{{"score", "old", "--lake"}, {"run", "old"}} {
		assert.Contains(t, s.fails(1, writer...), "its times are in Asia/Tokyo, and these rides' are in America/New_York")
	}
}

func TestARideWithAnIDIsShownWithoutThePipelineFile(t *testing.T) {
	s := shellWithFleet(t).withBrokers()
	worker := s.serve("run", withFleetFile, "--lake-every=100ms")
	const key = `"ride_id":"R1","pickup_datetime":"2025-01-01 10:00:00"`
	s.produce(event.Trips, "R1", `{`+key+`,"medallion":"A","trip_distance":1}`)
	s.produce(event.Fares, "R1", `{`+key+`,"fare_amount":10,"tip_amount":2,"payment_type":"CRD"}`)
	s.awaitStatus(func(status stream.Status) bool { return status.Lake != nil && status.Lake.Rides == 1 })

	for _, config := range []string{"--count=1", withFleetFile} {
		rows := s.ok("subscribe", "--count=1", "--format=csv", config)
		assert.Regexp(t, `,revision,ride_id,attributes\n.*,R1,"{""long"":""false""}"\n$`, rows)
	}
	assert.Regexp(t, `ride_id +attributes\n.* R1 +{"long":"false"}\n$`, s.ok("subscribe", "--count=1", "--format=table"))
	assert.Contains(t, s.ok("ride", "R1", "--format=csv"), "ride_id,R1\nattributes,")
	assert.Contains(t, s.fails(2, "ride", "A", "D", "2025-01-01 10:00:00"), "joins on ride_id")
	assert.Contains(t, s.fails(1, "ride", "R1", "--time-zone=UTC"), "the pipeline's time zone is Asia/Tokyo")

	s.produce(event.Trips, "R1", `{`+key+`,"medallion":"B","hack_license":"D2","trip_distance":11}`)
	s.ok("subscribe", "revised", "--count=1")
	s.interrupt(0, worker)
	assert.Equal(t, "R1,B,D2,true,1",
		s.ask("SELECT ride_id, medallion, hack_license, attributes['long'], revision FROM rides"))
	assert.Contains(t, s.ok("ride", "R1", withFleetFile), `"attributes":{"long":"true"}`)
}

func TestSubscribeSaysIfItsHeaderLacksAColumn(t *testing.T) {
	s := newShell(t).withBrokers()
	s.write("keep.yaml", "files: {keep: [fleet]}\n")
	s.write("rides.csv", "pickup_datetime,fare_amount,fleet\n2025-01-01 10:00:00,5,\n")
	s.write("later.csv", "pickup_datetime,fare_amount,fleet\n2025-01-02 10:00:00,5,north\n")
	s.ok("run", "rides.csv", "--config=keep.yaml")
	s.ok("run", "later.csv", "--config=keep.yaml")
	without := s.ends(0, s.start("subscribe", "--count=2", "--format=csv"))
	assert.Contains(t, without.stderr.String(), "later rides have attributes, which the header lacks")
	assert.Contains(t, s.ok("subscribe", "--count=2", "--format=csv", "--config=keep.yaml"), `"{""fleet"":""north""}"`)
}
