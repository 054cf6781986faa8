package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

const example = `
time_zone: America/Chicago
join_on: ride_id
trips:
  topic: fleet.trips
  format: json
  fields:
    ride_id: trip_id
    medallion: cab.id
    pickup_datetime: started_at
    trip_distance: km / 1.609344
  keep: [fleet]
fares:
  topic: billing.public.payments
  times: wall
  fields:
    ride_id: trip
    fare_amount: cents / 100
    payment_type: 'method in ["visa", "amex"] ? "CRD" : "CSH"'
files:
  fields: {pickup_datetime: TRIP_START_TIMESTAMP, fare_amount: FARE, tip_amount: TIPS}
lookups:
  garages: {file: garages.csv, key: medallion}
attributes:
  garage: garages[medallion]?.name
  long: trip_distance > 10
`

// write makes a pipeline file, with some lookups beside it.
func write(t testing.TB, text string) (path string) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"tipstream.yaml": text,
		"garages.csv":    "medallion,name\n7A21,Queens\n9B,Bronx\n",
		"semicolons.csv": "\ufeffMedallion;Name\r\n7A21;\"Queens\"\r\n",
		"garages.jsonl":  `{"medallion":"9B"}` + "\n" + `{"name":"Queens","medallion":"7A21"}`,
		"one.csv":        "medallion\n7A21\n",
		"twice.csv":      "medallion,name\n1,a\n1.0,b\n",
		"blank.csv":      "medallion,name\n,a\n",
		"ragged.csv":     "medallion,name\n1,a,b\n",
		"header.csv":     "medallion,name\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return filepath.Join(dir, "tipstream.yaml")
}

func load(t testing.TB, flags config.Flags, text string) config.File {
	t.Helper()
	file, err := flags.Load(write(t, text))
	require.NoError(t, err)
	return file
}

func half(t *testing.T, file config.File, side event.Side, value string) string {
	t.Helper()
	read, err := file.Topics[side].NewDecoder(decode.ScopeOf(side)).Decode(t.Context(), []byte(value))
	require.NoError(t, err)
	return string(read.AppendHalf(nil, side))
}

const theirTrip = `{"trip_id":"007","cab":{"id":"7A21"},"started_at":"2025-02-03 18:30:00",` +
	`"km":"3.218688","fleet":"north"}`

func TestTheExample(t *testing.T) {
	file, err := config.Load(write(t, example))
	require.NoError(t, err)
	assert.Equal(t, "America/Chicago", file.TimeZone)
	assert.Equal(t, "billing.public.payments", file.Topics[event.Fares].Name)
	assert.Equal(t, decode.Wall, file.Topics[event.Fares].Times)
	assert.Equal(t, decode.JoinKey{"ride_id"}, file.Files.JoinOn)
	assert.Equal(t, []string{"ride_id", "attributes"}, file.OwnColumns())
	assert.JSONEq(t,
		`{"ride_id":"007","medallion":"7A21","pickup_datetime":"2025-02-03 18:30:00","trip_distance":2,
		"attributes":{"fleet":"north"}}`,
		half(t, file, event.Trips, theirTrip))
	assert.JSONEq(t, `{"ride_id":"007","fare_amount":12.5,"payment_type":"CRD"}`,
		half(t, file, event.Fares, `{"trip":"007","cents":1250,"method":"amex"}`))
}

func TestFilesThatSayNothing(t *testing.T) {
	for _, text := range []string{
		"", "# a comment\n", "---\n", "trips:\nfares: {}\nattributes:\n", "trips: {format: json, topic: a}",
		"join_on: [pickup_datetime, medallion, hack_license]",
	} {
		file := load(t, config.Flags{}, text)
		assert.Empty(t, file.OwnColumns(), text)
		assert.Empty(t, file.Digest(), text)
	}
}

func TestEachMistakeNamesItsPlace(t *testing.T) {
	var many []string
	for i := range event.MaxAttributes {
		many = append(many, fmt.Sprint("f", i))
	}
	lookup := func(file string) string { return "lookups:\n  g: {file: " + file + ", key: medallion}" }
	for _, c := range [][2]string{
		{"timezone: UTC", "1: timezone: unknown key: did you mean time_zone?"},
		{"\ntrips:\n  feilds: {}", "3: trips.feilds: unknown key: did you mean fields?"},
		{"files: {topic: a}", "1: files.topic: unknown key: choose from times, date_order, fields, keep"},
		{"reports:\n  - name: a", "1: reports: this release has only the built-in reports"},
		{"time_zone: Chicago", `1: time_zone: "Chicago" is not a time zone`},
		{"join_on: trip_id", `1: join_on: "trip_id" is not one of our key fields`},
		{"join_on: [ride_id, ride_id]", `1: join_on: "ride_id" is there twice`},
		{"- a", "1: expected lines of key: value"},
		{"trips: {}\ntrips: {}", "2: trips: it is already set on line 1"},
		{"trips: {}\n---\nfares: {}", "2: a second YAML document"},
		{"fares:\n  fields:\n    payment_type: a ? \"CRD\" : \"CSH\"", "3: not YAML: "},
		{"trips: {topic: a b}", `1: trips.topic: the topic "a b" must be`},
		{"trips: {format: jsno}", `1: trips.format: it cannot be "jsno": did you mean json?`},
		{"trips: {times: local}", `1: trips.times: it cannot be "local": choose from wall, utc`},
		{"trips: {columns: [a]}", "1: trips.columns: it needs format: csv"},
		{"trips: {message: A, format: avro}", "1: trips.message: it needs format: protobuf"},
		{"trips: {schema: none.avsc, format: avro}", "1: trips.schema: stat "},
		{"trips: {keep: {a: b}}", "1: trips.keep: expected a list of names"},
		{"trips:\n  fields:\n    medalion: a", "3: trips.fields.medalion: not one of our fields: did you mean medallion?"},
		{"trips: {fields: {km: trip_distance}}", "1: trips.fields.km: not one of our fields: ours is on the left"},
		{"trips: {fields: {fare_amount: a}}", "1: trips.fields.fare_amount: a trip has no such field: move it under fares"},
		{"trips: {fields: {ride_id: a}}", "1: trips.fields.ride_id: it counts only as the key"},
		{"trips: {fields: {medallion: }}", "1: trips.fields.medallion: it needs a field's name"},
		{"trips: {fields: {medallion: [a]}}", "1: trips.fields.medallion: expected one value"},
		{"trips: {fields: {trip_distance: km /}}", "1: trips.fields.trip_distance: the expression ends too soon"},
		{"attributes:\n  a: ! synthetic", "2: attributes.a: YAML takes a leading ! for a tag"},
		{"attributes: {a: predicted_tip > 1}", "1: attributes.a: predicted_tip is not known yet"},
		{"attributes: {a: trip_distanse}", `1: attributes.a: "trip_distanse" is not a column of a ride, a kept field`},
		{"attributes: {a: dropoff_datetime - pickup_datetime}", "1: attributes.a: a time is not a number"},
		{"trips: {keep: [a]}\nattributes: {a: upper(a)}", "2: attributes.a: a field of this name is kept"},
		{"trips: {keep: [" + strings.Join(many, ",") + "]}\nattributes: {a: 1}", `2: attributes.a: "a" is one too many`},
		{"trips: {topic: t, times: utc}\nfares: {topic: t, times: wall}", "2: fares.times: trips and fares are one topic"},
		{
			"trips: {topic: t, fields: {medallion: a}}\nfares: {topic: t, fields: {medallion: b}}",
			"2: fares.fields.medallion: trips and fares are one topic, so this must agree with trips.fields.medallion on line 1",
		},
		{"lookups: {my-garages: {file: garages.csv, key: name}}", "1: lookups.my-garages: a lookup's name must be"},
		{"lookups: {g: {file: garages.csv}}", "1: lookups.g: it needs a file and a key"},
		{"lookups: {g: {file: garages.csv, key: cab}}", `1: lookups.g: garages.csv:2: the key "cab" is not among`},
		{lookup("none.csv") + "\nattributes: {a: 'g[medallion].name'}", "2: lookups.g: stat none.csv"},
		{lookup("twice.csv"), `2: lookups.g: twice.csv:3: the key "1" is there twice`},
		{lookup("blank.csv"), "2: lookups.g: blank.csv:2: the row has no key"},
		{lookup("ragged.csv"), "2: lookups.g: ragged.csv:2: 3 fields, where the header has 2"},
		{lookup("header.csv"), "2: lookups.g: header.csv has no rows"},
		{lookup("garages.csv") + "\nattributes: {a: 'g[medallion].nmae'}", `3: attributes.a: the lookup has no column`},
	} {
		path := write(t, c[0])
		_, err := config.Load(path)
		require.Error(t, err, c[0])
		message := strings.ReplaceAll(err.Error(), filepath.Dir(path)+string(filepath.Separator), "")
		assert.Contains(t, message, "tipstream.yaml:"+c[1])
		assert.NotContains(t, message, "\n", "one mistake has one line")
	}
}

func TestAllMistakesAreListedInOrder(t *testing.T) {
	_, err := config.Flags{}.Parse("f", []byte("files: {a: 1}\ntime_zone: x\n"))
	assert.Regexp(t, `^f:1: files.a: .*\nf:2: time_zone: .*$`, err.Error())
}

func TestOneTopicHasOneMapping(t *testing.T) {
	const sections = `
trips: {topic: %s, fields: {trip_distance: km, fare_amount: cents/100}, keep: [a, b]}
fares: {topic: %s, fields: {fare_amount: cents / 100, tip_amount: t}, keep: [b, c], times: utc}`
	for name, file := range map[string]config.File{
		"named":   load(t, config.Flags{}, fmt.Sprintf(sections, "rides", "rides")),
		"flags":   load(t, config.Flags{Topics: [2]string{"rides", "rides"}}, fmt.Sprintf(sections, "a", "b")),
		"renamed": load(t, config.Flags{Topics: [2]string{"rides", ""}}, fmt.Sprintf(sections, "a", "a")),
	} {
		for _, topic := range file.Topics {
			assert.Equal(t, "rides", topic.Name, name)
			assert.Len(t, topic.Fields, 3, name)
			assert.Equal(t, []string{"a", "b", "c"}, topic.Keep, name)
			assert.Equal(t, decode.UTC, topic.Times, name)
		}
	}
}

func TestFlagsOverruleTheFile(t *testing.T) {
	flags := config.Flags{TimeZone: "UTC", Topics: [2]string{"other"}, Times: decode.UTC, DateOrder: decode.DayFirst}
	file := load(t, flags, example)
	assert.Equal(t, "UTC", file.TimeZone)
	assert.Equal(t, "other", file.Topics[event.Trips].Name)
	assert.Equal(t, "billing.public.payments", file.Topics[event.Fares].Name)
	for _, m := range []decode.Mapping{file.Topics[0].Mapping, file.Topics[1].Mapping, file.Files} {
		assert.Equal(t, decode.UTC, m.Times)
		assert.Equal(t, decode.DayFirst, m.DateOrder)
	}
}

func TestDigest(t *testing.T) {
	digest := func(flags config.Flags, replacements ...string) string {
		file := load(t, flags, strings.NewReplacer(replacements...).Replace(example))
		return file.Digest()
	}
	const stored = "trips 2ddd2a52, fares b92c124e" // Pipelines hold this, so it must never change.
	require.Equal(t, stored, digest(config.Flags{DateOrder: decode.DayFirst}))
	for _, same := range [][]string{
		{"cents / 100", "cents/100 # dollars"}, {`"visa"`, `''visa''`}, {"  format: json\n", ""}, {"fleet.trips", "other"},
		{"    ride_id: trip\n", "", "\nfiles:", "\n    ride_id: trip\nfiles:"},
		{"> 10", "> 11"}, {"FARE", "PRICE"}, {"garages.csv", "semicolons.csv"},
	} {
		assert.Equal(t, stored, digest(config.Flags{}, same...), same)
	}
	for _, other := range [][]string{{"/ 100", "/ 10"}, {"wall", "utc"}, {"[fleet]", "[fleet, a]"}, {"json", "csv"}} {
		assert.NotEqual(t, stored, digest(config.Flags{}, other...), other)
	}
	assert.NotEqual(t, stored, digest(config.Flags{Times: decode.Wall}))
}

func derived(file config.File, p *event.Prediction) map[string]string {
	file.Derive(p)
	return p.Trip.Attributes.Map()
}

func TestLookupsOfAnyFormat(t *testing.T) {
	type garage struct {
		Medallion string `parquet:"medallion"`
		Name      string `parquet:"name"`
	}
	table := filepath.Join(t.TempDir(), "garages.parquet")
	require.NoError(t, parquet.WriteFile(table, []garage{{"7A21", "Queens"}}))
	var p event.Prediction
	p.Trip.Medallion = "7A21"
	for _, name := range []string{"garages.csv", "semicolons.csv", "garages.jsonl", table} {
		file := load(t, config.Flags{}, strings.Replace(example, "garages.csv", name, 1))
		assert.Equal(t, map[string]string{"garage": "Queens"}, derived(file, &p), name)
	}
	p.Trip.Attributes = ""
	file := load(t, config.Flags{}, "lookups: {ours: {file: one.csv, key: medallion}}\nattributes: {a: medallion in ours}")
	assert.Equal(t, map[string]string{"a": "true"}, derived(file, &p))
}

func TestAttributes(t *testing.T) {
	file := load(t, config.Flags{}, `
trips: {keep: [cab.fleet, model, seats]}
attributes:
  label: upper(cab.fleet) + "/" + model
  roomy: attributes.seats > 4
  odd: '"odd_fare" in flags'
  rush: pickup_hour in 7..9 && pickup_datetime >= "2025"
  per_mile: fare_amount / trip_distance
  fails: model * 2
  too_long: replace(model, "", "`+strings.Repeat("x", 100)+`")
`)
	kept := map[string]string{"cab.fleet": "north", "model": "Prius", "seats": "10"}
	p := event.Prediction{Flags: event.Flags{"odd_fare"}}
	p.Trip.Attributes, p.Trip.Miles, p.Fare.Amount = event.AttributesOf(kept), event.FloatOf(4), event.Cents(1000)
	p.From.Hour = event.IntOf(8)
	require.NoError(t, p.Trip.Pickup.Parse([]byte("2025-02-03 08:30:00")))
	want := map[string]string{
		"cab.fleet": "north", "model": "Prius", "seats": "10",
		"label": "NORTH/Prius", "roomy": "true", "odd": "true", "rush": "true", "per_mile": "2.5",
	}
	assert.Equal(t, want, derived(file, &p))

	p.Trip.Miles = event.FloatOf(0)
	delete(want, "per_mile")
	assert.Equal(t, want, derived(file, &p), "a revised ride keeps no stale attribute")
}

func BenchmarkMappedTrip(b *testing.B) {
	decoder := load(b, config.Flags{}, example).Topics[event.Trips].NewDecoder(decode.OfTrips)
	value := []byte(theirTrip)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := decoder.Decode(b.Context(), value); err != nil {
			b.Fatal(err)
		}
	}
}
