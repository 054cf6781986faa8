package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFlagsOverruleThePipelineFile(t *testing.T) {
	s := newShell(t)
	s.write("rides.csv", "began,cents\n03/02/2025 18:30,950\n")
	s.write("tipstream.yaml", `
time_zone: America/Chicago
files:
  times: utc
  date_order: dmy
  fields: {pickup_datetime: began, fare_amount: cents / 100}
`)
	s.env = append(s.env, "TIPSTREAM_CONFIG=tipstream.yaml")
	assert.Regexp(t, `"2025-02-03 12:30:00".*"fare_amount":9.50`, s.ok("convert", "rides.csv"))
	assert.Contains(t, s.ok("convert", "rides.csv", "--time-zone=Europe/Paris"), "2025-02-03 19:30:00")
	assert.Contains(t, s.ok("convert", "rides.csv", "--times=wall", "--date-order=mdy"), "2025-03-02 18:30:00")
}

func TestMistakesInThePipelineFileStopACommand(t *testing.T) {
	s := newShell(t)
	s.write("bad.yaml", "timezone: UTC\ntrips:\n  \"\\e[2J\": 1\n")
	complaint := s.fails(exitUsage, "run", "--config=bad.yaml")
	assert.Contains(t, complaint, "bad.yaml:1: timezone: unknown key: did you mean time_zone?\nbad.yaml:3: ")
	assert.NotContains(t, complaint, "\x1b")
	assert.Contains(t, s.fails(exitUsage, "run", "--config=none.yaml"), "none.yaml")
	assert.Contains(t, s.fails(exitUsage, "run", "--time-zone=Chicago"), `--time-zone: "Chicago" is not a time zone`)
	assert.NoDirExists(t, s.path("tipstream-data"))
}
