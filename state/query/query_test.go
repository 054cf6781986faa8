//go:build cgo

package query

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

var withOwn = slices.Concat(event.PredictionColumns, event.OwnPredictionColumns)

func fileOf(t *testing.T, columns event.Columns[event.Prediction], rides ...event.Prediction) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "rides.parquet"))
	require.NoError(t, err)
	w, err := table.NewWriter(file, table.Parquet, columns)
	require.NoError(t, err)
	for i := range rides {
		require.NoError(t, w.Write(&rides[i]))
	}
	require.NoError(t, errors.Join(w.Close(), file.Close()))
	return file.Name()
}

func ask(t *testing.T, rides *Rides, zone, statement string) (rows []string) {
	t.Helper()
	db, err := Open(t.Context(), rides, zone, nil)
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Query(t.Context(), statement, func([]string) error { return nil }, func(row []any) error {
		rows = append(rows, table.Show(row))
		return nil
	}))
	return rows
}

func TestAttributesAreAMapEvenIfOlderFilesLackThem(t *testing.T) {
	rideIn := func(id byte, garage string) (ride event.Prediction) {
		ride.ID, ride.Trip.RideID = event.ID{id}, fmt.Sprint("R", id)
		ride.Trip.Attributes = event.AttributesOf(map[string]string{"garage": garage})
		return ride
	}
	old := fileOf(t, event.PredictionColumns, event.Prediction{ID: event.ID{1}})
	later := fileOf(t, withOwn, rideIn(2, "north"), rideIn(3, ""), rideIn(4, "north"), rideIn(5, "south"))
	const garages = "SELECT ride_id, attributes['garage'], attributes FROM rides ORDER BY id LIMIT 3"

	assert.Empty(t, ask(t, &Rides{nil, withOwn}, event.NewYork, garages))
	assert.Equal(t, []string{"[null,null,null]"}, ask(t, &Rides{[]string{old}, withOwn}, event.NewYork, garages))
	both := &Rides{[]string{old, later}, withOwn}
	assert.Equal(t, []string{"[null,null,null]", `["R2","north",{"garage":"north"}]`, `["R3",null,null]`},
		ask(t, both, event.NewYork, garages))

	sample := Sample("", 10, []string{"attributes.garage"}, 1)
	assert.Equal(t, []string{`["north"]`, `["south"]`, "[null]"},
		ask(t, both, event.NewYork, "SELECT attributes['garage'] FROM ("+sample+") ORDER BY 1"))
}

func TestTheClockIsTheCitys(t *testing.T) {
	for _, name := range []string{event.NewYork, "Asia/Kolkata", "Pacific/Kiritimati", "Pacific/Pago_Pago"} {
		zone, err := event.LoadZone(name)
		require.NoError(t, err)
		var rides []event.Prediction
		for _, hours := range []time.Duration{-1, -5, 3} {
			var ride event.Prediction
			ride.Trip.Pickup = event.Wall(time.Now().Add(hours * time.Hour).In(zone))
			ride.Trip.Passengers = event.IntOf(int64(hours))
			rides = append(rides, ride)
		}
		lake := &Rides{[]string{fileOf(t, event.PredictionColumns, rides...)}, event.PredictionColumns}
		for _, now := range []string{"now()", "current_timestamp", "localtimestamp", "current_date + localtime"} {
			recent := fmt.Sprintf("SELECT passenger_count FROM rides WHERE pickup_datetime "+
				"BETWEEN %[1]s - INTERVAL 3 HOUR AND %[1]s + INTERVAL 1 HOUR", now)
			assert.Equal(t, []string{"[-1]"}, ask(t, lake, name, recent), "%s in %s", now, name)
		}
	}
}

func TestAnInstantIsPrintedInUTC(t *testing.T) {
	assert.Equal(t, []string{`["2025-01-01T18:00:00Z"]`},
		ask(t, nil, "America/Chicago", "SELECT TIMESTAMP '2025-01-01 12:00:00'::TIMESTAMPTZ"))
}
