package main

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/stream"
)

const (
	backupPage = "docs/backup.md"
	paidFare   = `{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48",` +
		`"fare_amount":6.5,"tip_amount":1,"total_amount":7.5}`
	lakeTotals = "SELECT count(*), count(DISTINCT id), sum(total_amount) FROM rides"
)

// unpackRelease makes the default --data folder that of a released archive.
func (s *shell) unpackRelease(name string) {
	archive, err := zip.OpenReader(name)
	require.NoError(s.t, err)
	defer archive.Close()
	require.NoError(s.t, os.CopyFS(s.dir, archive))
	require.NoError(s.t, os.Rename(s.path("data"), s.path("tipstream-data")))
	s.env = append(s.env, "TIPSTREAM_DATA=tipstream-data")
}

func eachRelease(t *testing.T, test func(*testing.T, *shell)) {
	needSQL(t)
	archives, err := filepath.Glob("testdata/format*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, name := range archives {
		t.Run(filepath.Base(name), func(t *testing.T) {
			s := newShell(t)
			s.unpackRelease(name)
			test(t, s)
		})
	}
}

// settleWaitingTrip runs a pipeline until aTrip, which waits in it, has its fare and is the last of 21 rides.
func (s *shell) settleWaitingTrip() {
	s.t.Helper()
	server := s.serve("run", "--window=1000000h")
	s.ends(0, s.pipe(paidFare, "publish", "fares"))
	s.awaitStatus(func(status stream.Status) bool { return status.Settled == 21 })
	assert.NotContains(s.t, s.interrupt(0, server).stderr.String(), "WARN")
}

func TestTheStepsOfAnUpgradeAndTheWayBack(t *testing.T) {
	eachRelease(t, func(t *testing.T, s *shell) {
		const log = "tipstream-data/lake/_delta_log/*"
		released := s.glob(log)
		s.followBackupSteps("Back up the folder")
		checked := s.followBackupSteps("Check the new release")
		assert.Regexp(t, `(?s)"name":"taxi".*"rides":20,.*"trips":20.*"rides":20,"total":255.99`, checked)
		s.settleWaitingTrip()
		assert.Equal(t, "21,21,263.49", s.ask(lakeTotals))

		assert.Contains(t, s.followBackupSteps("Restore the folder"), `"rides":20,`)
		assert.Equal(t, released, s.glob(log))
		s.settleWaitingTrip()
		assert.Equal(t, "21,21,263.49", s.ask(lakeTotals))
	})
}

func TestTheStepsOfABackUpOfEmbeddedBrokers(t *testing.T) {
	needSQL(t)
	s := newShell(t)
	s.env = append(s.env, "TIPSTREAM_DATA=tipstream-data")
	s.ok("generate", "--rides=200", "--out=early")
	s.ok("generate", "--rides=100", "--out=late", "--start=2013-02-01")
	s.ok("run", "early")
	s.ok("run", "late", "--name=second")
	s.followBackupSteps("Back up the folder")
	s.ok("run", "late")
	want := s.ask(lakeTotals)
	require.True(t, strings.HasPrefix(want, "300,300,"), want)

	require.NoError(t, os.RemoveAll(s.path("tipstream-data")))
	s.followBackupSteps("Restore the folder")
	assert.Equal(t, "200", s.ask(countRides))
	assert.Equal(t, "100", s.ask(countRides, "--name=second"))
	s.ok("run", "early", "late")
	assert.Equal(t, want, s.ask(lakeTotals))
	assert.Contains(t, s.ok("report", "trips-by-cab-type"), `"trips":300`)
}
