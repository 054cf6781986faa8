package table

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

var someColumns = event.PredictionColumns.Only("medallion", "flags", "tip_amount", "tipped", "trip_distance")

func rideNumber(n int) (p event.Prediction) {
	if n%3 > 0 {
		p.Trip.Medallion, p.Fare.Tip = fmt.Sprint("cab", n%1000), event.Cents(int64(n-500))
		p.Tipped, p.Trip.Miles = event.BoolOf(n%2 == 0), event.FloatOf(float64(n)/7)
	}
	for i := range n % 4 {
		p.Flags = append(p.Flags, fmt.Sprint("flag", n%5+i))
	}
	return p
}

func writeRides(out io.Writer, rides int) error {
	w, err := NewWriter(out, Parquet, someColumns)
	for n := 0; n < rides && err == nil; n++ {
		err = w.Write(new(rideNumber(n)))
	}
	if err != nil {
		return err
	}
	return errors.Join(w.Close(), w.Close()) // The second must add nothing.
}

func TestParquetKeepsRowsAcrossBatchesAndGroups(t *testing.T) {
	for _, rides := range []int{0, 1, BatchRows, groupRows, groupRows + BatchRows + 1} {
		file, err := os.Create(filepath.Join(t.TempDir(), "rides.parquet"))
		require.NoError(t, err)
		require.NoError(t, errors.Join(writeRides(file, rides), file.Close()))
		read := 0
		require.NoError(t, ReadParquet(file.Name(), someColumns, func(p *event.Prediction) error {
			if got, want := someColumns.AppendJSON(nil, p), someColumns.AppendJSON(nil, new(rideNumber(read))); string(got) != string(want) {
				return fmt.Errorf("row %d is %s, not %s", read, got, want)
			}
			read++
			return nil
		}))
		require.Equal(t, rides, read)
	}
}

// smallDisk fails once, so a writer that drops the error is not saved by a later one.
type smallDisk struct{ left int }

func (d *smallDisk) Write(b []byte) (int, error) {
	had := d.left
	if d.left -= len(b); had >= 0 && d.left < 0 {
		return 0, errors.New("no space left")
	}
	return len(b), nil
}

func TestParquetReportsAFullDisk(t *testing.T) {
	const plenty, rides = 1 << 30, 3000
	whole := smallDisk{plenty}
	require.NoError(t, writeRides(&whole, rides))
	for room := 0; room < plenty-whole.left; room += 97 {
		require.ErrorContains(t, writeRides(&smallDisk{room}, rides), "no space left", "with room for %d bytes", room)
	}
}
