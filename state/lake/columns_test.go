package lake

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const allOwn ownSet = 0b11

func withRideID(ride *event.Prediction) *event.Prediction {
	ride.Trip.RideID = fmt.Sprint("R", ride.Trip.Passengers.Value)
	return ride
}

func withGarage(ride *event.Prediction, garage string) *event.Prediction {
	ride.Trip.Attributes = event.AttributesOf(map[string]string{"fleet": "F", "garage": garage})
	return ride
}

// commitRides adds the rides that are not revised, and has the others replace theirs.
func commitRides(t *testing.T, lake *Table, rides ...*event.Prediction) error {
	batch, after := lake.Begin(whole), lake.mark(whole)
	defer batch.Abort()
	for _, ride := range rides {
		if ride.Revision.Valid {
			require.NoError(t, batch.Replace(ride))
		} else {
			require.NoError(t, batch.Add(ride))
		}
	}
	return batch.CommitStream(after, Mark{after.Sequence + 1, 1})
}

func requireRows(t *testing.T, dir string, want ...*event.Prediction) {
	t.Helper()
	var got []*event.Prediction
	for _, file := range open(t, dir, Latest).Files() {
		require.NoError(t, ReadRows(t.Context(), file, allOwn.withUsual(), func(ride *event.Prediction) error {
			got = append(got, new(*ride))
			return nil
		}))
	}
	require.ElementsMatch(t, want, got)
}

// addedFields returns the columns of a table's schema that follow the usual ones.
func addedFields(t *testing.T, dir string) (fields []string) {
	for _, f := range open(t, dir, Latest).fields()[len(event.PredictionColumns):] {
		fields = append(fields, f.Name+" "+typeName(f.Type))
	}
	return fields
}

func TestOwnColumnsComeWithTheFirstRideThatHasThem(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	require.NoError(t, commitRides(t, lake, rideAt(0, 0)))
	require.NoError(t, commitRides(t, lake, withGarage(rideAt(99, 1), "absent"), rideAt(0, 1)))
	assert.Empty(t, addedFields(t, dir))
	assert.NotContains(t, lake.metaData.Configuration, ownKey)
	require.NoError(t, readWith(t.Context(), lake.Files()[0], table.ReadParquetWhole, event.PredictionColumns,
		func(*event.Prediction) error { return nil }), "and nor has a file any other column")

	rides := []*event.Prediction{rideAt(1, 0), withRideID(rideAt(2, 0)), rideAt(3, 0)}
	require.NoError(t, commitRides(t, lake, rides...))
	assert.Equal(t, []string{"ride_id string"}, addedFields(t, dir))
	before := lake.Version

	revised := withGarage(rideAt(0, 2), "north")
	require.NoError(t, commitRides(t, lake, revised))
	assert.Equal(t, []string{"ride_id string", "attributes map<string,string>"}, addedFields(t, dir))
	assert.Equal(t, []string{"ride_id", "attributes"}, open(t, dir, Latest).OwnColumns())
	assert.Equal(t, []string{"ride_id"}, open(t, dir, before).OwnColumns())
	requireRows(t, dir, append(rides, revised)...)
}

func TestOwnColumnsSurviveCompactionAndCheckpoints(t *testing.T) {
	dir := t.TempDir()
	var rides []*event.Prediction
	for n := range int64(checkpointEvery + 5) {
		ride := rideAt(n, 0)
		if n > 3 && n%2 == 0 {
			withGarage(withRideID(ride), fmt.Sprint(n))
		}
		rides = append(rides, ride)
		lake := open(t, dir, Latest)
		require.NoError(t, commitRides(t, lake, ride))
		require.NoError(t, lake.Maintain())
	}
	lake := open(t, dir, Latest)
	require.Less(t, len(lake.Files()), compactAt)
	require.Positive(t, checkpointOf(t, lake))
	assert.Equal(t, allOwn, lake.own())
	requireRows(t, dir, rides...)
}

func TestOwnColumnsSurviveASpill(t *testing.T) {
	const months = 3 * mostOpen
	dir := t.TempDir()
	batch := open(t, dir, Latest).Begin(Source{})
	defer batch.Abort()
	var rides []*event.Prediction
	for n := range int64(5 * months) {
		ride := rideOf(n, 1+n%months)
		if n >= 2*months-1 {
			withGarage(withRideID(ride), fmt.Sprint(n))
		}
		rides = append(rides, ride)
		require.NoError(t, batch.Add(ride))
	}
	require.NotEmpty(t, batch.files.spill.months)
	require.NoError(t, batch.CommitFiles(nil))
	requireRows(t, dir, rides...)
}

func TestARevisionMayMoveARideToAnotherCab(t *testing.T) {
	rideIn := func(cab string, n, revision int64) *event.Prediction {
		ride := withGarage(withRideID(rideAt(n, revision)), "of "+cab)
		ride.Trip.Medallion, ride.Trip.HackLicense = cab, "driver of "+cab
		ride.ID = ride.Trip.ID()
		return ride
	}
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	// The first is revised before the table has the columns.
	require.NoError(t, commitRides(t, lake, rideIn("A", 0, 0), rideIn("A", 1, 0), rideIn("A", 2, 0), rideIn("B", 0, 1)))
	require.NoError(t, commitRides(t, lake, rideIn("C", 1, 1)))
	requireRows(t, dir, rideIn("B", 0, 1), rideIn("C", 1, 1), rideIn("A", 2, 0))

	rewindTo(t, lake, 0)
	require.NoError(t, commitRides(t, lake, rideIn("A", 0, 0), rideIn("A", 1, 0), rideIn("D", 2, 1)))
	requireRows(t, dir, rideIn("B", 0, 1), rideIn("C", 1, 1), rideIn("D", 2, 1))
}

// numberedByUser is a row to which a user has given a ride_id of their own.
type numberedByUser struct {
	ID     string `parquet:"id,optional"`
	RideID int64  `parquet:"ride_id,optional"`
}

func TestAUsersColumnOfTheSameNameStaysTheirs(t *testing.T) {
	dir := t.TempDir()
	lake := open(t, dir, Latest)
	require.NoError(t, commitRides(t, lake, rideAt(0, 0)))
	rows := []numberedByUser{{rideAt(0, 0).ID.String(), 77}}
	require.NoError(t, parquet.WriteFile(lake.Files()[0], rows))
	theirs := field{Name: "ride_id", Type: json.RawMessage(`"long"`), Nullable: true}
	text, err := json.Marshal(schema{"struct", append(lake.fields(), theirs)})
	require.NoError(t, err)
	meta := *lake.metaData
	meta.SchemaString = string(text)
	commitAsOther(t, dir, action{MetaData: &meta})

	lake = open(t, dir, Latest)
	require.NoError(t, commitRides(t, lake, withGarage(rideAt(0, 1), "north")))
	got, err := parquet.ReadFile[numberedByUser](lake.Files()[0])
	require.NoError(t, err)
	assert.Equal(t, rows, got)
	require.NoError(t, table.ReadParquet(lake.Files()[0], lake.own().withUsual(), func(ride *event.Prediction) error {
		assert.Equal(t, withGarage(rideAt(0, 1), "north"), ride)
		return nil
	}))

	err = commitRides(t, lake, withRideID(rideAt(1, 0)))
	require.ErrorIs(t, err, ErrUnwritable)
	assert.ErrorContains(t, err, "its column ride_id is long, not string")
}

func inZone(t *testing.T, name string) {
	require.NoError(t, event.SetZone(name))
	t.Cleanup(func() { require.NoError(t, event.SetZone(event.NewYork)) })
}

func TestALakeKeepsToOneTimeZone(t *testing.T) {
	const chicago = "America/Chicago"
	usual, other := t.TempDir(), t.TempDir()
	require.NoError(t, commitRides(t, open(t, usual, Latest), rideAt(0, 0)))
	assert.NotContains(t, open(t, usual, Latest).metaData.Configuration, zoneKey)
	late := open(t, other, Latest)
	assert.Empty(t, late.TimeZone())

	inZone(t, chicago)
	require.NoError(t, commitRides(t, open(t, other, Latest), rideAt(0, 0)))
	_, err := Identify(usual, false)
	require.ErrorContains(t, err, "its times are in America/New_York, and these rides' are in America/Chicago")

	inZone(t, event.NewYork)
	assert.Equal(t, chicago, open(t, other, Latest).TimeZone())
	err = batchOf(t, late, 1, 2, 1).CommitFiles(nil)
	require.ErrorIs(t, err, ErrUnwritable, "though it was opened before the first commit")
	require.ErrorContains(t, err, "give --time-zone America/Chicago")
	requireRides(t, open(t, other, Latest), 1)
}
