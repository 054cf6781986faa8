package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream"
)

func TestTheTutorialsScoreIsExplained(t *testing.T) {
	pair := []string{fixture.Shared(t, "data/2013/trip_data_1.csv"), fixture.Shared(t, "data/2013/trip_fare_1.csv")}
	s := newShell(t)
	e := decodeLines[model.Evaluation](t, s.ok("train", pair[0], pair[1], "--out=tutorial.json", "--kind=linear", "--all-payments", "--split=random",
		"--features=trip_distance,passenger_count,payment_type,vendor_id"))[0]
	t.Log(*e.AUC, e.Notes)
	assert.True(t, *e.AUC > 0.97 && *e.AUC < 0.985, *e.AUC)
	assert.Equal(t, "payment_type", e.Drivers[0].Feature)
	assert.Contains(t, s.read("tutorial.html"), "Cash tips are not recorded")
}

func TestModelsAreSwappedLive(t *testing.T) {
	s := newShell(t).withBrokers()
	s.ok("generate", "--rides=3000", "--out=history", "--seed=2")
	s.ok("score", "history", "--lake")
	assert.Contains(t, s.ok("train", "--model-name=first", "--format=table"), "These rides are synthetic")
	assert.NotRegexp(t, `(src|href)=|<script|ZgotmplZ|NaN`, s.read("first.html"))
	s.ok("train", "history", "--kind=linear", "--out=second.json", "--model-name=second")
	s.ok("model", "import", "second.json")
	assert.Contains(t, s.fails(1, "model", "import", "second.json", "--model-name=first"), "has another model named first")

	s.ok("generate", "--rides=4000", "--out=.")
	s.serve("run")
	replay := s.start("replay", "trip_data.csv", "trip_fare.csv", "--speed=3000")
	served := []string{"builtin", "first", "second", "first"}
	for _, name := range served {
		s.ok("model", "promote", name)
		from := s.awaitStatus(func(status stream.Status) bool { return status.Model == name && status.Predictions > 0 }).Predictions
		s.awaitStatus(func(status stream.Status) bool { return status.Predictions > from+10 })
	}
	s.write("damaged.json", strings.Replace(s.read("second.json"), "0.1", "0.2", 1))
	assert.Contains(t, s.fails(1, "model", "import", "damaged.json", "--promote"), "damaged.json: the model is damaged")
	assert.Contains(t, s.fails(1, "model", "promote", "third"), "no such model")
	assert.Contains(t, s.ok("model", "list"), `{"name":"first","serving":true,"kind":"forest"`)
	assert.Subset(t, strings.Fields(s.ok("__complete", "model", "promote", "")), served)
	s.interrupt(1, replay)
	status := decodeLines[stream.Status](t, s.ok("replay", "trip_data.csv", "trip_fare.csv", "--wait"))[0]
	require.Len(t, status.Accuracy, 3)

	lines := s.ok("subscribe", "--count=4000")
	assert.Equal(t, 4000, totalsOf(t, lines).ids)
	var order []string
	fromFile := s.ok("score", "trip_data.csv", "trip_fare.csv", "--model=second.json")
	for line := range strings.Lines(lines) {
		if order = append(order, decodeLines[event.Prediction](t, line)[0].Model); order[len(order)-1] == "second" {
			require.True(t, strings.Contains(fromFile, line), line)
		}
	}
	assert.Equal(t, served, slices.Compact(order))
}
