//go:build integration

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/query"
	"github.com/tipstream/tipstream/state/storage"
)

func TestTheRealPairOnSeaweedFS(t *testing.T) {
	s := newShell(t)
	root := testbed.S3(t).Address()
	s.runTheRealPairIn(root, root+"/lake", "AWS_ALLOW_HTTP=true", "AWS_REGION=us-east-1")
}

func TestTheRealPairOnAzurite(t *testing.T) {
	root, endpoint := testbed.Azurite(t)
	s := newSerialShell(t)
	s.runTheRealPairIn(root, strings.Replace(root, "azblob:", "az:", 1)+"/lake",
		"AZURE_STORAGE_ACCOUNT_NAME="+testbed.AzuriteAccount, "AZURE_STORAGE_ACCOUNT_KEY="+testbed.AzuriteKey,
		"AZURE_STORAGE_ENDPOINT="+endpoint, "AZURE_ALLOW_HTTP=true")
}

// newSerialShell is newShell for a test that sets the environment.
func newSerialShell(t *testing.T) *shell {
	dir := t.TempDir()
	env := []string{asProgram + "=1", "XDG_CACHE_HOME=" + dir, "TIPSTREAM_HTTP=127.0.0.1:0"}
	return &shell{t: t, dir: dir, env: env}
}

// runTheRealPairIn has the files and the lake in a store. Python's deltalake has its own address and variables.
func (s *shell) runTheRealPairIn(root, pythonsLake string, pythonsVariables ...string) {
	t := s.t
	trips, fares := fixture.Shared(t, "data/2013/trip_data_1.csv"), fixture.Shared(t, "data/2013/trip_fare_1.csv")
	for _, file := range []string{trips, fares} {
		require.NoError(t, storage.Copy(t.Context(), file, storage.Join(root, "2013", filepath.Base(file))))
	}
	const totals = "10000,10000,148389.14,"
	const pickups = "min(pickup_datetime), max(pickup_datetime)"
	want := totals + s.ask("SELECT "+pickups+" FROM "+query.Literal(trips))

	s.env = append(s.env, "TIPSTREAM_LAKE="+root+"/lake")
	s.ok("run", root+"/2013/trip_data_1.csv", root+"/2013/trip_fare_1.csv", "--shards=2")
	assert.Equal(t, want, s.ask("SELECT count(*), count(DISTINCT id), sum(total_amount), "+pickups+" FROM rides"))

	s.env = append(s.env, pythonsVariables...)
	script := filepath.Join(fixture.Root(), "cmd", "tipstream", "testdata", "read_lake.py")
	python := s.ends(0, s.launch("", fixture.Python(), script, pythonsLake))
	assert.Equal(t, want, strings.TrimSpace(python.stdout.String()))
}
