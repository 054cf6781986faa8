package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/query"
	"github.com/tipstream/tipstream/state/storage"
)

func readObject(t *testing.T, address string) string {
	t.Helper()
	content, err := storage.ReadFile(t.Context(), address)
	require.NoError(t, err)
	return string(content)
}

func TestAStoreGivesWhatADiskDoes(t *testing.T) {
	s, bucket := newShell(t), testbed.MemoryS3(t)
	reference := fixture.Reference(t)
	require.NoError(t, storage.Walk(t.Context(), reference, func(file storage.Info) error {
		return storage.Copy(t.Context(), file.Address, bucket.Address("reference", file.Name()))
	}))
	for root, reference := range map[string]string{s.dir: reference, bucket.Address(): bucket.Address("reference")} {
		at := func(name string) string { return storage.Join(root, name) }
		s.ok("generate", "--rides=500", "--out", at("in"))
		s.ok("convert", at("in"), "--out", at("rides.csv"))
		s.ok("inspect", at("in"), "--out", at("pipeline.yaml"))
		s.ok("train", at("in"), "--kind=linear", "--features=fare_amount", "--model-name=ours", "--out", at("model.json"))
		s.ok("model", "export", at("model.json"), "--out", at("exported.json"))
		s.ok("model", "import", at("exported.json"), "--model-name=theirs", "--out", at("imported.json"))
		s.ok("model", "features", at("in"), "--out", at("features.csv"))
		s.ok("score", at("rides.csv"), "--model", at("imported.json"), "--reference", reference, "--out", at("scored.csv"))

		assert.Contains(t, readObject(t, at("model.html")), "ours")
		assert.Contains(t, s.fails(1, "inspect", at("in"), "--out", at("pipeline.yaml")), "exists: remove it")
		assert.Contains(t, s.fails(exitUsage, "convert", at("rides.csv"), "--out", at("rides.csv")), "is also an input")
	}
	for _, name := range []string{"in/trip_fare.csv", "rides.csv", "features.csv", "scored.csv"} {
		assert.Equal(t, s.read(name), readObject(t, bucket.Address(name)), name)
	}
	assert.Contains(t, s.read("scored.csv"), "Midtown")
	assert.Contains(t, s.read("scored.csv"), "theirs")
	hidden, err := storage.Glob(t.Context(), bucket.Address("**/.*"))
	require.NoError(t, err)
	assert.Empty(t, hidden)
}

func TestThePipelineFileAndItsLookupAreObjects(t *testing.T) {
	s, bucket := newShell(t), testbed.MemoryS3(t)
	for name, content := range map[string]string{
		"vendors.csv": "code,name\nCMT,Creative\nVTS,VeriFone\n",
		"pipeline.yaml": "lookups: {vendors: {file: vendors.csv, key: code}}\n" +
			"attributes: {vendor: 'vendors[vendor_id].name'}\n",
	} {
		require.NoError(t, storage.WriteFile(t.Context(), bucket.Address("settings", name), []byte(content)))
	}
	s.ok("generate", "--rides=20", "--out=in")
	assert.Contains(t, s.ok("score", "in", "--config", bucket.Address("settings/pipeline.yaml")), `"vendor":"VeriFone"`)
}

func TestSQLReadsAndWritesObjects(t *testing.T) {
	if !query.Available {
		t.Skip("this build has no SQL")
	}
	s, bucket := newShell(t), testbed.MemoryS3(t)
	s.ok("generate", "--rides=100", "--out", bucket.Address("in"))
	both := "FROM read_csv(" + query.Literal(bucket.Address("in/*.csv")) + ", union_by_name = true)"
	s.ok("query", both, "--out", bucket.Address("both.parquet"))
	s.ok("sample", bucket.Address("both.parquet"), "--every=10", "--out", bucket.Address("sample.csv"))
	assert.Equal(t, "20", s.ask("SELECT count(*) FROM "+query.Literal(bucket.Address("sample.csv"))))
	assert.Contains(t, s.fails(exitUsage, "query", both, "--out", bucket.Address("in/trip_data.csv")), "is also an input")
}

func TestReferenceDataIsFetchedIntoAStore(t *testing.T) {
	s, bucket := newShell(t), testbed.MemoryS3(t)
	const zones = "LocationID,Borough\n3,Queens\n"
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(zones))
	}))
	defer mirror.Close()
	complaint := s.fails(1, "reference", "fetch", "--from", mirror.URL, "--reference", bucket.Address("reference"))
	assert.Contains(t, complaint, "central_park_weather.csv sent something else")
	assert.Equal(t, zones, readObject(t, bucket.Address("reference/taxi_zone_lookup.csv")))
	stored, err := storage.List(t.Context(), bucket.Address("reference"))
	require.NoError(t, err)
	assert.Len(t, stored, 1)
}

func TestBadAddressesAreRefusedWithoutTheirSecrets(t *testing.T) {
	s, bucket := newShell(t), testbed.MemoryS3(t)
	s.ok("generate", "--rides=10", "--out=in")
	bucket.Inject(s3test.Always(s3test.Forbid))
	commands := []string{
		"generate --out @", "convert in --out @", "score in --out @", "score in --model @", "score in --reference @",
		"score in --lake @", "score @", "score in --config @", "rejects retry @",
		"run in --out @", "run in --lake @", "train in --out @", "train --lake @",
		"inspect in --out @", "model export builtin --out @", "model import @ --out model.json",
	}
	if query.Available {
		commands = append(commands, "sample @", "sample in/trip_fare.csv --out @", "sample --lake @")
	}
	for address, want := range map[string]string{
		"gs://bucket/a.csv?key=hunter2":             "gs:// addresses are not supported",
		"s3://me:hunter2@" + bucket.Name + "/a.csv": "an address takes no credentials",
		bucket.Address("a.csv"):                     "the store answered 403",
	} {
		for _, command := range commands {
			p := s.start(strings.Fields(strings.Replace(command, "@", address, 1))...)
			assert.NotZero(t, p.wait(), command)
			assert.Contains(t, p.stderr.String(), want, command)
			assert.NotContains(t, p.stderr.String()+p.stdout.String(), "hunter2", command)
		}
	}
}
