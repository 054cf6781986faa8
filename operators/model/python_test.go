//go:build integration

package model

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/internal/fixture"
)

func TestImportedModelsAgreeWithPython(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 1))
	var exported bytes.Buffer
	writer, err := table.NewWriter(&exported, table.CSV, ExportColumns)
	require.NoError(t, err)
	examples := make([]*Example, 6000)
	for i := range examples {
		p := randomRide(random, false)
		rate := 0.05*float64(p.Trip.DropoffLocationID.Value%5) + 0.002*float64(p.From.Hour.Value*p.Trip.Passengers.Value)
		rate += map[string]float64{"CMT": 0.04}[p.Trip.Vendor] + 0.02*float64(p.Trip.PickupLocationID.Value/100)
		// Only the rides that Python does not train on lack an hour.
		for _, field := range []*event.Int{&p.Trip.Passengers, &p.Trip.DropoffLocationID, &p.From.Hour}[:2+2*i/len(examples)] {
			if random.IntN(8) == 0 {
				*field, rate = event.Int{}, 0
			}
		}
		p.Fare.Tip = event.Dollars(rate * p.Fare.BeforeTip().Dollars())
		examples[i] = ExampleOf(p)
		require.NoError(t, writer.Write(examples[i].Export()))
	}
	require.NoError(t, writer.Close())
	require.NoError(t, os.WriteFile(filepath.Join(dir, "features.csv"), exported.Bytes(), 0o600))
	python := exec.CommandContext(t.Context(), fixture.Python(), filepath.Join(fixture.Root(), "operators", "model", "testdata", "fit_lightgbm.py"))
	python.Dir = dir
	output, err := python.CombinedOutput()
	require.NoError(t, err, string(output))

	for _, name := range []string{"small", "large", "zeros", "forest", "pandas", "mixed", "unnamed", "classes"} {
		text, errText := os.ReadFile(filepath.Join(dir, name+".txt"))
		printed, errPrinted := os.ReadFile(filepath.Join(dir, name+".out"))
		want, errNumbers := numbers[float64](string(printed))
		importer := Importer{Unit: map[string]Unit{"small": Rate, "forest": Rate, "mixed": Rate, "unnamed": Rate,
			"large": Dollars, "zeros": Dollars}[name]}
		_, errImport := importer.Add(text)
		require.NoError(t, errors.Join(errText, errPrinted, errNumbers, errImport), name)
		require.Contains(t, string(text), "cat_threshold", name)
		imported, err := importer.Model("")
		require.NoError(t, err)
		file, err := imported.Encode()
		require.NoError(t, err)
		m, err := Load(file)
		require.NoError(t, err)

		var got []float64
		for _, e := range examples {
			out := make([]float64, len(want)/len(examples))
			switch name {
			case "pandas":
				m.Tipped.predict(&e.Vector, out)
				out[0] = sigmoid(out[0])
			case "classes":
				m.Class.predict(&e.Vector, out)
				softmax(out)
			default:
				m.Amount.predict(&e.Vector, out)
				require.Equal(t, name == "large" || name == "zeros", m.Amount.Dollars, name)
			}
			got = append(got, out...)
		}
		require.InDeltaSlice(t, want, got, 1e-9, name)
	}
}
