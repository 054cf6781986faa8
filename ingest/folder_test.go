package ingest_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
)

const zoneTable = "LocationID,Borough,Zone\n1,EWR,Newark Airport\n"

func tarred(t *testing.T, namesAndContents ...string) string {
	var b bytes.Buffer
	archive := tar.NewWriter(&b)
	for i := 0; i < len(namesAndContents); i += 2 {
		content := namesAndContents[i+1]
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: namesAndContents[i], Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return b.String()
}

func testdata(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	return string(content)
}

// workbook has the clean rides under a title, and whatever change adds.
func workbook(t *testing.T, change func(*excelize.File)) string {
	book := excelize.NewFile()
	for i, row := range [][]any{
		{"January"},
		{},
		{"vendor_id", "pickup_datetime", "trip_distance", "payment_type", "fare_amount", "total_amount", "tip_amount"},
		{"CMT", time.Date(2013, 1, 2, 15, 11, 48, 0, time.UTC), 1.125, "CRD", 1234.5, 1240},
		{2, "2013-01-13 00:05:00", 2, 2, -6.5, -7},
	} {
		require.NoError(t, book.SetSheetRow("Sheet1", fmt.Sprint("A", i+1), &row))
	}
	change(book)
	file, err := book.WriteToBuffer()
	require.NoError(t, err)
	return file.String()
}

func TestEveryPackingGivesTheCleanResult(t *testing.T) {
	book := workbook(t, func(*excelize.File) {})
	from1904 := workbook(t, func(book *excelize.File) {
		require.NoError(t, book.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)}))
		require.NoError(t, book.SetCellValue("Sheet1", "B4", 39814.63319444))
	})
	for name, content := range map[string]string{
		"bzip2":             testdata(t, "clean.csv.bz2"),
		"xz":                testdata(t, "clean.csv.xz"),
		"tar":               tarred(t, "./README.md", "hello", "./month/a.csv", clean),
		"tar in gzip":       gzipped(tarred(t, "zones.csv", zoneTable, "a.parquet", parqueted(t))),
		"gzip in tar":       zstded(tarred(t, "_SUCCESS", "", "part-00000.gz", gzipped(clean))),
		"workbook":          book,
		"dates from 1904":   from1904,
		"workbook in a zip": zipped("a.xlsx", book, "map.zip", zipped("a.shp", "\x00", "a.dbf", "\x00")),
	} {
		assert.Equal(t, outcome{rides: cleanRides}, convert(t, content), name)
	}
}

func TestPackedFilesThatCannotBeReadSayWhy(t *testing.T) {
	cut := func(s string) string { return s[:len(s)-20] }
	two := tarred(t, "a.csv", clean, "b.csv", clean)
	for _, c := range [][2]string{
		{cut(testdata(t, "clean.csv.bz2")), "cut off or damaged"},
		{cut(testdata(t, "clean.csv.xz")), "cut off or damaged"},
		{testdata(t, "huge_dictionary.xz"), "xz dictionary is over the limit"},
		{two[:1024], "cut off or damaged"},
		{two[:1600], "cut off or damaged"},
		{cut(gzipped(two)), "cut off or damaged"},
		{zstded(tarred(t, "a.csv", strings.Repeat("\n", 80*mebibyte))), "unpacks to over the limit"},
		{zipped("inner.zip", zipped("a.csv", clean)), "an archive within an archive"},
		{zipped("t/_delta_log/0.json", "{}", "t/a.parquet", parqueted(t)), "it holds a Delta table"},
		{zipped("xl/workbook.xml", "<a/>", "xl/worksheets/sheet1.xml", "<a><row>"), "the workbook is damaged"},
	} {
		assert.ErrorContains(t, convert(t, c[0]).err, c[1])
	}
}

func TestTheOtherSheetsOfAWorkbookArePassedOver(t *testing.T) {
	book := workbook(t, func(book *excelize.File) {
		_, err := book.NewSheet("Totals")
		require.NoError(t, err)
		require.NoError(t, book.SetSheetRow("Totals", "A1", &[]any{"vendor_id", "fare_amount", "tip_amount"}))
	})
	got, notes := withNotes(t, decode.Mapping{}, writeFiles(t, book)...)
	assert.Equal(t, outcome{rides: cleanRides}, got)
	assert.Contains(t, notes, "0.csv/Totals: no pickup time or no fare")
}

func TestWhatHoldsNoRidesIsPassedOverWithANote(t *testing.T) {
	var noRows bytes.Buffer
	require.NoError(t, parquet.Write(&noRows, []parquetRide{}))
	for name, c := range map[string][2]string{
		"part-00001":          {"", "no rows"},
		"part-00002.csv":      {header, "no rows"},
		"part-00003.parquet":  {noRows.String(), "no rows"},
		"none.json":           {"[]", "no rows"},
		"zones.csv":           {zoneTable, "not taxi data"},
		"zones.json":          {`{"type":"FeatureCollection","features":[]}`, "not taxi data"},
		"zones.zip":           {zipped("a.shp", "\x00", "a.dbf", "\x00"), "not taxi data"},
		"about.json":          {"{\n \"title\": \"Taxis\"\n}", "not taxi data"},
		"LICENSE":             {"Anyone may use this, as it is.\n", "not taxi data"},
		"more_rides.feather2": {clean, "not named like a file that can be read"},
	} {
		dir := writeFolder(t, "part-00000", clean, "_SUCCESS", "", ".part-00000.crc", "\x00", name, c[0])
		got, notes := withNotes(t, decode.Mapping{}, dir, dir)
		assert.Equal(t, outcome{rides: cleanRides}, got, name)
		assert.Equal(t, "passed over "+filepath.Join(dir, name)+": "+c[1]+"\n", notes)
	}

	parts := writeFolder(t, "part-0.csv", clean, "part-1.csv", header)
	assert.Equal(t, outcome{rides: cleanRides}, convertPaths(t, ingest.Options{}, filepath.Join(parts, "*.csv")))
	assert.ErrorContains(t, convertPaths(t, ingest.Options{}, filepath.Join(parts, "part-1.csv")).err, "has no rows")
	assert.ErrorContains(t, convertPaths(t, ingest.Options{}, writeFolder(t, "zones.csv", zoneTable)).err,
		"the folder holds no taxi data")
}

func TestDamagedTaxiDataFailsItsFolder(t *testing.T) {
	for name, c := range map[string][2]string{
		"cut.parquet":    {parqueted(t)[:100], "cut off or damaged"},
		"cut.csv.gz":     {gzipped(clean)[:40], "cut off or damaged"},
		"zeroed.csv":     {strings.Repeat("\x00", 100), "not CSV, Parquet"},
		"part-00001":     {rows, "it has no header"},
		"denied.parquet": {"<Error><Code>AccessDenied</Code><Message>No</Message></Error>", "not taxi data"},
		"pointer.csv":    {lfsPointer, "Git LFS pointer"},
		"no_fare.csv":    {"pickup_datetime,dropoff_datetime,passenger_count\n", "lacks a fare"},
		"bad_rows.jsonl": {`{"pickup_datetime":"2013-01-02 15:11:48","fare_am`, "no row could be read"},

		"metadata/v1.metadata.json": {"{}", "an Iceberg table"},
	} {
		got := convertPaths(t, ingest.Options{}, writeFolder(t, "a.csv", clean, name, c[0]))
		assert.ErrorContains(t, got.err, c[1], name)
	}
}

func TestFoldersGiveTheirPartitionsColumns(t *testing.T) {
	const file = "tpep_pickup_datetime,fare_amount,congestion_surcharge\n2013-01-02 15:11:48,5\n"
	files := []string{
		"pickup_datetime=2013-01-02/payment_type=1/vendor=Curb%20Mobility/0.csv", file,
		"pickup_datetime=2013-01-02/payment_type=2/vendor=__HIVE_DEFAULT_PARTITION__/0.csv", file,
	}
	dir := writeFolder(t, files...)
	for _, path := range []string{dir, filepath.Join(dir, "*/*/*/*.csv"), writeFiles(t, zipped(files...))[0]} {
		got := convertPaths(t, ingest.Options{}, path)
		assert.Equal(t, "CRD VTS - CSH - -", got.column(t, "payment_type", "vendor_id", "congestion_surcharge"))
	}
}

const deltaStart = `{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}
{"metaData":{"id":"t","schemaString":"{}","partitionColumns":["payment_type"],"configuration":{}}}
`

func deltaAdd(path, payment string) string {
	return fmt.Sprintf(`{"add":{"path":%q,"partitionValues":{"payment_type":%q}}}`+"\n", path, payment)
}

func deltaFolder(t *testing.T, secondCommit string) string {
	ride := func(fare float64) string { return parquetOf(t, []parquetRide{{Pickup: aPickup, Fare: fare}}) }
	return writeFolder(t,
		"t/_delta_log/00000000000000000000.json", deltaStart+deltaAdd("payment_type=1/old.parquet", "1"),
		"t/_delta_log/00000000000000000001.json", secondCommit,
		"t/payment_type=1/old.parquet", ride(1),
		"t/payment_type=1/new one.parquet", ride(2),
		"t/xy/other.parquet", ride(3),
		"t/uncommitted.parquet", ride(4),
		"t/truncated.parquet", "",
	)
}

func TestADeltaTableIsReadByItsLog(t *testing.T) {
	dir := deltaFolder(t, `{"remove":{"path":"payment_type=1/old.parquet"}}`+"\n"+
		deltaAdd("payment_type=1/new%20one.parquet", "1")+deltaAdd("xy/other.parquet", "2"))
	for within, want := range map[string]string{
		"":                 "2.00 CRD 3.00 CSH",
		"t":                "2.00 CRD 3.00 CSH",
		"t/payment_type=1": "2.00 CRD",
	} {
		got := convertPaths(t, ingest.Options{}, filepath.Join(dir, within))
		assert.Equal(t, want, got.column(t, "fare_amount", "payment_type"), within)
	}
	_, notes := withNotes(t, decode.Mapping{}, filepath.Join(dir, "t/payment_type=1/*.parquet"))
	assert.Contains(t, notes, "old.parquet is in a Delta table, and its rows may have been removed")
	assert.NotContains(t, notes, "new one")
}

func TestADeltaTableThatWouldBeMisreadIsRefused(t *testing.T) {
	const mapped = `{"metaData":{"id":"t","schemaString":"{}","configuration":{"delta.columnMapping.mode":"name"}}}`
	for want, commit := range map[string]string{
		"deletionVectors":          `{"protocol":{"minReaderVersion":3,"readerFeatures":["deletionVectors"]}}`,
		"columnMapping":            mapped,
		"lies outside its folder":  deltaAdd("../elsewhere.parquet", "1"),
		"a file that cannot be re": deltaAdd("gone.parquet", "1"),
		"the file is empty":        deltaAdd("truncated.parquet", "1"),
		"is damaged":               `{"add":`,
	} {
		assert.ErrorContains(t, convertPaths(t, ingest.Options{}, deltaFolder(t, commit)).err, want)
	}
}
