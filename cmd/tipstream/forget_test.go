package main

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

// The cab's medallion would be a wildcard in a subject. Neither it nor the licence repeats a few
// bytes of anything else, so a file of the state that has one has it whole, compressed or not.
const (
	goneCab, goneCabsEnd = "*.>QZXJKVWY", "QZXJKVWY"
	goneLicense          = "WQJZVXKG"
)

func recordOf(medallion, license string, minute int, more string) string {
	const record = `{"medallion":%q,"hack_license":%q,"pickup_datetime":"2013-01-01 15:%02d:00"%s}` + "\n"
	return fmt.Sprintf(record, medallion, license, minute, more)
}

// place is a line of forget's output.
type place struct {
	Outcome, Place, What string
	Count                int
}

// countsOf returns those of the places with an outcome, by the first word after "the" and what is counted.
func countsOf(t *testing.T, output, outcome string) map[string]int {
	counts := map[string]int{}
	for _, p := range decodeLines[place](t, output) {
		if p.Outcome == outcome {
			counts[strings.Fields(strings.TrimPrefix(p.Place, "the "))[0]+" "+p.What] = p.Count
		}
	}
	return counts
}

// filesWith lists the files under --data that have a text, also inside Parquet's pages. It leaves out Kafka's.
func (s *shell) filesWith(text string) (names []string) {
	s.t.Helper()
	require.NoError(s.t, filepath.WalkDir(s.path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			if path == s.path("data/kafka") {
				return fs.SkipDir
			}
			return err
		}
		content, err := os.ReadFile(path)
		if err == nil && strings.HasSuffix(path, ".parquet") {
			content = append(content, parquetValues(s.t, content)...)
		}
		if bytes.Contains(content, []byte(text)) {
			names = append(names, strings.TrimPrefix(path, s.dir))
		}
		return err
	}))
	return names
}

func parquetValues(t *testing.T, content []byte) (text []byte) {
	reader := parquet.NewReader(bytes.NewReader(content))
	defer reader.Close()
	rows := make([]parquet.Row, 1)
	for range reader.NumRows() {
		read, _ := reader.ReadRows(rows)
		require.Equal(t, 1, read)
		for _, value := range rows[0] {
			text = append(text, value.String()...)
		}
	}
	return text
}

func (s *shell) ridesInLake(address string, driver event.Driver) int64 {
	s.t.Helper()
	rides, err := lake.CountRides(s.t.Context(), s.path(address), driver)
	require.NoError(s.t, err)
	return rides
}

// sendEveryKind gives a cab a ride that is settled and revised, one that is open, a trip that waits,
// a duplicate and a malformed record: 9 records and 6 messages.
func (s *shell) sendEveryKind(medallion, license string) {
	record := func(minute int, more string) string { return recordOf(medallion, license, minute, more) }
	before := s.status()
	s.ends(0, s.pipe(record(1, "")+record(2, "")+record(3, "")+record(1, ""), "publish", "trips"))
	const fare = `,"payment_type":"CRD","fare_amount":10`
	tips := record(1, `,"tip_amount":1`) + record(1, `,"tip_amount":2`)
	s.ends(0, s.pipe(record(1, fare)+record(2, fare)+tips, "publish", "fares"))
	running, _ := embedded.Running(s.path("data"))
	s.brokers = broker.Config{Kafka: []string{running.Kafka}, NATS: running.NATS}
	s.produce(event.Fares, medallion, record(4, `,"fare_amount":"ten"`))
	s.awaitStatus(func(status stream.Status) bool { return status.Read() == before.Read()+9 })
}

func TestAForgottenDriverLeavesNoByteAndTheRestGoesOn(t *testing.T) {
	for flag, value := range map[string]string{"--medallion": " " + goneCab + " ", "--license": goneLicense} {
		t.Run(flag, func(t *testing.T) {
			s := newShell(t)
			s.env = append(s.env, "TIPSTREAM_DATA=data")
			run := []string{"run", "--shards=2", "--checkpoint-every=100ms", "--lake-every=100ms"}
			server := s.serve(run...)
			s.sendEveryKind("7A21", "D1")
			s.sendEveryKind(goneCab, goneLicense)
			s.sendEveryKind("7A22", "D1")
			assert.Contains(t, s.fails(1, "forget", flag, value, "--yes"), "stop every worker")
			s.interrupt(0, server)
			whole := storedOutput(t, s.path("data"))

			want := map[string]int{
				"stream predictions, settlements and revisions": 4, "stream rejects": 2,
				"state rides": 2, "state waiting trips and fares": 1, "lake rides": 1,
			}
			preview := s.ends(1, s.start("forget", flag, value))
			assert.Contains(t, preview.stderr.String(), "add --yes")
			assert.Subset(t, countsOf(t, preview.stdout.String(), "would remove"), want)
			for _, part := range []string{"/nats/jetstream/$G/streams/TAXI/", "/TAXI_CHECKPOINTS/", "/state/", "/lake/"} {
				assert.Contains(t, strings.Join(s.filesWith(goneLicense), " "), part, "the search can find it")
			}

			output := s.ok("forget", flag, value, "--yes")
			assert.Subset(t, countsOf(t, output, "removed"), want)
			assert.Contains(t, output, `"out of reach","place":"Kafka: taxi.trips and taxi.fares"`)
			assert.Empty(t, s.filesWith(goneCabsEnd))
			assert.Empty(t, s.filesWith(goneLicense))
			left := storedOutput(t, s.path("data"))
			assert.Len(t, left, len(whole)-6)
			assert.EqualValues(t, 2, s.status().Lake.Rides)
			assert.Len(t, decodeLines[event.Reject](t, s.ok("rejects", "list", "--since=1h")), 4)
			assert.Contains(t, s.fails(1, "ride", goneCab, goneLicense, "2013-01-01 15:01:00"), "not remembered")
			assert.Equal(t, []string{`{"medallion":"7A21","trips":2}` + "\n", `{"medallion":"7A22","trips":2}` + "\n"},
				sortedLines(s.ok("report", "busy-medallions", "--min=0")))

			// The others' rides take their later records, and a new lake reads across the holes.
			server = s.serve(append(run, "--lake=data/second", "--accept=lake")...)
			const tipped = `,"fare_amount":10,"tip_amount":3`
			s.ends(0, s.pipe(recordOf("7A21", "D1", 2, tipped)+recordOf("7A22", "D1", 3, tipped), "publish", "fares"))
			s.awaitStatus(func(status stream.Status) bool { return status.Read() == 29 })
			s.interrupt(0, server)
			status := s.status()
			assert.Equal(t, operators.Ledger{
				Trips:       operators.Account{Read: 12, Joined: 7, Duplicate: 3, Waiting: 1, Skipped: 1},
				Fares:       operators.Account{Read: 17, Joined: 7, Settling: 4, Revising: 3, Malformed: 3},
				Predictions: 7, Settled: 6,
			}, status.Ledger)
			require.EqualValues(t, 2, status.Incidents.Count, "forget and --accept: %+v", status.Incidents)
			assert.Contains(t, status.Incidents.Latest[0].What, "removes 3 rides of a driver")
			assert.EqualValues(t, 2, s.ridesInLake("data/lake", event.Driver{License: "D1"}))
			assert.EqualValues(t, 4, s.ridesInLake("data/second", event.Driver{License: "D1"}))
			assert.Empty(t, s.filesWith(goneCabsEnd), "nothing has come back from Kafka")

			// The first lake is no longer the pipeline's.
			again := s.ends(1, s.start("forget", flag, value, "--yes", "--lake=data/lake")).stdout.String()
			assert.Contains(t, again, `"missed","place":"the lake `+s.path("data/second"))
			assert.Zero(t, countsOf(t, again, "removed")["state rides"])
		})
	}
}

func TestForgettingInFilesThatWereReplayedOrScored(t *testing.T) {
	s := newShell(t)
	const whole = `,"trip_distance":1,"fare_amount":10,"tip_amount":1`
	s.write("rides.jsonl",
		recordOf("123", "D1", 1, whole)+recordOf("7A21", "D1", 2, whole)+recordOf("123", "D2", 3, whole))
	assert.Contains(t, s.fails(2, "forget", "--data=data", "--medallion= "), "stands for no value")
	assert.Contains(t, s.fails(1, "forget", "--data=data", "--medallion=123"), "no pipeline, lake or sink")

	refused := s.ends(1, s.start("forget", "--data=data", "--medallion=123", "--lake=azblob://rides/lake?sig=hunter2"))
	assert.Contains(t, refused.stdout.String(), `"missed","place":"the lake azblob://rides/lake"`)
	assert.NotContains(t, refused.stdout.String()+refused.stderr.String(), "hunter2")

	s.ok("score", "rides.jsonl", "--data=scored", "--lake")
	output := s.ok("forget", "--data=scored", "--medallion=123.0", "--yes")
	assert.Equal(t, map[string]int{"lake rides": 2}, countsOf(t, output, "removed"))
	assert.EqualValues(t, 1, s.ridesInLake("scored/lake", event.Driver{Medallion: "123", License: "D1"}))

	s.ok("run", "rides.jsonl", "--data=data")
	s.ok("forget", "--data=data", "--medallion=123", "--yes")
	s.ok("run", "rides.jsonl", "--data=data", "--out=left.jsonl")
	left := decodeLines[event.Prediction](t, s.read("left.jsonl"))
	require.Len(t, left, 1)
	assert.Equal(t, "7A21", left[0].Trip.Medallion)

	s.ok("pipeline", "delete", "taxi", "--data=data", "--yes")
	s.ok("run", "rides.jsonl", "--data=data")
	output = s.ok("forget", "--data=data", "--medallion=7A21", "--yes")
	assert.Contains(t, output, `"out of reach","place":"the lake data/lake"`, "the deleted pipeline's")
	assert.NotContains(t, output, `"out of reach","place":"the lake data/lakes/taxi"`)
	assert.NotContains(t, output, "was killed")
}

func TestForgettingByRideIDTakesTheRecordsThatNameNoDriver(t *testing.T) {
	s := newShell(t)
	s.write("tipstream.yaml", "join_on: ride_id\n")
	s.env = append(s.env, "TIPSTREAM_DATA=data", "TIPSTREAM_CONFIG=tipstream.yaml")
	server := s.serve("run")
	trip := func(ride, medallion string) string { return recordOf(medallion, "D1", 1, `,"ride_id":"`+ride+`"`) }
	fare := func(ride string) string { return `{"ride_id":"` + ride + `","fare_amount":10,"tip_amount":1}` + "\n" }
	s.ends(0, s.pipe(trip("BECAMEHIS", "7A21")+trip("WASHIS", goneCab), "publish", "trips"))
	s.ends(0, s.pipe(fare("BECAMEHIS")+fare("BECAMEHIS")+fare("WASHIS"), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Read() == 5 })
	s.ends(0, s.pipe(trip("BECAMEHIS", goneCab)+trip("WASHIS", "7A21"), "publish", "trips"))
	s.awaitStatus(func(status stream.Status) bool { return status.Read() == 7 })
	s.interrupt(0, server)

	s.ok("forget", "--medallion", goneCab, "--yes")
	assert.Empty(t, s.filesWith(goneCabsEnd))
	assert.Empty(t, s.filesWith("BECAMEHIS"))
	assert.Contains(t, s.ok("ride", "WASHIS"), `"medallion":"7A21"`)
	assert.EqualValues(t, 1, s.ridesInLake("data/lake", event.Driver{Medallion: "7A21"}))
}

func (s *shell) unzip(name string) {
	archive, err := zip.OpenReader(name)
	require.NoError(s.t, err)
	defer archive.Close()
	require.NoError(s.t, os.CopyFS(s.dir, archive))
}

// See TestWhatEarlierReleasesStoredStillOpens for what the archives hold.
func TestWhatEarlierReleasesStoredCanBeReshardedAndForgotten(t *testing.T) {
	for _, name := range []string{"format1.zip", "format2.zip"} {
		for _, first := range []string{"reshard", "forget"} {
			t.Run(name+" "+first, func(t *testing.T) {
				s := newShell(t)
				s.env = append(s.env, "TIPSTREAM_DATA=data")
				s.unzip("testdata/" + name)
				cab := decodeLines[event.Prediction](t, firstPrediction(t, s.path("data")))[0].Trip.Medallion
				commands := [][]string{{"pipeline", "reshard", "--shards=3"}, {"forget", "--medallion", cab, "--yes"}}
				if first == "forget" {
					commands[0], commands[1] = commands[1], commands[0]
				}
				forgotten := s.ridesInLake("data/lake", event.Driver{Medallion: cab})
				require.NotZero(t, forgotten)
				for _, command := range commands {
					s.ok(command...)
				}
				assert.Empty(t, s.filesWith(cab))

				server := s.serve("run", "--window=1000000h")
				s.ends(0, s.pipe(aFare[:len(aFare)-1]+`,"tip_amount":1}`, "publish", "fares"))
				s.awaitStatus(func(status stream.Status) bool { return status.Settled == 21 })
				assert.NotContains(t, s.interrupt(0, server).stderr.String(), "WARN")
				status := s.status()
				assert.Len(t, status.Shards, 3)
				assert.Equal(t, 21-forgotten, status.Lake.Rides)
				assert.Contains(t, s.ok("report", "trips-by-cab-type"), `"trips":21`)
			})
		}
	}
}

func firstPrediction(t *testing.T, dir string) string {
	for _, message := range storedOutput(t, dir) {
		if strings.Contains(message.Subject, ".predictions.") {
			return string(message.Data)
		}
	}
	return ""
}

// See TestAFolderThatAnEarlierReleaseWasKilledInGoesOnWhole for what the archive holds.
func TestAPipelineThatWasKilledMustRunOnceBeforeItIsRewritten(t *testing.T) {
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=data")
	s.unzip("testdata/killed1.zip")
	assert.Contains(t, s.fails(1, "pipeline", "reshard", "--shards=2"), "has not been stopped cleanly")
	assert.Contains(t, s.fails(1, "forget", "--medallion=K00", "--yes"), "has not been stopped cleanly")

	run := []string{"run", "--window=1000000h", "--tip-wait=1000000h"}
	server := s.serve(run...)
	s.ends(0, s.pipe(aTrip, "publish", "trips"))
	s.awaitStatus(func(status stream.Status) bool { return status.Trips.Read == 19 && status.Lag == 0 })
	s.interrupt(0, server)
	assert.Contains(t, s.ok("pipeline", "reshard", "--shards=2"), `"waiting_halves":13,"open_rides":6`)
	s.ok("forget", "--medallion=K01", "--yes")

	server = s.serve(run...)
	var tips strings.Builder
	for n := 2; n < 24; n++ {
		if _, tippedFare := killedRide(n); n%4 == 1 || n%4 == 2 {
			tips.WriteString(tippedFare)
		}
	}
	s.ends(0, s.pipe(tips.String(), "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Settled == 18 })
	assert.NotContains(t, s.interrupt(0, server).stderr.String(), "WARN")
	assert.EqualValues(t, 17, s.status().Lake.Rides)
}
