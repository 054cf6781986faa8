package event

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/codec"
)

func requireOwnTags[T any](t *testing.T, columns Columns[T]) {
	for _, c := range columns {
		require.NotZero(t, c.tag, c.Name)
		require.Equal(t, c.Name, columns.withTag(c.tag).Name, "two columns share a tag")
	}
}

func TestEveryPackedColumnHasATagOfItsOwn(t *testing.T) {
	requireOwnTags(t, TripColumns)
	requireOwnTags(t, FareColumns)
	requireOwnTags(t, format1Charges)
	requireOwnTags(t, ZoneColumns)
	requireOwnTags(t, addedColumns)
	requireOwnTags(t, PredictionColumns)
}

func TestTagsDoNotDependOnTheOrderOfColumns(t *testing.T) {
	trip := Trip{Key: Key{Medallion: "M"}, Passengers: IntOf(2), Miles: FloatOf(1.5), CabType: "green"}
	reversed := slices.Clone(TripColumns)
	slices.Reverse(reversed)
	var unpacked Trip
	reversed.Unpack(string(TripColumns.Pack(nil, &trip)), &unpacked)
	assert.Equal(t, trip, unpacked)
}

func TestStoredEventsAreChecked(t *testing.T) {
	p := Prediction{Flags: Flags{"odd_fare"}, Settled: BoolOf(true)}
	p.Trip.Miles, p.Fare.Amount = FloatOf(1.5), Cents(700)
	require.NoError(t, p.Trip.Pickup.Parse([]byte("2013-11-03T06:30:00Z")))
	packed := PredictionColumns.Pack(nil, &p)
	require.NoError(t, PredictionColumns.CheckPacked(packed))
	for size := range packed {
		require.ErrorIs(t, PredictionColumns.CheckPacked(packed[:size]), codec.ErrDamaged, size)
	}
	require.ErrorIs(t, TripColumns.CheckPacked([]byte{200, 2, endTag}), codec.ErrNewer)

	p.Trip.Pickup.wall -= day // The night before has no standard time.
	require.ErrorIs(t, TripColumns.CheckPacked(TripColumns.Pack(nil, &p.Trip)), codec.ErrDamaged)
}
