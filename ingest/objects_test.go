package ingest_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/xuri/excelize/v2"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/storage"
)

func bucketWith(t *testing.T, keysAndContents ...string) *s3test.Bucket {
	bucket := testbed.MemoryS3(t)
	for i := 0; i < len(keysAndContents); i += 2 {
		require.NoError(t, storage.WriteFile(t.Context(), bucket.Address(keysAndContents[i]), []byte(keysAndContents[i+1])))
	}
	return bucket
}

func TestEveryFormatIsReadFromAStore(t *testing.T) {
	for name, content := range map[string]string{
		"CSV":         clean,
		"gzip":        gzipped(clean),
		"Parquet":     parqueted(t),
		"zip":         zipped("zones.csv", zoneTable, "a.parquet", parqueted(t)),
		"tar in gzip": gzipped(tarred(t, "a.csv", clean)),
		"workbook":    workbook(t, func(*excelize.File) {}),
	} {
		got := convertPaths(t, ingest.Options{}, bucketWith(t, "some rides", content).Address("some rides"))
		assert.Equal(t, outcome{rides: cleanRides}, got, name)
	}
}

func TestALongObjectIsStreamedWithNoTemporaryFile(t *testing.T) {
	const repeats = 20_000
	bucket := bucketWith(t, "a.csv", header+strings.Repeat(rows, repeats))
	t.Setenv("TMPDIR", t.TempDir())
	inputs, err := ingest.Open(t.Context(), []string{bucket.Address("a.csv")}, ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	require.NoError(t, os.Remove(os.Getenv("TMPDIR")))
	read := 0
	for _, err := range inputs.Sources[0].Rows(&decode.Mapping{}) {
		require.NoError(t, err)
		read++
	}
	assert.Equal(t, repeats*len(cleanRides), read)
}

func TestPrefixesAndGlobsOfAStore(t *testing.T) {
	const file = "tpep_pickup_datetime,fare_amount\n2013-01-02 15:11:48,5\n"
	bucket := bucketWith(t,
		"rides/payment_type=1/a.zip", zipped("payment_type=1/a.csv", file),
		"rides/payment_type=2/b.csv", file,
		"rides/_temporary/c.csv", file,
		"rides/zones.csv", zoneTable,
		"rides-old/payment_type=3/d.csv", file,
	)
	for within, want := range map[string]string{
		"rides": "CRD CSH", "rides/": "CRD CSH", "rides/*=?": "CRD CSH", "rides/p*/*.csv": "CSH", "**/[bd].csv": "NOC CSH",
	} {
		got := convertPaths(t, ingest.Options{}, bucket.Address()+"/"+within)
		assert.Equal(t, want, got.column(t, "payment_type"), within)
	}
	got, notes := withNotes(t, decode.Mapping{}, bucket.Address("rides"), bucket.Address("rides/payment_type=2/b.csv"))
	assert.Equal(t, "CRD CSH", got.column(t, "payment_type"), "a file counts once")
	assert.Contains(t, notes, "passed over "+bucket.Address("rides/zones.csv"))

	for address, want := range map[string]string{
		bucket.Address("ride"):      "no such file or folder",
		bucket.Address("*.parquet"): "no such file or folder",
		"s3://nothing/a.csv":        "there is no bucket",
		"s3://me:hunter2@b/a.csv":   "takes no credentials",
		"gs://b/a.csv?key=hunter2":  "gs:// addresses are not supported",
	} {
		err := convertPaths(t, ingest.Options{}, address).err
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func deltaBucket(t *testing.T) *s3test.Bucket {
	folder := os.DirFS(deltaFolder(t, `{"remove":{"path":"payment_type=1/old.parquet"}}`+"\n"+
		deltaAdd("payment_type=1/new%20one.parquet", "1")+deltaAdd("xy/other.parquet", "2")))
	var files []string
	require.NoError(t, fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, _ error) error {
		if content, err := fs.ReadFile(folder, name); err == nil {
			files = append(files, name, string(content))
		}
		return nil
	}))
	return bucketWith(t, files...)
}

func TestADeltaTableInAStoreIsReadByItsLog(t *testing.T) {
	bucket := deltaBucket(t)
	for within, want := range map[string]string{"": "2.00 CRD 3.00 CSH", "t/payment_type=1": "2.00 CRD"} {
		got := convertPaths(t, ingest.Options{}, bucket.Address(within))
		assert.Equal(t, want, got.column(t, "fare_amount", "payment_type"), within)
	}
	_, notes := withNotes(t, decode.Mapping{}, bucket.Address("t/payment_type=1/*.parquet"))
	assert.Contains(t, notes, "old.parquet is in a Delta table")
	assert.NotContains(t, notes, "new one")
}

// Each request in turn is refused, once. None of those may pass for a missing log, or a file of other data.
func TestNoFailureOfAStoreChangesTheRides(t *testing.T) {
	bucket := deltaBucket(t)
	long := header + strings.Repeat(strings.Repeat(" ", 1000)+"\n", 1100) + rows
	for key, content := range map[string]string{"a": gzipped(clean), "b.zip": zipped("b", clean), "z.csv": long} {
		require.NoError(t, storage.WriteFile(t.Context(), bucket.Address(key), []byte(content)))
	}
	before := bucket.Requests()
	require.NoError(t, convertPaths(t, ingest.Options{}, bucket.Address()).err)
	for refused := range bucket.Requests() - before {
		var requests atomic.Int64
		bucket.Inject(func(*http.Request) s3test.Fault {
			if requests.Add(1)-1 == refused {
				return s3test.Forbid
			}
			return s3test.None
		})
		err := convertPaths(t, ingest.Options{}, bucket.Address()).err
		require.ErrorContains(t, err, "403", "request %d", refused)
		assert.NotContains(t, err.Error(), "damaged")
	}
}

func TestAnObjectThatIsReplacedBetweenPassesFails(t *testing.T) {
	bucket := bucketWith(t, "a.csv", clean, "b.csv", clean)
	inputs, err := ingest.Open(t.Context(), []string{bucket.Address()}, ingest.Options{})
	require.NoError(t, err)
	defer inputs.Close()
	require.NoError(t, storage.WriteFile(t.Context(), bucket.Address("a.csv"), []byte(edit("1240", "1250"))))
	err = batch.Rides(t.Context(), inputs, func(*event.Ride) error { return nil })
	assert.ErrorContains(t, err, fmt.Sprint(bucket.Address("a.csv"), " was replaced while it was being read"))
}
