package table

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// readRow writes a row as another program would, and reads it as a ride.
func readRow[Row any](t *testing.T, folder string, row Row) (ride event.Prediction, err error) {
	path := filepath.Join(t.TempDir(), folder, "part-0.parquet")
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, parquet.WriteFile(path, []Row{row}, parquet.Compression(&parquet.Lz4Raw)))
	err = ReadParquet(path, event.PredictionColumns, func(p *event.Prediction) error {
		ride = *p
		return nil
	})
	return ride, err
}

func TestAnotherWritersFileIsRead(t *testing.T) {
	type row struct {
		Medallion  string   `parquet:"medallion,delta"`
		Passengers int32    `parquet:"passenger_count"`
		Miles      float64  `parquet:"trip_distance,split"`
		Tip        float64  `parquet:"tip_amount"`
		Fare       [2]byte  `parquet:"fare_amount,decimal(3:4)"`
		Pickup     int64    `parquet:"pickup_datetime,timestamp(millisecond:local)"`
		Flags      []string `parquet:"flags,list"`
		Note       string   `parquet:"note"`
	}
	folder := "payment_type=A%2FB/vendor_id=__HIVE_DEFAULT_PARTITION__/pickup_month=3"
	got, err := readRow(t, folder, row{"cab", -2, 1.5, 0.29, [2]byte{0xfa, 0x24}, 86_400_000, []string{"a", "b"}, "x"})
	require.NoError(t, err)
	columns := event.PredictionColumns.Only("medallion", "passenger_count", "trip_distance", "tip_amount",
		"fare_amount", "pickup_datetime", "flags", "payment_type", "vendor_id", "pickup_month")
	assert.JSONEq(t, `{"medallion": "cab", "passenger_count": -2, "trip_distance": 1.5, "tip_amount": 0.29,
		"fare_amount": -1.5, "pickup_datetime": "1970-01-02 00:00:00", "flags": ["a", "b"],
		"payment_type": "A/B", "vendor_id": null, "pickup_month": 3}`, string(columns.AppendJSON(nil, &got)))
}

func TestARetypedColumnIsNamed(t *testing.T) {
	_, err := readRow(t, "", struct {
		Tip bool `parquet:"tip_amount"`
	}{})
	require.ErrorContains(t, err, "its column tip_amount is BOOLEAN, which tipstream cannot read as a number")
	_, err = readRow(t, "", struct {
		Tip string `parquet:"tip_amount"`
	}{"plenty"})
	require.ErrorContains(t, err, "row 1 of 1: its column tip_amount")
	_, err = readRow(t, "", struct {
		Tips []float64 `parquet:"tip_amount,list"`
	}{})
	require.ErrorContains(t, err, "its column tip_amount is nested")
	_, err = readRow(t, "", struct {
		Pickup int64 `parquet:"pickup_datetime,timestamp(microsecond:utc)"`
	}{})
	require.ErrorContains(t, err, "a timestamp without a zone")
}

func TestACopyRefusesColumnsThatItWouldLose(t *testing.T) {
	var content bytes.Buffer
	require.NoError(t, writeRides(&content, 1))
	path := filepath.Join(t.TempDir(), "rides.parquet")
	require.NoError(t, os.WriteFile(path, content.Bytes(), 0o600))
	err := ReadParquetWhole(opened(t, path), path, someColumns[1:], func(*event.Prediction) error { return nil })
	require.ErrorContains(t, err, "its column medallion is of a newer release")
}

func opened(t *testing.T, path string) File {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return bytes.NewReader(content)
}
