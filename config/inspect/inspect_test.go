package inspect_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/config/inspect"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

func inspector(t *testing.T, flags config.Flags, text string) *inspect.Inspector {
	file, err := flags.Parse("tipstream.yaml", []byte(text))
	require.NoError(t, err)
	return &inspect.Inspector{File: &file, Flags: flags, Shown: 2}
}

func inspectFiles(t *testing.T, in *inspect.Inspector, contents ...string) *inspect.Report {
	var paths []string
	for _, content := range contents {
		paths = append(paths, filepath.Join(t.TempDir(), "rides"))
		require.NoError(t, os.WriteFile(paths[len(paths)-1], []byte(content), 0o600))
	}
	inputs, err := ingest.Open(t.Context(), paths, ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	report, err := in.Files(t.Context(), inputs.Sources)
	require.NoError(t, err)
	return report
}

func guesses(source *inspect.Source) map[string]string {
	byField := map[string]string{}
	for _, guess := range source.Guesses {
		byField[guess.Field] = guess.Expression
	}
	return byField
}

func TestAFileThatNeedsNothing(t *testing.T) {
	const rides = "tpep_pickup_datetime,trip_distance,fare_amount,weather\n" +
		"2025-02-03 18:30:00,1,6,wet\n2025-02-03 18:31:00,1,7,\n2025-02-03 18:32:00,1,8,\n2025-02-03 18:33:00,1,free,\n"
	report := inspectFiles(t, inspector(t, config.Flags{}, ""), rides, rides)
	require.Len(t, report.Sources, 1)
	source := report.Sources[0]
	assert.Equal(t, []int{1, 4, 3}, []int{source.Alike, source.Sampled, source.Readable})
	require.Len(t, source.Records, 3)
	assert.Contains(t, string(source.Records[0].Read), `"fare_amount":6.00`)
	assert.Equal(t, inspect.Record{Place: "line 5", Error: `fare_amount: "free" is not a number`}, source.Records[2])
	assert.Equal(t, []inspect.Field{{Name: "weather", Example: "wet"}}, source.LeftOut)
	assert.Empty(t, source.Missing)
	assert.Contains(t, source.Optional, "tip_amount")
	assert.Nil(t, source.Drafted)
	assert.Regexp(t, `^(#.*\n)+$`, report.PipelineFile)
}

func TestGuessesOfFiles(t *testing.T) {
	for content, want := range map[string]map[string]string{
		"Trip ID;Taxi ID;Trip Start Timestamp;Fare;Extras;Trip Total;Pickup Centroid Latitude;Pickup Community Area\n" +
			"a1;t9;03/14/2019 08:00:00 AM;7.25;1;9;41.9;8\n": {
			"medallion": `$env["Taxi ID"]`, "pickup_datetime": `$env["Trip Start Timestamp"]`, "surcharge": "Extras",
			"total_amount": `$env["Trip Total"]`, "pickup_latitude": `$env["Pickup Centroid Latitude"]`,
		},
		"start_place,startTime,distanceMeters,duration_min,tip_cents,price_cents,pasenger_count,driver_rating\n" +
			"Soho,2025-02-03 18:30:00,1200,7.5,100,950,2,5\n": {
			"pickup_datetime": "startTime", "trip_distance": "distanceMeters / 1609.344", "passenger_count": "pasenger_count",
			"trip_time_in_secs": "duration_min * 60", "tip_amount": "tip_cents / 100", "fare_amount": "price_cents / 100",
		},
		"\"start\x1b: #\",'price',from\n2025-02-03 18:30:00,9,Soho\n": {
			"pickup_datetime": `$env["start\x1b: #"]`, "fare_amount": `$env["'price'"]`,
		},
	} {
		report := inspectFiles(t, inspector(t, config.Flags{}, ""), content)
		source := report.Sources[0]
		assert.Equal(t, want, guesses(source))
		assert.Contains(t, source.Missing, "pickup_datetime")
		assert.NotContains(t, report.PipelineFile, "\x1b")
		require.NotNil(t, source.Drafted, report.PipelineFile)
		assert.Equal(t, 1, source.Drafted.Readable, "%v", source.Drafted)
	}
}

func TestAnExpressionThatReadsNothingIsNamed(t *testing.T) {
	in := inspector(t, config.Flags{}, `files: {fields: {payment_type: "CRD", cab_type: '"green"'}}`)
	source := inspectFiles(t, in, "pickup,fare\n2025-02-03 18:30:00,9\n").Sources[0]
	assert.Equal(t, []string{"payment_type: `CRD` (tipstream.yaml:1)"}, source.Idle)
}

func TestAFileWithNoFareIsNotTakenForTrips(t *testing.T) {
	source := inspectFiles(t, inspector(t, config.Flags{}, ""), "id,pickup,distance\n1,2025-02-03 18:30:00,9\n").Sources[0]
	assert.Equal(t, []string{"fare_amount"}, source.Missing)
	assert.Contains(t, source.Error, "no fare_amount")
	assert.Empty(t, source.Guesses)
}

func TestFilesShareOneMapping(t *testing.T) {
	report := inspectFiles(t, inspector(t, config.Flags{}, ""),
		"booking_ref,started,miles\nb1,2025-02-03 18:30:00,2\n", "booking,price\nb1,9\n")
	assert.Contains(t, report.PipelineFile, "join_on: ride_id # a guess\n")
	assert.Contains(t, report.PipelineFile, "ride_id: booking_ref ?? booking # a guess\n")
	for i, holds := range []string{"trips", "fares"} {
		assert.Equal(t, holds, report.Sources[i].Holds)
		assert.Equal(t, 1, report.Sources[i].Drafted.Readable, "%v", report.Sources[i].Drafted)
	}
}

func TestTheDraftKeepsThePresentFileAndTakesInTheFlags(t *testing.T) {
	const present = "# ours\ntrips: &both {keep: [fleet]}\nfiles: *both\nattributes:\n  long: trip_distance > 10 # miles\n"
	in := inspector(t, config.Flags{Times: decode.UTC, TimeZone: event.NewYork}, present)
	report := inspectFiles(t, in, "started,fare,fleet\n2025-02-03 18:30:00,9,north\n")
	assert.Equal(t, `# ours
trips: {keep: [fleet]}
files:
  keep: [fleet]
  times: utc
  fields:
    pickup_datetime: started # a guess
attributes:
  long: trip_distance > 10 # miles
time_zone: America/New_York
`, report.PipelineFile)
	assert.Contains(t, string(report.Sources[0].Drafted.Records[0].Read), `"2025-02-03 13:30:00"`)
}

func TestTopics(t *testing.T) {
	brokers := testbed.Embedded(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers.Kafka...))
	require.NoError(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	topics := map[string][]string{
		"rides.v1": {`{"old":1}`, `{"trip":{"id":7,"cab":{"id":"A","colour":"red"}},"started_at":1738607400,"km":2}`},
		"payments": {`{"op":"c","source":{"lsn":1},"after":{"id":1,"trip":7,"cents":950,"method":"card"}}`, ""},
		"wrapped":  {`{"id":"e1","data":{"tpep_pickup_datetime":"2025-02-03 18:30:00","distance":1,"fare_amount":9}}`},
		"lines":    {"A,2025-02-03 18:30:00,9"},
		"empty":    nil,
	}
	for name, values := range topics {
		_, err := admin.CreateTopic(t.Context(), 2, 1, nil, name)
		require.NoError(t, err)
		for _, value := range values {
			record := &kgo.Record{Topic: name, Key: []byte("k")}
			if value != "" {
				record.Value = []byte(value)
			}
			require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
		}
	}
	look := func(text string, names ...string) *inspect.Report {
		in := inspector(t, config.Flags{}, text)
		in.Brokers = brokers
		in.Brokers.TripsTopic, in.Brokers.FaresTopic = in.File.Topics[0].Name, in.File.Topics[1].Name
		report, err := in.Topics(t.Context(), names)
		require.NoError(t, err)
		return report
	}

	report := look("", "payments", "rides.v1")
	assert.Contains(t, report.PipelineFile, `join_on: ride_id # a guess
trips:
  topic: rides.v1
  fields:
    medallion: trip.cab.id # a guess
    pickup_datetime: started_at # a guess
    trip_distance: km / 1.609344 # a guess
fares:
  topic: payments
  fields:
    payment_type: method # a guess
    fare_amount: cents / 100 # a guess
    ride_id: trip # a guess
`)
	again := look(report.PipelineFile)
	assert.Equal(t, report.PipelineFile, again.PipelineFile)
	trips, fares := again.Sources[0], again.Sources[1]
	assert.Equal(t, []int{2, 1, 1, 1}, []int{trips.Sampled, trips.Readable, fares.Sampled, fares.Readable})
	assert.Contains(t, string(trips.Records[0].Read), `"ride_id":"7"`, "the newest comes first")
	assert.Equal(t, []inspect.Field{{Name: "trip.cab.colour", Example: "red"}, {Name: "old", Example: "1"}}, trips.LeftOut)
	assert.Contains(t, look(report.PipelineFile, "wrapped").Sources[0].Note, "not in the pipeline file")

	whole := look("", "wrapped")
	assert.Equal(t, "whole rides", whole.Sources[0].Holds)
	assert.Equal(t, "data.fare_amount", guesses(whole.Sources[0])["fare_amount"])
	assert.Equal(t, 1, look(whole.PipelineFile).Sources[0].Readable)
	assert.Contains(t, look("", "lines").PipelineFile, "format: csv # a guess\n  columns: [column1, column2, column3]")
	assert.Zero(t, look("", "empty").Sources[0].Sampled)

	in := inspector(t, config.Flags{}, "")
	in.Brokers = brokers
	_, err = in.Topics(t.Context(), []string{"absent"})
	require.ErrorIs(t, err, broker.ErrNoTopic)
	listed, err := admin.ListTopics(t.Context())
	require.NoError(t, err)
	assert.Len(t, listed, len(topics))
	groups, err := admin.ListGroups(t.Context())
	require.NoError(t, err)
	assert.Empty(t, groups)
}
