package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream"
)

// ridesCSV returns card rides of ten minutes, one a minute from the start of 2030. Each
// has a fare of $10 to $30, and the tip that a function gives for its number and vendor.
func ridesCSV(rides int, rate func(n int, vendor string) float64) string {
	var text strings.Builder
	text.WriteString("vendor_id,pickup_datetime,dropoff_datetime,passenger_count,payment_type,fare_amount,tip_amount\n")
	random := rand.New(rand.NewPCG(1, 1))
	for n := range rides {
		pickup, fare := time.Date(2030, 1, 1, 0, n, 0, 0, time.UTC), 10+random.IntN(21)
		vendor := []string{"CMT", "VTS"}[random.IntN(2)]
		fmt.Fprintf(&text, "%s,%s,%s,%d,CRD,%d,%.2f\n", vendor, pickup.Format(time.DateTime),
			pickup.Add(10*time.Minute).Format(time.DateTime),
			1+random.IntN(3), fare, float64(fare)*rate(n, vendor))
	}
	return text.String()
}

func byVendor(_ int, vendor string) float64 {
	return map[string]float64{"CMT": 0.35, "VTS": 0.1}[vendor]
}

func TestScoreLearnsATipOnlyAfterItsDropOff(t *testing.T) {
	s := newShell(t)
	const odd = 3999 // It ends a round.
	scores := func(name string, rate float64, flags ...string) (all []string) {
		s.write(name, ridesCSV(4100, func(n int, vendor string) float64 {
			if n == odd {
				return rate
			}
			return byVendor(n, vendor)
		}))
		for _, p := range decodeLines[event.Prediction](t, s.ok(append(flags, "score", name)...)) {
			all = append(all, string(event.ScoreColumns.AppendJSON(nil, &p)))
		}
		return all
	}
	small, large := scores("small.csv", 0, "--learn=all"), scores("large.csv", 0.9, "--learn=all")
	assert.Equal(t, small, scores("again.csv", 0, "--learn=all"))
	assert.Contains(t, small[odd], `"model":"learned-3-`)
	assert.Equal(t, small[:odd+11], large[:odd+11], "no ride that was picked up before that drop-off knows its tip")
	assert.NotEqual(t, small[odd+12], large[odd+12])
	assert.Contains(t, scores("history.csv", 0)[4099], `"model":"builtin"`, "by default history does not teach")

	s.ok("generate", "--rides=6000", "--out=synthetic")
	assert.Contains(t, s.ends(0, s.start("score", "synthetic", "--learn=all", "--out=out.csv")).stderr.String(),
		"nothing was learned")
}

func TestTrainingComparingAndPromoting(t *testing.T) {
	s := newShell(t).withBrokers()
	s.write("real.csv", ridesCSV(3000, byVendor))
	s.ok("generate", "--rides=3000", "--out=synthetic")
	s.ok("score", "real.csv", "synthetic", "--lake")
	training := s.ends(0, s.start("train", "--model-name=good", "--promote"))
	assert.Contains(t, training.stderr.String(), "leaving out 3,000 synthetic rides")
	card := decodeLines[model.Card](t, s.ok("model", "show"))[0]
	card.Test = nil
	assert.Equal(t, model.Card{Kind: model.Counting, Rides: 3000, FirstPickup: "2030-01-01 00:00:00",
		LastPickup: "2030-01-03 01:59:00"}, card)

	s.ok("train", "--since=2030-01-02", "--until=2030-01-03", "--cab-type=yellow", "--out=day.json")
	assert.Contains(t, s.ok("model", "show", "day.json"), `"rides":1440`)
	assert.Contains(t, s.fails(1, "train", "--cab-type=green"), "no ride with a tip is within")
	assert.Contains(t, s.fails(2, "train", "--since=soon"), "it must be a time such as")

	s.write("flipped.csv", ridesCSV(3000, func(n int, vendor string) float64 {
		if n < 1800 {
			return byVendor(n, vendor)
		}
		return 0.45 - byVendor(n, vendor)
	}))
	poor := []string{"train", "flipped.csv", "--model-name=poor", "--promote"}
	assert.Contains(t, s.fails(1, poor...), "poor is in the registry, but was not promoted: it loses to the flat rate")
	assert.Contains(t, s.ok("model", "show"), `"name":"good"`)
	s.ok(append(poor, "--force")...)
	assert.Contains(t, s.ok("model", "show"), `"name":"poor"`)

	s.ok("model", "export", "good", "--out=good.json")
	assert.Equal(t, s.read("good.json"), s.ok("model", "export", "good"))
	comparison := decodeLines[model.Comparison](t, s.ok("model", "compare", "builtin", "good.json", "real.csv"))[0]
	assert.Equal(t, [2]any{3000, "good"}, [2]any{comparison.Rides, comparison.Better})
	assert.Contains(t, s.ok("model", "compare", "good", "poor", "--format=table"), "good is better.")
	assert.Contains(t, s.fails(1, "model", "delete", "poor"), "poor is serving")

	s.ok("run", "real.csv")
	s.ok("model", "import", "good.json", "--promote")
	s.ok("model", "export", "poor", "--out=poor.json")
	s.ok("model", "delete", "poor")
	assert.NotContains(t, s.ok("model", "list"), "poor")
	assert.Contains(t, s.fails(1, "model", "import", "poor.json", "--promote"), "was not promoted")
}

func TestOnlyTheDemoLearnsFromSyntheticRides(t *testing.T) {
	s := newShell(t)
	demo := s.serve("demo", "--rate=1000")
	testbed.Eventually(t, "the demo's learner", func() bool { return learned(t, demo) > 0 })

	s.ok("generate", "--rides=500", "--out=synthetic")
	s.write("real.csv", ridesCSV(10, byVendor))
	server := s.serve("run", "synthetic", "real.csv", "--stay", "--learn=all")
	testbed.Eventually(t, "the real rides", func() bool { return learned(t, server) >= 10 })
	assert.Equal(t, 10, learned(t, server))
}

func learned(t *testing.T, server *process) int {
	response, err := http.Get(server.dashboard() + "/v1/status")
	require.NoError(t, err)
	defer response.Body.Close()
	var status stream.Status
	require.NoError(t, json.NewDecoder(response.Body).Decode(&status))
	if status.Learner == nil {
		return 0
	}
	return status.Learner.Rides
}

func TestRealRidesGetAnHonestBillAndADistribution(t *testing.T) {
	for name, files := range map[string][]string{
		"2013": {"data/2013/trip_data_1.csv", "data/2013/trip_fare_1.csv"},
		"2025": {"data/tlc/yellow_2025-01.parquet"},
		"2023": {"data/history/green/green_tripdata_2023-02.parquet"},
	} {
		t.Run(name, func(t *testing.T) {
			run := []string{"run", "--out=out.jsonl"}
			for _, file := range files {
				run = append(run, fixture.Shared(t, file))
			}
			s := newShell(t)
			s.ok(run...)
			var rides, agree, inRange, bills, expected, tips float64
			for _, p := range decodeLines[event.Prediction](t, s.read("out.jsonl")) {
				require.True(t, p.AmountBeforeTip.Valid && p.ExpectedTip.Valid && p.TipLow.Valid && p.TipHigh.Valid, p.ID.String())
				if p.Fare.Payment != event.Card {
					continue
				}
				rides++
				bills, expected, tips = bills+p.AmountBeforeTip.Dollars(), expected+p.ExpectedTip.Dollars(), tips+p.Fare.Tip.Dollars()
				if p.AmountBeforeTip.Cents == p.Fare.Total.Cents-p.Fare.Tip.Cents {
					agree++
				}
				if p.TipLow.Cents <= p.Fare.Tip.Cents && p.Fare.Tip.Cents <= p.TipHigh.Cents {
					inRange++
				}
			}
			assert.Greater(t, agree/rides, 0.99)
			assert.GreaterOrEqual(t, inRange/rides, 0.8)
			assert.InEpsilon(t, tips, expected, 0.03)
			if name == "2025" {
				assert.InEpsilon(t, 192_312.37, bills, 0.001)
			}
		})
	}
}
