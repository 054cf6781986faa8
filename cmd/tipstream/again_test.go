package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/fixture"
)

// withRidesAndModels makes rides.csv, and two different models that are both named "new".
func (s *shell) withRidesAndModels() *shell {
	s.ok("generate", "--rides=1000", "--out=pair")
	s.ok("convert", "pair", "--out=rides.csv")
	for file, features := range map[string]string{"new.json": "trip_distance", "namesake.json": "pickup_hour"} {
		s.ok("train", "rides.csv", "--kind=linear", "--test-share=0", "--model-name=new",
			"--features="+features, "--out="+file)
	}
	return s
}

func TestAFileThatWasRunIsNotPassedOffAsAnotherModels(t *testing.T) {
	s := newShell(t).withRidesAndModels()
	s.ok("run", "rides.csv")
	complaint := s.fails(1, "run", "rides.csv", "--model=new.json", "--out=out.jsonl")
	assert.Contains(t, complaint, "scored by the model builtin and not by new")
	assert.Contains(t, complaint, `use "tipstream score"`)
	assert.NoFileExists(t, s.path("out.jsonl"))
	assert.Contains(t, s.ends(0, s.start("run", "rides.csv", "--model=new.json")).stderr.String(), "and not by new")

	s.ok("run", "rides.csv", "--data=other", "--model=new.json", "--out=first.jsonl")
	s.ok("run", "rides.csv", "--data=other", "--model=new.json", "--out=again.jsonl")
	assert.Equal(t, s.read("first.jsonl"), s.read("again.jsonl"))
	assert.Contains(t, s.fails(1, "run", "rides.csv", "--data=other", "--model=namesake.json", "--out=out.jsonl"),
		"a different model that was also named new")
	assert.Contains(t, s.fails(1, "run", "rides.csv", "--data=other", "--out=out.jsonl"), "and not by builtin")
}

func TestAFileThatWasRunIsNotPassedOffAsOtherReferenceDatas(t *testing.T) {
	s := newShell(t)
	s.ok("generate", "--rides=300", "--out=pair")
	dir := fixture.Reference(t)
	s.ok("run", "pair", "--reference", dir, "--out=first.jsonl")
	s.ok("run", "pair", "--reference", fixture.Reference(t), "--out=again.jsonl")
	assert.Equal(t, s.read("first.jsonl"), s.read("again.jsonl"))
	assert.Contains(t, s.fails(1, "run", "pair", "--out=out.jsonl"), "other reference data")

	weather := "STATION,DATE,AWND,PRCP,SNOW,SNWD,TMAX,TMIN\nX,2013-01-01,6.5,0.25,1.5,2.0,41,26\n"
	require.NoError(t, os.WriteFile(filepath.Join(dir, "weather.csv"), []byte(weather), 0o600))
	assert.Contains(t, s.fails(1, "run", "pair", "--reference", dir, "--out=out.jsonl"), "reference data (weather)")
	assert.NoFileExists(t, s.path("out.jsonl"))
}

func TestRidesThatTheLakeKeepsAreNotPassedOffAsNewlyScored(t *testing.T) {
	s := newShell(t).withRidesAndModels()
	s.write("part.csv", strings.Join(strings.SplitAfter(s.read("rides.csv"), "\n")[:101], ""))
	s.ok("score", "part.csv", "--lake")
	for _, file := range []string{"part.csv", "rides.csv"} {
		assert.Contains(t, s.fails(1, "score", file, "--model=new.json", "--out=out.csv", "--lake"),
			"already has some of these rides, scored by the model builtin and not by new")
		assert.Contains(t, s.fails(1, "score", file, "--reference", fixture.Reference(t), "--lake"),
			"other reference data")
	}
	assert.NoFileExists(t, s.path("out.csv"))

	learning := s.ends(0, s.start("score", "rides.csv", "--learn=all", "--lake"))
	assert.Contains(t, learning.stderr.String(), "100 of these rides were already in the lake")
	assert.Contains(t, learning.stderr.String(), "no accuracy is shown")
	assert.Empty(t, decodeLines[summary](t, learning.stdout.String())[0].Accuracy)

	s.write("tlc.csv", tlcRows)
	s.ok("score", "tlc.csv", "--model=new.json", "--lake")
	s.ok("score", "tlc.csv", "--model=new.json", "--lake")
}
