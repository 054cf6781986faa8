package model

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/tipstream/tipstream/event"
)

// Unit says what a regression predicts.
type Unit string

// The units of an imported regression. The zero value goes by its typical output.
const (
	Rate    Unit = "rate" // the tip over the amount before tip
	Dollars Unit = "dollars"
)

// IsLightGBM reports whether a file is one of LightGBM's text models.
func IsLightGBM(data []byte) bool {
	return strings.HasPrefix(strings.TrimPrefix(string(data[:min(len(data), 8)]), "\ufeff"), "tree")
}

// Importer makes one model of LightGBM's: a binary one for whether there is a tip,
// a regression for its amount, and a multiclass one for its class.
type Importer struct {
	Unit  Unit
	model Model
}

// Add takes the text of one model, and says what it will be used for.
func (im *Importer) Add(text []byte) (use string, err error) {
	body, _, whole := strings.Cut(strings.ReplaceAll(string(text), "\r\n", "\n"), "\nend of trees")
	blocks := strings.Split(body, "\nTree=")
	if !IsLightGBM(text) || !whole || len(blocks) < 2 {
		return "", errors.New("it is not a LightGBM text model, or is cut off: write it with Booster.save_model")
	}
	header := fieldsOf(blocks[0])
	p := &Predictor{Features: strings.Fields(header["feature_names"]), Forest: &Forest{}}
	if _, err := placesOf(p.Features); err != nil {
		return "", fmt.Errorf("%w; train on the columns that \"tipstream model features\" writes", err)
	}
	values, err := pandasValues(string(text), header)
	if err != nil {
		return "", err
	}
	for i, block := range blocks[1:] {
		tree, err := parseTree(fieldsOf(block))
		if err == nil {
			err = tree.check(len(p.Features))
		}
		if err != nil {
			return "", fmt.Errorf("tree %d: %w", i, err)
		}
		tree.decode(values)
		p.Forest.Trees = append(p.Forest.Trees, tree)
	}
	slot, outputs, scale, err := im.slotFor(header, p)
	if err != nil {
		return "", err
	}
	if _, averaged := header["average_output"]; averaged {
		scale /= float64(len(p.Forest.Trees) / outputs)
	}
	for _, tree := range p.Forest.Trees {
		floats.Scale(scale, tree.Leaves)
	}
	if err := p.prepare(outputs); err != nil {
		return "", err
	}
	if *slot != nil {
		return "", errors.New("another of the files predicts the same")
	}
	switch slot {
	case &im.model.Class:
		use = "the class of the tip"
	case &im.model.Tipped:
		if use = "whether there is a tip"; header["objective"] == "cross_entropy" && typicalOutput(p) < 0 {
			return "", errors.New("it gives a card ride less than an even chance, so its labels seem to be rates: train those with a regression objective")
		}
	default:
		if p.Dollars, err = im.inDollars(typicalOutput(p)); err != nil {
			return "", err
		}
		use = map[bool]string{true: "the tip in dollars", false: "the tip over the amount before tip"}[p.Dollars]
	}
	*slot = p
	return use, nil
}

// typicalOutput is the mean of what a predictor says of card rides of two miles,
// at all hours and in all zones.
func typicalOutput(p *Predictor) (mean float64) {
	const zones = 263
	for i := range int64(zones) {
		var r event.Prediction
		r.Fare.Amount, r.Fare.Payment, r.Trip.Miles, r.Seconds = event.Dollars(15), event.Card, event.FloatOf(2), event.IntOf(900)
		r.From.Hour, r.From.Weekday, r.Trip.Passengers, r.Trip.RateCode = event.IntOf(i%24), event.IntOf(1+i%7), event.IntOf(1), event.IntOf(1)
		r.Trip.PickupLocationID, r.Trip.DropoffLocationID = event.IntOf(1+i), event.IntOf(1+i*100%zones)
		var v Vector
		var out [1]float64
		v.Fill(&r)
		p.predict(&v, out[:])
		mean += out[0] / zones
	}
	return mean
}

// inDollars tells a regression's unit by its typical output, unless it was given.
func (im *Importer) inDollars(typical float64) (bool, error) {
	switch rate, dollars := typical > 0.02 && typical < 0.5, typical > 1 && typical < 10; {
	case im.Unit == "" && rate == dollars:
		return false, fmt.Errorf("it predicts %.3g for a fare of $15, which is no usual rate and no usual tip: say which it is with --predicts", typical)
	case im.Unit == Rate && dollars:
		return false, fmt.Errorf("it predicts %.3g for a fare of $15, which is not a rate: check --predicts", typical)
	default:
		return im.Unit == Dollars || im.Unit == "" && dollars, nil
	}
}

// Model returns the model. What was not imported comes from the built-in one.
func (im *Importer) Model(name string) (*Model, error) {
	m := &im.model
	m.Card.Kind, m.FlatRate = Imported, Builtin().FlatRate
	if m.Tipped == nil || m.Amount == nil {
		m.Rates = Builtin().Rates
	}
	return m, m.finish(name)
}

func (im *Importer) slotFor(header map[string]string, p *Predictor) (slot **Predictor, outputs int, scale float64, err error) {
	switch objective, settings, _ := strings.Cut(header["objective"], " "); {
	case objective == "binary":
		scale, err = strconv.ParseFloat(strings.TrimPrefix(settings, "sigmoid:"), 64)
		return &im.model.Tipped, 1, scale, err
	case objective == "cross_entropy":
		return &im.model.Tipped, 1, 1, nil
	case objective == "multiclass" && header["num_class"] == strconv.Itoa(event.TipClasses):
		return &im.model.Class, event.TipClasses, 1, nil
	case slices.Contains([]string{"poisson", "gamma", "tweedie"}, objective):
		p.Forest.Exp = true
		return &im.model.Amount, 1, 1, nil
	case slices.Contains([]string{"regression", "regression_l1", "huber", "fair", "quantile", "mape"}, objective) && settings == "":
		return &im.model.Amount, 1, 1, nil
	}
	return nil, 0, 0, fmt.Errorf("its objective %q is not binary, a regression, or multiclass with %d classes", header["objective"], event.TipClasses)
}

func fieldsOf(block string) map[string]string {
	fields := map[string]string{}
	for line := range strings.Lines(block) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		fields[name] = value
	}
	return fields
}

func numbers[T int | float64](text string) (all []T, err error) {
	for word := range strings.FieldsSeq(text) {
		number, err := strconv.ParseFloat(word, 64)
		if err != nil {
			return nil, fmt.Errorf("%.20q is not a number", word)
		}
		all = append(all, T(min(max(number, -math.MaxFloat64), math.MaxFloat64))) // JSON has no infinity.
	}
	return all, nil
}

func parseTree(fields map[string]string) (t Tree, err error) {
	if fields["is_linear"] == "1" {
		return t, errors.New("linear trees cannot be imported")
	}
	integers := func(name string) []int {
		all, failure := numbers[int](fields[name])
		err = cmp.Or(err, failure)
		return all
	}
	t.Feature, t.Left, t.Right = integers("split_feature"), integers("left_child"), integers("right_child")
	decisions, boundaries, bitsets := integers("decision_type"), integers("cat_boundaries"), integers("cat_threshold")
	var errThresholds, errLeaves error
	t.Threshold, errThresholds = numbers[float64](fields["threshold"])
	t.Leaves, errLeaves = numbers[float64](fields["leaf_value"])
	if err = cmp.Or(err, errThresholds, errLeaves); err != nil || len(decisions) != len(t.Feature) || len(t.Threshold) != len(t.Feature) {
		return t, cmp.Or(err, errors.New("its lists differ in length"))
	}

	t.Categories = map[int][]int{}
	for split, decision := range decisions {
		// LightGBM's bits: categorical, default left, and two for what counts as missing.
		categorical, rule := decision&1 != 0, decision>>1&missingGoesLeft
		switch set := int(t.Threshold[split]); {
		case categorical && (set < 0 || set+1 >= len(boundaries) || boundaries[set] < 0 || boundaries[set] > boundaries[set+1] || boundaries[set+1] > len(bitsets)):
			return t, errors.New("a set of categories is missing")
		case categorical:
			rule, t.Threshold[split], t.Categories[split] = 0, 0, categoriesIn(bitsets[boundaries[set]:boundaries[set+1]])
		case decision>>2&3 == 1:
			rule |= zeroIsMissing
		case decision>>2&3 == 0 && t.Threshold[split] >= 0: // A missing value counts as 0.
			rule = missingGoesLeft
		case decision>>2&3 == 0:
			rule = 0
		}
		t.Missing = append(t.Missing, rule)
	}
	return t, nil
}

func categoriesIn(bitset []int) []int {
	found := []int{}
	for category := range 32 * len(bitset) {
		if bitset[category/32]>>(category%32)&1 != 0 {
			found = append(found, category)
		}
	}
	return found
}
