package table

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

// eachKind has a column of each kind of field.
var eachKind = slices.Concat(
	event.PredictionColumns.Only(
		"id", "medallion", "pickup_datetime", "passenger_count", "trip_distance", "tip_amount", "flags", "tipped"),
	event.OwnPredictionColumns.Only("attributes"),
)

// shapes say which value a row has, if any. Each takes a column through other encodings.
var shapes = map[string]func(row int, random *rand.Rand) (value int64, defined bool){
	"null":     func(int, *rand.Rand) (int64, bool) { return 0, false },
	"constant": func(int, *rand.Rand) (int64, bool) { return 7, true },
	"few":      func(_ int, r *rand.Rand) (int64, bool) { return r.Int64N(9) - 4, r.IntN(3) > 0 },
	"distinct": func(row int, r *rand.Rand) (int64, bool) { return int64(row), r.IntN(9) > 0 },
	"few, then distinct": func(row int, r *rand.Rand) (int64, bool) {
		return max(r.Int64N(5), int64(row-2*pageRows)), true
	},
	"null for some pages": func(row int, r *rand.Rand) (int64, bool) { return r.Int64N(5), row/pageRows%4 == 2 },
}

func rideOfValue(n int64) (p event.Prediction) {
	p.ID, p.Trip.Medallion = event.ID{1, byte(n), byte(n >> 8)}, fmt.Sprintf("%032d", n)
	p.Trip.Pickup, p.Trip.Passengers = event.Wall(time.Unix(n*60, 0).UTC()), event.IntOf(n)
	p.Trip.Miles, p.Fare.Tip, p.Tipped = event.FloatOf(float64(n)/3), event.Cents(-n), event.BoolOf(n%2 == 0)
	for i := range n % 3 {
		p.Flags = append(p.Flags, fmt.Sprint("flag", n+i))
	}
	if n%4 == 3 {
		p.Trip.Attributes = event.AttributesOf(map[string]string{"a": fmt.Sprint(n), "b": "c"})
	}
	return p
}

// writeMixed writes some runs of rides singly, and others as batches that have a column more.
func writeMixed(t *testing.T, rides []event.Prediction, random *rand.Rand) (*ParquetWriter[event.Prediction], []byte) {
	var file bytes.Buffer
	w, err := NewParquetWriter(&file, eachKind)
	require.NoError(t, err)
	batch := NewBatch(slices.Concat(event.PredictionColumns.Only("model"), eachKind))
	for len(rides) > 0 {
		run, singly := rides[:min(len(rides), random.IntN(BatchRows+1))], random.IntN(2) == 0
		for i := range run {
			if singly {
				require.NoError(t, w.Write(&run[i]))
			} else {
				batch.Append(&run[i])
			}
		}
		if !singly {
			require.NoError(t, w.WriteBatch(batch))
			batch.Reset()
		}
		rides = rides[len(run):]
	}
	require.NoError(t, w.Close())
	return w, file.Bytes()
}

func TestEveryShapeOfColumnKeepsItsValuesAndStatistics(t *testing.T) {
	rides := make([]event.Prediction, groupRows+pageRows/2)
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			clear(rides)
			var values []int64
			for i := range rides {
				if value, defined := shape(i, random); defined {
					rides[i], values = rideOfValue(value), append(values, value)
				}
			}
			w, file := writeMixed(t, rides, random)

			read, got, want := 0, []byte(nil), []byte(nil)
			require.NoError(t, ReadParquetFrom(bytes.NewReader(file), "", eachKind, func(p *event.Prediction) error {
				got, want = eachKind.AppendJSON(got[:0], p), eachKind.AppendJSON(want[:0], &rides[read])
				if read++; !bytes.Equal(got, want) {
					return fmt.Errorf("row %d is %s, not %s", read, got, want)
				}
				return nil
			}))
			require.Equal(t, len(rides), read)
			requireTrueFooter(t, file)

			expected := Statistics{Nulls: int64(len(rides) - len(values))}
			if len(values) > 0 {
				expected.Least = new(event.IntOf(slices.Min(values)))
				expected.Greatest = new(event.IntOf(slices.Max(values)))
			}
			statistics, _ := w.Statistics("passenger_count")
			assert.Equal(t, expected, statistics)
		})
	}
}

// requireTrueFooter compares the statistics of each chunk with its pages.
func requireTrueFooter(t *testing.T, content []byte) {
	file, err := parquet.OpenFile(bytes.NewReader(content), int64(len(content)))
	require.NoError(t, err)
	for _, group := range file.RowGroups() {
		for i, chunk := range group.ColumnChunks() {
			var values []parquet.Value
			reader, buffer, all := parquet.NewColumnChunkValueReader(chunk), make([]parquet.Value, 1000), 0
			for n, err := reader.ReadValues(buffer); err == nil; n, err = reader.ReadValues(buffer) {
				for _, value := range buffer[:n] {
					if all++; !value.IsNull() {
						values = append(values, value.Clone())
					}
				}
			}
			described := chunk.(*parquet.FileColumnChunk)
			require.EqualValues(t, all, described.NumValues(), "column %d", i)
			require.EqualValues(t, all-len(values), described.NullCount(), "column %d", i)
			least, greatest, hasBounds := described.Bounds()
			isID := i == 0
			require.Equal(t, len(values) > 0 && !isID, hasBounds, "column %d", i)
			if compare := chunk.Type().Compare; hasBounds {
				require.Zero(t, cmp.Or(
					compare(least, slices.MinFunc(values, compare)), compare(greatest, slices.MaxFunc(values, compare)),
				), "column %d", i)
			}
		}
	}
}

// footerOf writes some distances, and returns what the footer says of them.
func footerOf(t *testing.T, miles ...float64) format.ColumnMetaData {
	var content bytes.Buffer
	w, err := NewParquetWriter(&content, eachKind.Only("trip_distance"))
	require.NoError(t, err)
	var ride event.Prediction
	for _, distance := range miles {
		ride.Trip.Miles = event.FloatOf(distance)
		require.NoError(t, w.Write(&ride))
	}
	require.NoError(t, w.Close())
	file, err := parquet.OpenFile(bytes.NewReader(content.Bytes()), int64(content.Len()))
	require.NoError(t, err)
	return file.Metadata().RowGroups[0].Columns[0].MetaData
}

func TestBoundsOfFloatsAreAsParquetAsks(t *testing.T) {
	assert.Empty(t, footerOf(t, 1, math.NaN(), 2).Statistics.MaxValue)
	for _, zero := range []float64{0, math.Copysign(0, -1)} {
		statistics := footerOf(t, zero).Statistics
		assert.Equal(t, []byte{7: 0x80}, statistics.MinValue)
		assert.Equal(t, []byte{7: 0}, statistics.MaxValue)
	}
}

func TestOnlyNumbersThatRepeatHaveADictionary(t *testing.T) {
	assert.NotZero(t, footerOf(t, 1, 2, 1, 2).DictionaryPageOffset)
	assert.Zero(t, footerOf(t, 1, 2, 3, 4).DictionaryPageOffset)
}

func TestTextsWithOneHashStayApart(t *testing.T) {
	d := textDictionary{hash: func(text string) uint64 { return uint64(len(text)) }, table: newHashTable()}
	for _, texts := range [][]string{{"a", "b", "cc", "a", "d", "b"}, {"d", "ee", "cc", "fff", "a"}} {
		indexes := make([]int32, len(texts))
		d.index(indexes, texts)
		for i, text := range texts {
			assert.Equal(t, text, d.entries()[indexes[i]])
		}
	}
	assert.Len(t, d.entries(), 6)
}

func TestABatchGivesItsRowsBack(t *testing.T) {
	batch := NewBatch(eachKind)
	for _, rows := range []int64{BatchRows, 7} {
		var want, got []event.Prediction
		for n := range rows {
			want = append(want, event.Prediction{})
			if n%5 != rows%5 {
				want[n] = rideOfValue(n)
			}
			batch.Append(&want[n])
		}
		for row := range batch.Rows() {
			got = append(got, *row)
		}
		require.Equal(t, want, got)
		batch.Reset()
	}
}

func TestABatchMustHaveTheWritersColumns(t *testing.T) {
	w, err := NewParquetWriter(new(bytes.Buffer), eachKind)
	require.NoError(t, err)
	require.EqualError(t, w.WriteBatch(NewBatch(eachKind.Only("id"))), "a batch lacks the column medallion")
}
