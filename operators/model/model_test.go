package model

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/fixture"
)

// randomRide is plausible or, if wild, anything that an event may hold.
func randomRide(random *rand.Rand, wild bool) *event.Prediction {
	p := &event.Prediction{}
	miles := 0.3 + random.ExpFloat64()*3
	p.Trip = event.Trip{
		Vendor: vendors[1+random.IntN(2)], CabType: "yellow", Miles: event.FloatOf(miles), Passengers: event.IntOf(1 + random.Int64N(3)), RateCode: event.IntOf(1),
		PickupLocationID: event.IntOf(1 + random.Int64N(263)), DropoffLocationID: event.IntOf(1 + random.Int64N(20)),
	}
	p.Trip.Pickup = event.Wall(time.Unix(1.7e9+random.Int64N(1e6), 0).UTC())
	p.Fare = event.Fare{Payment: event.Card, Amount: event.Dollars(3 + 3.5*miles + 4*random.Float64()), MTATax: event.Cents(50)}
	p.From.Hour, p.From.Weekday, p.Seconds = event.IntOf(random.Int64N(24)), event.IntOf(1+random.Int64N(7)), event.IntOf(int64(miles*300)+random.Int64N(600))
	for _, column := range event.PredictionColumns {
		if !wild || random.IntN(4) > 0 {
			continue
		}
		size := []int64{0, -3, 255, 9e9, -9e9}[random.IntN(5)]
		switch field := column.Field(p).(type) {
		case *event.Int:
			*field = event.Int{Value: size, Valid: size != 0}
		case *event.Float:
			*field = event.Float{Value: float64(size), Valid: random.IntN(2) == 0}
		case *event.Money:
			*field = event.Cents(size * 100)
		case *event.Text:
			*field = event.Text([]string{"", "?", event.Cash, event.Dispute}[random.IntN(4)])
		}
	}
	return p
}

// trained learns a world in which one vendor's riders tip 25% and the other's
// 15%, and nobody going to zones 1 to 3 tips at all.
func trained(t testing.TB, change func(*Options)) (*Model, *Evaluation) {
	options := DefaultOptions()
	change(&options)
	trainer, err := NewTrainer(options)
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(1, 1))
	for range 3000 {
		p := randomRide(random, false)
		p.Fare.Tip = event.Dollars(p.Fare.BeforeTip().Dollars() * (map[string]float64{"CMT": 0.25, "VTS": 0.15}[p.Trip.Vendor] + 0.005*random.NormFloat64()))
		if p.Trip.DropoffLocationID.Value <= 3 {
			p.Fare.Tip.Cents = 0
		}
		trainer.Add(ExampleOf(p))
	}
	training, err := trainer.Train(t.Context())
	require.NoError(t, err)
	return training.Model, training.Evaluation
}

func TestEachKindLearnsWhatIsThere(t *testing.T) {
	for _, kind := range []Kind{Counting, Trees, Linear} {
		m, e := trained(t, func(o *Options) { o.Kind = kind })
		assert.Equal(t, [3]int{3000, 1800, 1200}, [3]int{m.Card.Rides, e.Fitted, e.Rides}, "it is tested, and then fitted to all")
		assert.Greater(t, *e.AUC, 0.99, kind)
		assert.Less(t, e.Model.MAE, e.Baseline.MAE/4, kind)
		assert.ElementsMatch(t, []string{"dropoff_location_id", "vendor_id"}, []string{e.Drivers[0].Feature, e.Drivers[1].Feature}, kind)

		file, err := m.Encode()
		require.NoError(t, err)
		again, _ := trained(t, func(o *Options) { o.Kind = kind })
		same, err := again.Encode()
		require.NoError(t, err)
		assert.True(t, bytes.Equal(file, same), "one seed gives one %s model", kind)

		loaded, err := Load(file)
		require.NoError(t, err)
		p := randomRide(rand.New(rand.NewPCG(2, 2)), false)
		p.Trip.Vendor, p.Trip.DropoffLocationID, p.Trip.Passengers = "", event.Int{}, event.Int{}
		loaded.Score(p)
		assert.InDelta(t, 0.2, p.PredictedTip.Dollars()/p.Fare.BeforeTip().Dollars(), 0.06, "%s, with no vendor or zone", kind)
	}
}

func TestOutputsAgreeAndIgnoreTheTip(t *testing.T) {
	linear, _ := trained(t, func(o *Options) { o.Kind, o.AllPayments = Linear, true })
	random := rand.New(rand.NewPCG(1, 1))
	for _, m := range []*Model{Builtin(), linear} {
		for range 5000 {
			p := randomRide(random, true)
			told := *p
			told.Fare.Tip, told.Fare.Total = event.Cents(random.Int64N(5000)), event.Cents(random.Int64N(50_000))
			m.Score(p)
			m.Score(&told)
			told.Fare = p.Fare
			require.Equal(t, *p, told)

			chance, tip := p.TipProbability.Value, p.PredictedTip
			require.True(t, chance >= 0 && chance <= 1 && tip.Cents >= 0 && p.TipIfCard.Cents >= 0 && p.TipIfCard.Dollars() < event.MaxNumber, "%+v", p)
			require.Equal(t, chance >= 0.5, tip.Cents > 0)
			require.EqualValues(t, event.TipClass(tip), p.PredictedClass.Value)
			require.True(t, !p.Fare.RecordsNoTip() || tip.Cents == 0)
			if m.givesDistribution() {
				require.True(t, p.TipLow.Cents <= p.TipIfCard.Cents && p.TipIfCard.Cents <= p.TipHigh.Cents, "%+v", p)
				require.True(t, p.ExpectedTip.Cents >= 0 &&
					max(p.ExpectedTip.Dollars(), p.TipHigh.Dollars()) < event.MaxNumber, "%+v", p)
			}
			_, err := json.Marshal(m.Explain(p))
			require.NoError(t, err)
		}
	}
}

func TestMasksGiveWhatWalkingDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	boosted, _ := trained(t, func(o *Options) { o.Kind = Trees })
	for _, p := range []*Predictor{boosted.Tipped, boosted.Amount} {
		require.NotNil(t, p.Forest.masks)
		for i := range 3000 {
			var v Vector
			v.Fill(randomRide(random, i%2 == 0))
			if tree := p.Forest.Trees[1+random.IntN(len(p.Forest.Trees)-1)]; tree.Categories[0] == nil {
				v[p.places[tree.Feature[0]]] = tree.Threshold[0]
			}
			var fast, walked [1]float64
			p.predict(&v, fast[:])
			(&Predictor{Forest: &Forest{Trees: p.Forest.Trees}, places: p.places}).predict(&v, walked[:])
			require.InDelta(t, walked[0], fast[0], 1e-12)
		}
	}
}

func TestTheBuiltinModelNeedsOnlyAFare(t *testing.T) {
	for _, dollars := range []float64{6.5, 15, 52} {
		p := &event.Prediction{Ride: event.Ride{Trip: event.Trip{CabType: "yellow"}, Fare: event.Fare{Amount: event.Dollars(dollars)}}}
		p.From.Hour, p.From.Weekday = event.IntOf(15), event.IntOf(2)
		Builtin().Score(p)
		assert.InDelta(t, 0.19, p.PredictedTip.Dollars()/dollars, 0.04, dollars)
		assert.Greater(t, p.TipProbability.Value, 0.8, dollars)
	}
}

func TestTheBuiltinModelIsSmallAndAllocatesNothing(t *testing.T) {
	assert.Less(t, len(builtin), 1_000_000)
	p := randomRide(rand.New(rand.NewPCG(1, 1)), false)
	for _, p.Fare.Payment = range []string{event.Card, ""} {
		assert.Zero(t, testing.AllocsPerRun(100, func() { Builtin().Score(p) }))
	}
}

func TestTooLittleToLearnFrom(t *testing.T) {
	for want, rides := range map[string]int{"a model needs at least 100": 150, "all of the 300 rides to train on have a tip": 500} {
		options := DefaultOptions()
		options.Kind = Trees
		trainer, err := NewTrainer(options)
		require.NoError(t, err)
		for range rides {
			trainer.Add(ExampleOf(&event.Prediction{Ride: event.Ride{Fare: event.Fare{Payment: event.Card,
				Amount: event.Cents(900), Tip: event.Cents(100)}}}))
		}
		_, err = trainer.Train(t.Context())
		assert.ErrorContains(t, err, want)
	}
	for want, feature := range map[string]string{"not known until the tip is": "total_amount", `no feature "mood"`: "mood"} {
		options := DefaultOptions()
		options.Features = []string{feature}
		_, err := NewTrainer(options)
		assert.ErrorContains(t, err, want)
	}
}

func TestMoreRidesThanFitAreSampledEvenly(t *testing.T) {
	m, _ := trained(t, func(o *Options) { o.MostRides, o.TestShare = 500, 0 })
	assert.Equal(t, 500, m.Card.Rides)
	assert.Equal(t, [2]string{"2023-11-14", "2023-11-26"}, [2]string{m.Card.FirstPickup[:10], m.Card.LastPickup[:10]})
}

func TestDamagedAndNewerFilesAreRefused(t *testing.T) {
	damaged := func(damage func(*CountingForest)) []byte {
		m, err := Load(builtin)
		require.NoError(t, err)
		damage(m.Rates)
		file, err := m.Encode()
		require.NoError(t, err)
		return file
	}
	for want, file := range map[string][]byte{
		"cut off":               builtin[:len(builtin)/2],
		"not a tipstream":       []byte(`{"name":"x"}`),
		"checksum is wrong":     bytes.Replace(builtin, []byte(`"flat_rate":0.`), []byte(`"flat_rate":1.`), 1),
		"newer tipstream":       bytes.Replace(builtin, []byte(`"tipstream_model":2`), []byte(`"tipstream_model":3`), 1),
		"do not form a tree":    damaged(func(f *CountingForest) { clear(f.Trees[1].Left) }),
		"do not fit its leaves": damaged(func(f *CountingForest) { f.Shares = f.Shares[1:] }),
		"do not add up":         damaged(func(f *CountingForest) { f.Shares[7] = []byte{1} }),
	} {
		_, err := Load(file)
		assert.ErrorContains(t, err, want)
	}
}

func TestWeightedSelect(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		values, half := make([]weighted, 1+random.IntN(40)), 0.0
		for i := range values {
			values[i] = weighted{float64(random.IntN(10)), random.Float64()}
			half += values[i].weight / 2
		}
		cost := func(at float64) (sum float64) {
			for _, v := range values {
				sum += v.weight * math.Abs(v.value-at)
			}
			return sum
		}
		median := weightedSelect(slices.Clone(values), half)
		for _, v := range values {
			require.LessOrEqual(t, cost(median), cost(v.value)+1e-9)
		}
	}
}

func TestIris(t *testing.T) {
	content, err := os.ReadFile(fixture.Shared(t, "data/tables/iris.csv"))
	require.NoError(t, err)
	records, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	require.NoError(t, err)
	var rows [][]float64
	var classes []int
	var species []string
	for _, record := range records {
		row := make([]float64, 4)
		for i := range row {
			row[i], err = strconv.ParseFloat(record[i], 64)
		}
		if err != nil {
			continue // a header
		}
		if !slices.Contains(species, record[4]) {
			species = append(species, record[4])
		}
		rows, classes = append(rows, row), append(classes, slices.Index(species, record[4]))
	}
	fitted, err := FitMultinomial(t.Context(), rows, classes, 1e-5)
	require.NoError(t, err)
	saved, err := json.Marshal(fitted)
	require.NoError(t, err)
	var loaded Regression
	require.NoError(t, json.Unmarshal(saved, &loaded))
	for want, flower := range map[string][]float64{"Iris-setosa": {5.1, 3.5, 1.4, 0.2}, "Iris-virginica": {6.2, 3.4, 5.4, 2.3}} {
		odds := make([]float64, len(species))
		loaded.Predict(flower, odds)
		assert.Equal(t, want, species[slices.Index(odds, slices.Max(odds))])
	}
}

func TestAModelOfAllPaymentsIsJudgedOnCardRides(t *testing.T) {
	for _, kind := range []Kind{Counting, Trees, Linear} {
		options := DefaultOptions()
		options.Kind, options.AllPayments = kind, true
		trainer, err := NewTrainer(options)
		require.NoError(t, err)
		random := rand.New(rand.NewPCG(1, 1))
		for i := range 2000 {
			p := randomRide(random, false)
			p.Fare.Tip = event.Dollars(0.2 * p.BeforeTip().Dollars())
			if i%5 < 3 {
				p.Fare.Payment, p.Fare.Tip = event.Cash, event.Cents(0)
			}
			trainer.Add(ExampleOf(p))
		}
		training, err := trainer.Train(t.Context())
		require.NoError(t, err)
		e := training.Evaluation
		assert.InDelta(t, 0.2, training.Model.FlatRate, 0.001, kind)
		assert.InDelta(t, 0.4*float64(e.Rides), e.CardRides, 40, kind)
		assert.Less(t, e.Baseline.MAE, 0.01, kind)
		assert.Greater(t, *e.AUC, 0.99, kind)
	}
}

// BenchmarkScore takes rides of today's kind, in all zones. One whose payment is not yet
// known goes through both of the model's forests.
func BenchmarkScore(b *testing.B) {
	for _, payment := range []string{event.Card, event.Unknown} {
		random, rides := rand.New(rand.NewPCG(1, 1)), make([]*event.Prediction, 1024)
		for i := range rides {
			p := randomRide(random, false)
			p.Trip.CabType, p.Trip.DropoffLocationID = cabTypes[i%8/7], event.IntOf(1+random.Int64N(263))
			p.From.Year, p.From.Month = event.IntOf(2025), event.IntOf(1)
			p.Fare.Payment, p.Fare.CongestionSurcharge, p.Fare.ImprovementSurcharge = payment, event.Cents(250), event.Cents(100)
			rides[i] = p
		}
		b.Run(payment, func(b *testing.B) {
			m := Builtin()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				m.Score(rides[i%len(rides)])
			}
		})
	}
}
