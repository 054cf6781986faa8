package ingest_test

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
)

const mebibyte = 1 << 20

// allocated returns the bytes that are allocated during a call, whether or not they are kept.
func allocated(call func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func liveBytes() int {
	var now runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&now)
	return int(now.HeapAlloc)
}

// readRows calls visit for each good row of a file, and returns the bad ones.
func readRows(t *testing.T, content string, visit func(*ingest.Row)) (bad []*ingest.BadRow) {
	inputs, err := ingest.Open(t.Context(), writeFiles(t, content), ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	for row, err := range inputs.Sources[0].Rows(&decode.Mapping{}) {
		if badRow, ok := errors.AsType[*ingest.BadRow](err); ok {
			bad = append(bad, badRow)
			continue
		}
		require.NoError(t, err)
		visit(row)
	}
	return bad
}

type parquetRide struct {
	Vendor string  `parquet:"vendor_id,dict"`
	Pickup string  `parquet:"pickup_datetime,dict"`
	Fare   float64 `parquet:"fare_amount"`
	Notes  string  `parquet:"notes,dict"`
}

const aPickup = "2013-01-02 15:11:48"

func parquetOf(t *testing.T, rides []parquetRide, options ...parquet.WriterOption) string {
	var file bytes.Buffer
	options = append([]parquet.WriterOption{
		parquet.Compression(&parquet.Zstd),
		parquet.SkipPageBounds("vendor_id"),
		parquet.SkipPageBounds("notes"),
		parquet.SkipPageStatistics("vendor_id"),
		parquet.SkipPageStatistics("notes"),
		parquet.DataPageStatistics(false),
	}, options...)
	require.NoError(t, parquet.Write(&file, rides, options...))
	return file.String()
}

func TestALongParquetValueIsNotCopiedForEachRow(t *testing.T) {
	long := strings.Repeat("x", 2*mebibyte)
	rides := []parquetRide{{Vendor: "CMT", Pickup: aPickup, Notes: long}}
	for range 200 {
		rides = append(rides, parquetRide{Vendor: long, Pickup: aPickup, Notes: long})
	}
	file := parquetOf(t, rides)

	var bad []*ingest.BadRow
	good := 0
	assert.Less(t, allocated(func() { bad = readRows(t, file, func(*ingest.Row) { good++ }) }), 64*mebibyte)
	assert.Equal(t, 1, good)
	require.Len(t, bad, 200)
	assert.Equal(t, "vendor_id: 2097152 bytes is over the limit of 256", bad[0].Cause)
	assert.Equal(t, 2, bad[0].Line)
	assert.Contains(t, bad[0].Text, `"`+long[:event.MaxTextBytes]+`"`)
	assert.True(t, bad[0].Truncated)
}

func TestOnlyTheParquetColumnsThatAreUsedAreUnpacked(t *testing.T) {
	type row struct {
		Notes  string  `parquet:"notes,zstd"`
		Pickup string  `parquet:"pickup_datetime"`
		Fare   float64 `parquet:"fare_amount"`
	}
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, []row{{"a note that leaves room for a longer header", aPickup, 5}}))
	hugeNotes := withFirstPage(t, file.String(), func(h *format.PageHeader) { h.UncompressedPageSize = 2e9 })
	assert.Less(t, allocated(func() { assert.Len(t, convert(t, hugeNotes).rides, 1) }), 32*mebibyte)
}

// withFirstPage rewrites the header of a Parquet file's first page, over whatever follows it.
func withFirstPage(t *testing.T, file string, change func(*format.PageHeader)) string {
	const start = len("PAR1")
	protocol := new(thrift.CompactProtocol)
	var header format.PageHeader
	require.NoError(t, thrift.NewDecoder(protocol.NewReader(strings.NewReader(file[start:]))).Decode(&header))
	change(&header)
	changed, err := thrift.Marshal(protocol, &header)
	require.NoError(t, err)
	return file[:start] + string(changed) + file[start+len(changed):]
}

func TestParquetPagesAreHeldToWhatTheyClaim(t *testing.T) {
	rides := []parquetRide{{Vendor: "CMT", Pickup: aPickup}, {Vendor: strings.Repeat("x", 500_000), Pickup: aPickup}}
	codecs := []compress.Codec{&parquet.Snappy, &parquet.Gzip, &parquet.Zstd, &parquet.Brotli, &parquet.Lz4Raw}
	lies := map[string]func(*format.PageHeader){
		"would unpack to over the limit": func(h *format.PageHeader) { h.UncompressedPageSize = 2e9 },
		"write it again with smaller":    func(h *format.PageHeader) { h.DictionaryPageHeader.V.NumValues = 2e9 },
		"a page has an impossible size":  func(h *format.PageHeader) { h.CompressedPageSize = 2e9 },
		"column vendor_id: a page ":      func(h *format.PageHeader) { h.UncompressedPageSize = 10_000 },
	}
	for _, codec := range codecs {
		for _, version := range []int{1, 2} {
			file := parquetOf(t, rides, parquet.Compression(codec), parquet.DataPageVersion(version))
			assert.Len(t, convert(t, file).rides, 1, codec)
			for want, lie := range lies {
				damaged := withFirstPage(t, file, lie)
				spent := allocated(func() { assert.ErrorContains(t, convert(t, damaged).err, want, codec) })
				assert.Less(t, spent, 64*mebibyte, codec)
			}
		}
	}
}

func TestParquetValuesThatShareALongPrefixAreRefused(t *testing.T) {
	type row struct {
		Vendor string  `parquet:"vendor_id,optional,delta,zstd"`
		Pickup string  `parquet:"pickup_datetime,delta"`
		Fare   float64 `parquet:"fare_amount"`
	}
	for _, version := range []int{1, 2} {
		write := func(vendor string) string {
			var file bytes.Buffer
			rides := append(slices.Repeat([]row{{vendor, aPickup, 5}}, 1000), row{Pickup: aPickup})
			onePage := parquet.PageBufferSize(128 * mebibyte)
			require.NoError(t, parquet.Write(&file, rides, onePage, parquet.DataPageVersion(version),
				parquet.SkipPageBounds("vendor_id"), parquet.SkipPageStatistics("vendor_id")))
			return file.String()
		}
		assert.Len(t, convert(t, write("CMT")).rides, 1001)
		assert.ErrorContains(t, convert(t, write(strings.Repeat("x", 70_000))).err, "would unpack to over the limit")
	}
}

func TestPackedFilesCannotAskForAnyAmount(t *testing.T) {
	const frameWithWindowOf512MiB = "\x28\xb5\x2f\xfd\x00\x98\x09\x00\x00x"
	assert.ErrorContains(t, convert(t, frameWithWindowOf512MiB).err, "zstd window is over the limit")
	endless := zstded("PAR1" + strings.Repeat("\x00", 80*mebibyte))
	assert.ErrorContains(t, convert(t, endless).err, "unpacks to over the limit")
}

func TestTheCopyOfALongBadRowIsCut(t *testing.T) {
	bad := readRows(t, clean+"x"+strings.Repeat("é", 400_000)+"\n", func(*ingest.Row) {})
	require.Len(t, bad, 1)
	assert.Equal(t, "x"+strings.Repeat("é", ingest.MaxBadRowBytes/2-1), bad[0].Text)
	assert.True(t, bad[0].Truncated)
}

func TestTextThatHasBeenReadIsNotKept(t *testing.T) {
	const count = 60
	long := strings.Repeat("x", 900_000)
	formats := map[string]struct {
		start, end string
		row        func(left int) string
	}{
		"XML between records": {"<records>", "</records>", func(int) string {
			return "<note>" + long + `</note><record pickup_datetime="` + aPickup + `" fare_amount="5"/>`
		}},
		"JSON objects that grow shorter": {"", "", func(left int) string {
			return `{"pickup_datetime":"` + aPickup + `","fare_amount":5,` +
				strings.Repeat(`"a":1,`, left) + `"note":"` + long + `"}` + "\n"
		}},
		"CSV rows that grow shorter": {"note,pickup_datetime,fare_amount\n", "", func(left int) string {
			return long + "," + aPickup + ",5" + strings.Repeat(", ", left) + "\n"
		}},
	}
	for name, f := range formats {
		var text strings.Builder
		for i := range count {
			text.WriteString(f.row(count - i))
		}
		file := zstded(f.start + text.String() + f.end)
		text.Reset()

		before, rows, kept := liveBytes(), 0, 0
		readRows(t, file, func(*ingest.Row) {
			rows++
			if rows == count {
				kept = liveBytes() - before
			}
		})
		assert.Equal(t, count, rows, name)
		assert.Less(t, kept, 32*mebibyte, name)
	}
}

func TestVendorsWithNoMedallionAreBounded(t *testing.T) {
	text := "vendor_id," + tripHeader + "CMT,M,L," + aPickup + ",1\n"
	for i := range 300 {
		text += fmt.Sprintf("V%d,,L,%s,1\n", i, aPickup)
	}
	options := ingest.Options{BadRow: func(*ingest.BadRow) error { return nil }}
	inputs, err := ingest.Open(t.Context(), writeFiles(t, text), options)
	require.NoError(t, err)
	sorted, err := inputs.Sort(t.Context())
	require.NoError(t, err)
	defer sorted.Close()
	assert.Len(t, sorted.Files[0].NoMedallion, 101)
	assert.EqualValues(t, 200, sorted.Files[0].NoMedallion[""])
}
