package ingest_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/ingest/synthetic"
)

// outcome is what some files convert to.
type outcome struct {
	rides []string // as JSON
	bad   []string
	err   error
}

// withNotes converts some paths, and also returns what the user is told.
func withNotes(t testing.TB, mapping decode.Mapping, paths ...string) (o outcome, notes string) {
	notef := func(format string, args ...any) { notes += fmt.Sprintf(format, args...) + "\n" }
	o = convertPaths(t, ingest.Options{Mapping: mapping, Notef: notef}, paths...)
	return o, notes
}

// writeFolder writes files, which may be in folders of their own, into a new folder.
func writeFolder(t testing.TB, namesAndContents ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(namesAndContents); i += 2 {
		path := filepath.Join(dir, namesAndContents[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(namesAndContents[i+1]), 0o600))
	}
	return dir
}

func writeFiles(t testing.TB, contents ...string) (paths []string) {
	dir := t.TempDir()
	for i, content := range contents {
		paths = append(paths, filepath.Join(dir, fmt.Sprintf("%d.csv", i)))
		require.NoError(t, os.WriteFile(paths[i], []byte(content), 0o600))
	}
	return paths
}

func convertPaths(t testing.TB, options ingest.Options, paths ...string) (o outcome) {
	options.BadRow = func(row *ingest.BadRow) error {
		o.bad = append(o.bad, fmt.Sprintf("%d: %s", row.Line, row.Cause))
		return nil
	}
	inputs, err := ingest.Open(t.Context(), paths, options)
	if err != nil {
		return outcome{err: err}
	}
	defer inputs.Close()
	o.err = batch.Rides(t.Context(), inputs, func(ride *event.Ride) error {
		o.rides = append(o.rides, string(event.RideColumns.AppendSparseJSON(nil, ride)))
		return nil
	})
	return o
}

func convert(t testing.TB, contents ...string) outcome {
	return convertPaths(t, ingest.Options{}, writeFiles(t, contents...)...)
}

const (
	header = "vendor_id,pickup_datetime,trip_distance,payment_type,fare_amount,total_amount\n"
	rows   = "CMT,2013-01-02 15:11:48,1.125,CRD,1234.5,1240\nVTS,2013-01-13 00:05:00,2,CSH,-6.5,-7\n"
	clean  = header + rows
)

var cleanRides = []string{
	`{"pickup_datetime":"2013-01-02 15:11:48","vendor_id":"CMT","trip_distance":1.125,"cab_type":"yellow","payment_type":"CRD","fare_amount":1234.50,"total_amount":1240.00}`,
	`{"pickup_datetime":"2013-01-13 00:05:00","vendor_id":"VTS","trip_distance":2,"cab_type":"yellow","payment_type":"CSH","fare_amount":-6.50,"total_amount":-7.00}`,
}

func edit(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

func dates(first, second string) string {
	return edit("2013-01-02 15:11:48", first, "2013-01-13 00:05:00", second)
}

func compressed(wrap func(io.Writer) io.WriteCloser, content string) string {
	var b bytes.Buffer
	w := wrap(&b)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return b.String()
}

func gzipped(content string) string {
	return compressed(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }, content)
}

func zstded(content string) string {
	return compressed(func(w io.Writer) io.WriteCloser { z, _ := zstd.NewWriter(w); return z }, content)
}

func zipped(namesAndContents ...string) string {
	var b bytes.Buffer
	archive := zip.NewWriter(&b)
	for i := 0; i < len(namesAndContents); i += 2 {
		member, _ := archive.Create(namesAndContents[i])
		_, _ = io.WriteString(member, namesAndContents[i+1])
	}
	_ = archive.Close()
	return b.String()
}

func parqueted(t testing.TB) string {
	type row struct {
		Vendor  int32     `parquet:"VendorID"`
		Pickup  time.Time `parquet:"tpep_pickup_datetime,timestamp(millisecond:utc)"`
		Miles   float32   `parquet:"trip_distance,split"`
		Notes   []string  `parquet:"notes,list"`
		Payment float64   `parquet:"payment_type,lz4"`
		Fare    int64     `parquet:"fare_amount,decimal(2:12)"`
		Tip     *float64  `parquet:"tip_amount"`
		Total   string    `parquet:"total_amount"`
	}
	var b bytes.Buffer
	require.NoError(t, parquet.Write(&b, []row{
		{1, time.Date(2013, 1, 2, 15, 11, 48, 0, event.TimeZone()), 1.125, []string{"a", "b"}, 1, 123450, nil, "1240"},
		{2, time.Date(2013, 1, 13, 0, 5, 0, 0, event.TimeZone()), 2, nil, 2, -650, nil, "-7"},
	}))
	return b.String()
}

const (
	xmlRows = `<?xml version="1.0" encoding="UTF-8"?><records>
<record><vendor_id>1</vendor_id><pickup_datetime>2013-01-02 15:11:48</pickup_datetime><trip_distance>1.125</trip_distance><payment_type>1</payment_type><fare_amount><![CDATA[1234.5]]></fare_amount><tip_amount/><total_amount>1240</total_amount></record>
<row vendor_id="2" pickup_datetime="2013-01-13 00:05:00" trip_distance="2" payment_type="2" fare_amount="-6.5" total_amount="-7"/>
</records>`
	jsonRows = `{"VendorID":1,"tpep_pickup_datetime":1357157508000,"trip_distance":"1.125","payment_type":1,"fare_amount":1234.5,"total_amount":1240,"x":{"y":1}}
{"total_amount":-7,"fare_amount":-6.5,"payment_type":"Cash","trip_distance":2,"pickup_datetime":"2013-01-13T00:05:00.000","vendor_id":"VTS","tip_amount":null}`
)

const (
	socrataRows = `{"meta": {"view": {"columns": [{"fieldName": ":sid"}, {"fieldName": "vendorid"},
{"fieldName": "pickup_datetime"}, {"fieldName": "trip_distance"}, {"fieldName": "payment_type"},
{"fieldName": "fare_amount"}, {"fieldName": "tip_amount"}, {"fieldName": "total_amount"}]}},
"data": [[1, "1", "2013-01-02T15:11:48", "1.125", "1", "1234.5", null, "1240"],
[2, 2, "2013-01-13T00:05:00", 2, "2", -6.5, null, "-7"]]}`
	lfsPointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
)

func TestEverySpellingGivesTheCleanResult(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(edit(",", "\t", "\n", "\r\n"))
	require.NoError(t, err)
	for name, content := range map[string]string{
		"clean":             clean,
		"byte-order mark":   "\ufeff" + clean,
		"UTF-16 with tabs":  utf16,
		"old Mac line ends": edit("\n", "\r"),
		"title":             "Yellow cabs; \"January\"\n,,\nsep=,\n" + clean,
		"blank rows":        edit("\n", "\n\n  \n,,,\n"),
		"trailing fields":   header + strings.ReplaceAll(rows, "\n", ",,\n"),
		"index column":      "," + header + "0," + strings.Replace(rows, "\n", "\n1,", 1),
		"headers as words":  edit("pickup_datetime", " Pickup Datetime ", "fare_amount", "FARE_AMT", "vendor_id", "VendorID"),
		"joined export":     edit("vendor_id", "vendor_id_x,vendor_id_y", "CMT", "CMT,CMT", "VTS", "VTS,VTS"),
		"files end to end":  header + strings.Replace(rows, "\n", "\n"+header, 1),
		"another header":    strings.Split(clean, "VTS")[0] + "total_amount,fare_amount,payment_type,trip_distance,pickup_datetime,vendor_id\n-7,-6.5,2,2,2013-01-13 00:05:00,2",
		"spaced thousands":  edit("1234.5", "1 234.5", "1240", "1'240", "-7", "-7 $"),
		"short offsets":     dates("2013-01-02 15:11:48-0500", "2013-01-13T05:05:00.0 +0000"),
		"a note in quotes":  edit("vendor_id", "note,vendor_id", "CMT", "\"two\nlines, \"\"so\"\"\",CMT", "VTS", ",VTS"),
		"codes as floats":   edit("CMT", "1.0", "CRD", "1.0", "VTS", "2", "CSH", "Cash"),
		"dollars":           edit("1234.5", `"$1,234.50"`, "1240", `"1,240"`, "-6.5", "($6.50)", "-7", "-$7"),
		"decimal commas":    edit(",", ";", "1.125", "1,125", "1234.5", "1.234,5", "1240", "1.240", "-6.5", "−6,5"),
		"missing as NA":     edit("total_amount", "total_amount,tip_amount", "1240", "1240,NA", "-7", `-7,\N`),
		"US dates":          dates("01/02/2013 3:11:48 PM", "1/13/2013 12:05 AM"),
		"month first":       dates("1/2/13 15:11:48", "1/13/13 0:05"),
		"day first":         dates("02/01/2013 15:11:48", "13/01/2013 00:05"),
		"month names":       dates("2013 Jan 02 03:11:48 PM", "13-Jan-2013 00:05"),
		"serial numbers":    dates("41276.63319444", "41287.00347222"),
		"offsets":           dates("2013-01-02 20:11:48+00", "2013-01-13 05:05:00 UTC"),
		"gzip":              gzipped(clean),
		"zstd":              zstded(clean),
		"zip":               zipped("README.txt", "hello", "__MACOSX/._a.csv", "\x00", "month/a.CSV.gz", gzipped(clean)),
		"Parquet":           parqueted(t),
		"Parquet in a zip":  zipped("a.parquet", parqueted(t)),
		"XML":               xmlRows,
		"JSON lines":        jsonRows,
		"Python's NaN":      "[" + strings.NewReplacer("\n", ",", "null", "NaN").Replace(jsonRows) + "]",
		"indented JSON":     strings.NewReplacer("{", "{\n  ", ",", ",\n  ").Replace(jsonRows),
		"Socrata's JSON":    socrataRows,
		"codes as labels":   edit("CMT", `"Creative Mobile Technologies, LLC"`, "CRD", "Credit_Card", "VTS", "Curb"),
		"JSON array":        "[\n" + strings.Replace(jsonRows, "\n", ",", 1) + "]",
	} {
		assert.Equal(t, outcome{rides: cleanRides}, convert(t, content), name)
	}
}

func TestLayouts(t *testing.T) {
	assert.Equal(t, outcome{rides: []string{`{"medallion":"M","hack_license":"L","pickup_datetime":"2013-01-01 00:00:00","dropoff_datetime":"2013-01-01 00:02:00",` +
		`"trip_time_in_secs":120,"trip_distance":0.4,"pickup_longitude":-73.1,"pickup_latitude":40.1,"dropoff_longitude":-73.2,"dropoff_latitude":40.2,"cab_type":"yellow",` +
		`"payment_type":"CSH","fare_amount":3.50,"surcharge":1.00,"mta_tax":0.50,"tolls_amount":4.00,"tip_amount":2.00,"total_amount":11.00}`}},
		convert(t, "M,L,2013-01-01 00:00:00,2013-01-01 00:02:00,120,0.4,-73.1,40.1,-73.2,40.2,CSH,3.5,1,0.5,2,4,11"), "DEBS")
	assert.Equal(t, []string{"1: 3 fields, where the header has 17"},
		convert(t, "M,L,x\nM,L,2013-01-01 00:00:00,2013-01-01 00:02:00,,,,,,,,3.5,,,,,").bad, "DEBS has no title to pass over")
	assert.Equal(t, outcome{rides: []string{`{"pickup_datetime":"2020-01-01 00:00:00","rate_code":5,"pickup_location_id":7,"cab_type":"green","fare_amount":9.00,"surcharge":0.50}`}},
		convert(t, "lpep_pickup_datetime,RatecodeID,PULocationID,fare_amount,extra,congestion_surcharge\n2020-01-01 00:00:00,5,7,9,.5"), "green")
}

func TestAmbiguousDatesNeedTheFlag(t *testing.T) {
	paths := writeFiles(t, dates("02/01/2013 15:11:48", "01/01/2013 00:05"))
	require.ErrorContains(t, convertPaths(t, ingest.Options{}, paths...).err, `line 2: pickup_datetime: "02/01/2013 15:11:48": day and month cannot be told apart`)
	assert.Equal(t, cleanRides[0],
		convertPaths(t, ingest.Options{Mapping: decode.Mapping{DateOrder: decode.DayFirst}}, paths...).rides[0])
	assert.Contains(t, convertPaths(t, ingest.Options{Mapping: decode.Mapping{DateOrder: decode.MonthFirst}},
		paths...).rides[0], "2013-02-01 15:11:48")
}

func TestOneOddCellDoesNotDecideForTheFile(t *testing.T) {
	got := convert(t, header+"CMT,13/01/2013 10:00:00 AM,\"1,5\",CRD,5,5\n"+strings.Repeat(dates("1/2/2013 3:11:48 PM", "1/13/2013 12:05 AM")[len(header):], 2))
	assert.Equal(t, append(cleanRides, cleanRides...), got.rides)
	assert.Len(t, got.bad, 1)
}

func TestABadRowSpoilsOnlyItself(t *testing.T) {
	for row, cause := range map[string]string{
		"CMT,2013-01-02 15:11:48,,1,CRD,5,5":      "7 fields, where the header has 6",
		"CMT,2013-01-02 15:11:48,1,CRD,5":         "5 fields, where the header has 6",
		"CMT,2013-01-02 15:11:48,1,CRD,ten,5":     `fare_amount: "ten" is not a number`,
		"CMT,2013-01-02 15:11:48,1,CRD,12 50,5":   `fare_amount: "12 50" is not a number`,
		"CMT,2013-01-02 15:11:48,0x1p3,CRD,5,5":   `trip_distance: "0x1p3" is not a number`,
		"CMT,2013-01-02 15:11:48,1,CRD,,5":        "fare_amount is missing",
		"CMT,2013-01-02,1,CRD,5,5":                `pickup_datetime: "2013-01-02" is not a date and time, such as 2013-01-31 15:11:48`,
		`CMT,2013-01-02 15:11:48,1,"CRD,5,5`:      `column 35: extraneous or missing " in quoted-field`,
		`CMT,2013-01-02 15:11:48,1,CRD,"1,2,3",5`: `fare_amount: "1,2,3" is not a number`,
	} {
		assert.Equal(t, outcome{rides: cleanRides, bad: []string{"2: " + cause}}, convert(t, header+row+"\n"+rows))
	}
}

func TestBadFilesFailWithTheirCause(t *testing.T) {
	long := strings.Repeat("x", ingest.MaxRowBytes+10_000)
	large := header + strings.Repeat(rows, 5000)
	half := func(s string) string { return s[:len(s)/2] }
	for _, c := range [][2]string{
		{"", "the file is empty; expected pickup_datetime"},
		{header, "the file has no rows"},
		{"name,price\nmilk,1\n", `not taxi data: no pickup_datetime among "name, price"; expected`},
		{"pickup_datetime,PULocationID\n2020-01-01 00:00:00,1\n", "this taxi data lacks a fare: no fare_amount among"},
		{`{"name":"milk"}`, "not taxi data: no pickup_datetime"},
		{`<list><item><a>1</a><b>2</b></item></list>`, "not taxi data"},
		{"\x89PNG\x00\x00", "not taxi data"},
		{half(gzipped(large)), "cut off or damaged"},
		{half(zstded(large)), "cut off or damaged"},
		{half(zipped("a.csv", large)), "cut off or damaged"},
		{half(parqueted(t)), "the Parquet file is cut off or damaged"},
		{half(xmlRows), "unexpected EOF"},
		{"[" + strings.Split(jsonRows, "\n")[0], "object 2 of the JSON array"},
		{"vendor_id,trip_distance,fare_amount\nCMT,1,5\n", "this taxi data lacks a pickup time"},
		{rows, "it has no header: line 1 is already a row"},
		{"CRD,5,5\n" + rows, "it has no header: line 2 is already a row"},
		{"a,b,c,d,e,f\n" + rows, "not taxi data"},
		{lfsPointer, "it is a Git LFS pointer"},
		{"Obj\x01\x00", "it is an Avro file"},
		{`{"pickup_datetime":{"0":"2013-01-02 15:11:48"},"fare_amount":{"0":5}}`, `orient="records"`},
		{`{"columns":["pickup_datetime","fare_amount"],"data":[]}`, `orient="records"`},
		{`{"rides":[{"pickup_datetime":"2013-01-02 15:11:48","fare_amount":5}]}`, `under "rides"`},
		{`{"data": [[1, 2]], "meta": {}}`, "its rows are JSON lists"},
		{half(socrataRows), "Socrata's rows.json: unexpected EOF"},
		{clean + long, "line 4 is over the limit of 1048576 bytes"},
		{"<records>\n<record><a>" + long + "</a></record></records>", "line 2: it is over the limit"},
		{strings.Repeat("<a>", 33), "nested past the limit of 32 levels"},
	} {
		got := convert(t, c[0])
		assert.ErrorContains(t, got.err, c[1])
		assert.LessOrEqual(t, len(got.bad), 1, "a cut is not a bad row")
	}
}

// Random rides come back the same from every format that we write, and from a
// spreadsheet that has respelled every date and number.
func TestRidesSurviveEveryFormat(t *testing.T) {
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		fleet := synthetic.NewFleet(seed, 300, event.Wall(time.Date(2009+int(seed), 3, 13, 0, 0, 0, 0, time.UTC)))
		var want []string
		rides := make([]event.Ride, 300)
		for i := range rides {
			rides[i] = fleet.Next()
			rides[i].Trip.Medallion = []string{"=cmd()", "'-1", "a,\"b\"", "导簿", "007", "x\ny"}[random.IntN(6)]
			rides[i].Fare.Amount.Cents *= random.Int64N(2000) - 1000
			want = append(want, string(event.RideColumns.AppendSparseJSON(nil, &rides[i])))
		}
		for _, format := range []table.Format{table.CSV, table.JSONLines, table.Parquet} {
			var file bytes.Buffer
			writer, err := table.NewWriter(&file, format, event.RideColumns)
			require.NoError(t, err)
			for i := range rides {
				require.NoError(t, writer.Write(&rides[i]))
			}
			require.NoError(t, writer.Close())
			requireRides(t, want, convert(t, file.String()), fmt.Sprint("seed ", seed, format))
		}
		requireRides(t, want, convert(t, respell(random, rides)), fmt.Sprint("seed ", seed))
	}
}

func requireRides(t *testing.T, want []string, got outcome, label string) {
	t.Helper()
	require.NoError(t, got.err, label)
	require.Empty(t, got.bad, label)
	require.Equal(t, len(want), len(got.rides), label)
	for i := range want {
		require.Equal(t, want[i], got.rides[i], label)
	}
}

func respell(random *rand.Rand, rides []event.Ride) string {
	delimiter, lineEnd := []string{",", ";", "\t"}[random.IntN(3)], []string{"\n", "\r\n", "\r"}[random.IntN(3)]
	layout := []string{"1/2/2006 3:04:05 PM", "02.01.2006 15:04:05", "2006/01/02 15:04:05"}[random.IntN(3)]
	marks := []*strings.Replacer{strings.NewReplacer(), strings.NewReplacer(".", ",", ",", ".")}[random.IntN(2)]
	order := random.Perm(len(event.RideColumns))
	var b strings.Builder
	for row := -1; row < len(rides); row++ {
		for _, i := range order {
			cell := strings.ToUpper(event.RideColumns[i].Name)
			if row >= 0 {
				field := event.RideColumns[i].Field(&rides[row])
				cell = string(field.AppendTo(nil))
				switch field := field.(type) {
				case *event.Time:
					cell = field.Clock().Format(layout)
				case *event.Money:
					cell = marks.Replace("$" + humanize.FormatFloat("#,###.##", field.Dollars()))
				case *event.Float:
					cell = marks.Replace(cell)
				case *event.Text:
					cell = table.Guard(cell)
				}
				if field.Null() {
					cell = ""
				}
			}
			b.WriteString(`"` + strings.ReplaceAll(cell, `"`, `""`) + `"` + delimiter)
		}
		b.WriteString(lineEnd)
	}
	return b.String()
}

// No file makes a reader panic or succeed with nothing, and each ride that it
// gives is one that the processor accepts.
func fuzzReader(f *testing.F, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		got := convert(t, content)
		require.True(t, got.err != nil || len(got.rides)+len(got.bad) > 0)
		for _, ride := range got.rides {
			require.NoError(t, event.RideColumns.ParseJSON([]byte(ride), new(event.Ride)), ride)
		}
	})
}

func FuzzCSV(f *testing.F) {
	fuzzReader(f, clean, dates("01/02/2013 3:11:48 PM", "41287.5"), edit(",", ";", "1234.5", `"(1.234,5)"`), tripHeader+"M,L,2013-11-03 01:30:00,1\n")
}

func FuzzXML(f *testing.F)     { fuzzReader(f, xmlRows) }
func FuzzJSON(f *testing.F)    { fuzzReader(f, jsonRows, "["+strings.Replace(jsonRows, "\n", ",", 1)+"]") }
func FuzzParquet(f *testing.F) { fuzzReader(f, parqueted(f)) }
