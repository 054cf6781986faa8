package ingest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
)

// keyless has a value in every column that a ride without a key can have. No two in a row are alike,
// so that columns which change places change the id.
var keyless = strings.Join([]string{
	"pickup_datetime,vendor_id,rate_code,store_and_fwd_flag,dropoff_datetime,passenger_count,trip_time_in_secs," +
		"trip_distance,pickup_longitude,pickup_latitude,dropoff_longitude,dropoff_latitude,pickup_location_id," +
		"dropoff_location_id,cab_type,trip_type,payment_type,fare_amount,surcharge,mta_tax,tolls_amount," +
		"improvement_surcharge,congestion_surcharge,airport_fee,cbd_congestion_fee,tip_amount,total_amount",
	"2013-01-01 10:00:00,VTS,5,Y,2013-01-01 10:20:00,3,1199,4.25,-73.98,40.75,-73.87,40.77,161,138,green,2," +
		"CRD,21.5,1,0.5,5.33,0.3,2.5,1.75,0.75,6.1,39.73",
	// Zones count only where there are no coordinates.
	"2013-01-02 10:00:00,CMT,5,N,2013-01-02 10:20:00,3,1199,4.25,,,,,161,138,yellow,2," +
		"CSH,-21.5,1,0.5,5.33,0.3,2.5,1.75,0.75,0,39.73",
	// The clocks show this time twice, and identical rows are different rides.
	"2013-11-03 01:30:00,,,,,,,,,,,,,,,,,7,,,,,,,,,",
	"2013-11-03 01:30:00,,,,,,,,,,,,,,,,,7,,,,,,,,,",
}, "\n")

const keyed = "medallion,hack_license,pickup_datetime,trip_distance,fare_amount\nM,L,2013-12-01 10:00:00,2,9\n"

// Lakes hold these ids and replays these digests, as the release with format 1 gave them. They must never change.
func requireIDsAndDigestsOfFormat1(t *testing.T) {
	inputs, err := ingest.Open(t.Context(), writeFiles(t, keyless, keyed), ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	sorted, err := inputs.Sort(t.Context())
	require.NoError(t, err)
	defer sorted.Close()
	var ids []string
	for row, err := range sorted.Rows() {
		require.NoError(t, err)
		ids = append(ids, row.Trip.ID().String())
	}
	assert.Equal(t, []string{
		"932a4224dd15da0d69f4e50cbc92e720",
		"0020045ada865d80b928715b4763012b",
		"459d77df0c5e410825ebed865aced9ee",
		"43269844b99be11d2b8f03e957b927cf",
		"874fc735daf8ff3d5d91a46f54b4b8ee",
	}, ids)
	assert.Equal(t, []uint64{0x5c83ccde613e566d, 0x64857a3ba82e6d6f}, sorted.Files[0].Digests())
	assert.Equal(t, []uint64{0x62dd75678a7f9769, 0xc00c3c068e3170cf}, sorted.Files[1].Digests())
}

func TestIDsAndDigestsAreThoseOfFormat1(t *testing.T) { requireIDsAndDigestsOfFormat1(t) }

func TestOneMoreColumnChangesNoID(t *testing.T) {
	columns := event.RideColumns
	t.Cleanup(func() { event.RideColumns = columns })
	// It borrows a field that every row fills.
	added := event.NewColumn("added", func(r *event.Ride) event.Value { return &r.Trip.Pickup })
	event.RideColumns = slices.Insert(slices.Clone(columns), columns.Index("trip_distance"), added)
	requireIDsAndDigestsOfFormat1(t)
}
