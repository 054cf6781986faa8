package table

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// A column follows the map, so that a miscount of its two parts would show.
var withOwn = slices.Concat(event.OwnColumns, event.RideColumns.Only("tip_amount"))

// rideWithAttributes has from none to the most.
func rideWithAttributes(n int) (ride event.Ride) {
	values := map[string]string{}
	for i := range n % (event.MaxAttributes + 1) {
		values[fmt.Sprint("näme\"", i)] = fmt.Sprint("a\\b\n", n+i)
	}
	ride.Trip.RideID = fmt.Sprint(n)
	ride.Trip.Attributes = event.AttributesOf(values)
	ride.Fare.Tip = event.Cents(int64(n))
	return ride
}

func TestParquetKeepsAttributesAcrossPages(t *testing.T) {
	const rides = 5*BatchRows + 1
	file, err := os.Create(filepath.Join(t.TempDir(), "rides.parquet"))
	require.NoError(t, err)
	w, err := NewWriter(file, Parquet, withOwn)
	require.NoError(t, err)
	for n := range rides {
		require.NoError(t, w.Write(new(rideWithAttributes(n))))
	}
	require.NoError(t, errors.Join(w.Close(), file.Close()))

	read := 0
	require.NoError(t, ReadParquetWhole(opened(t, file.Name()), file.Name(), withOwn, func(ride *event.Ride) error {
		require.Equal(t, rideWithAttributes(read), *ride)
		read++
		return nil
	}))
	assert.Equal(t, rides, read)

	type row struct {
		Attributes map[string]string `parquet:"attributes,optional"`
	}
	rows, err := parquet.ReadFile[row](file.Name())
	require.NoError(t, err)
	assert.Equal(t, rideWithAttributes(2).Trip.Attributes.Map(), rows[2].Attributes, "it is a MAP to other readers")
}

func attributesIn[Value any](t *testing.T, value Value) (attributes event.Attributes, err error) {
	type row struct {
		Attributes Value `parquet:"attributes"`
	}
	path := filepath.Join(t.TempDir(), "part-0.parquet")
	require.NoError(t, parquet.WriteFile(path, []row{{value}}))
	err = ReadParquet(path, withOwn, func(ride *event.Ride) error {
		attributes = ride.Trip.Attributes
		return nil
	})
	return attributes, err
}

func TestAnotherWritersAttributesAreRead(t *testing.T) {
	got, err := attributesIn(t, map[string]*string{"z": new("1"), "null": nil, "a": new("2")})
	require.NoError(t, err)
	assert.EqualValues(t, `{"a":"2","z":"1"}`, got)

	got, err = attributesIn(t, map[string]string{})
	require.NoError(t, err)
	assert.Empty(t, got)

	got, err = attributesIn(t, `{"z": "1", "a": "2"}`)
	require.NoError(t, err)
	assert.EqualValues(t, `{"a":"2","z":"1"}`, got)

	_, err = attributesIn(t, map[string]int64{"a": 1})
	require.ErrorContains(t, err, "its column attributes is nested, which tipstream cannot read as a map of strings")
}

func TestOwnColumnsAsText(t *testing.T) {
	var ride event.Ride
	ride.Trip.RideID = "=1+1"
	ride.Trip.Attributes = event.AttributesOf(map[string]string{"garage": "=A1", "fleet": "a,b"})
	for format, want := range map[Format]string{
		CSV: "ride_id,attributes,tip_amount\n" + `'=1+1,"{""fleet"":""a,b"",""garage"":""=A1""}",` + "\n,,\n",
		JSONLines: `{"ride_id":"=1+1","attributes":{"fleet":"a,b","garage":"=A1"},"tip_amount":null}` + "\n" +
			`{"tip_amount":null}` + "\n",
	} {
		var out bytes.Buffer
		w, err := NewWriter(&out, format, withOwn)
		require.NoError(t, err)
		require.NoError(t, errors.Join(w.Write(&ride), w.Write(&event.Ride{}), w.Close()))
		assert.Equal(t, want, out.String())
	}
}
