package main

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/operators/model"
)

func (a *app) printEvaluation(m *model.Model, e *model.Evaluation) error {
	switch a.format {
	case formatJSON:
		return printJSON(a.stdout, struct {
			Name string `json:"name"`
			*model.Evaluation
		}{m.Name, e})
	case formatCSV:
		return printCSV(a.stdout, a.scoreRows(&e.Scores)...)
	}
	fmt.Fprintf(a.stdout, "%s is trained on %s rides. When fitted to %s of them and tested on the other %s:\n\n",
		m.Name, humanize.Comma(int64(m.Card.Rides)), humanize.Comma(int64(e.Fitted)), humanize.Comma(int64(e.Rides)))
	rows := append(a.scoreRows(&e.Scores), nil, []any{"tipped", "predicted no", "predicted yes"})
	for i, name := range []string{"no", "yes"} {
		rows = append(rows, []any{name, int64(e.TippedConfusion[i][0]), int64(e.TippedConfusion[i][1])})
	}
	rows = append(rows, nil, []any{"class", "predicted 0", 1, 2, 3, 4})
	for class, counts := range e.ClassConfusion {
		rows = append(rows, []any{class, int64(counts[0]), int64(counts[1]), int64(counts[2]), int64(counts[3]), int64(counts[4])})
	}
	rows = append(rows, nil, []any{"predicted chance of a tip", "share with one"})
	for _, p := range e.Calibration {
		rows = append(rows, []any{fmt.Sprintf("%.3f", p.X), fmt.Sprintf("%.3f", p.Y)})
	}
	const shown = 8
	rows = append(rows, nil, []any{"what drives tips, by shuffling", "error grows by, $", "AUC falls by"})
	for _, d := range e.Drivers[:min(shown, len(e.Drivers))] {
		rows = append(rows, []any{d.Feature, fmt.Sprintf("%.3f", d.MAE), fmt.Sprintf("%.3f", d.AUC)})
	}
	if len(e.Coefficients) > 0 {
		rows = append(rows, nil, []any{"coefficient", "log odds of a tip", "tip rate"})
	}
	for _, c := range e.Coefficients[:min(shown, len(e.Coefficients))] {
		rows = append(rows, []any{c.Term, fmt.Sprintf("%+.3f", c.LogOdds), fmt.Sprintf("%+.2f%%", 100*c.Rate)})
	}
	if err := printTable(a.stdout, rows...); err != nil {
		return err
	}
	for _, note := range e.Notes {
		fmt.Fprintf(a.stdout, "\n%s\n", note)
	}
	return nil
}

func (a *app) scoreRows(s *model.Scores) [][]any {
	return [][]any{
		{"measure", "model", "flat rate"},
		{"AUC for a tip", a.orNone(s.AUC), 0.5},
		{"mean absolute error, $", rounded(s.Model.MAE), rounded(s.Baseline.MAE)},
		{"RMSE, $", rounded(s.Model.RMSE), rounded(s.Baseline.RMSE)},
		{"R²", rounded(s.Model.R2), rounded(s.Baseline.R2)},
		{"right class", rounded(s.Model.RightClass), rounded(s.Baseline.RightClass)},
		{"expected tips over real ones", a.orNone(s.ExpectedOverReal), a.orNone(nil)},
		{"share of tips within the range", a.orNone(s.InRange), a.orNone(nil)},
	}
}
