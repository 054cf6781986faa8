package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
)

// summary is what came of some files.
type summary struct {
	operators.Ledger
	Lag          int64                `json:"lag"`
	BadRows      int64                `json:"bad_rows"`
	Rides        int64                `json:"new_rides"`
	Seconds      float64              `json:"seconds"`
	RidesASecond int64                `json:"rides_per_second"`
	Model        string               `json:"model"`
	Accuracy     operators.Accuracies `json:"accuracy"`
	Sample       sample               `json:"sample"`
	// UnusedColumns names the files' columns that were not read.
	UnusedColumns []string `json:"unused_columns"`
	// Replayed is set if the files went through a pipeline.
	Replayed *stream.ReplayedRides `json:"file_rides,omitempty"`
	// Lake is set if the files were scored into a lake.
	Lake *batch.Landed `json:"lake,omitempty"`

	noAccuracy bool // it is not known, and a note has said why
}

func (s *summary) setRate(rides int64, elapsed time.Duration) {
	s.Rides, s.Seconds = rides, math.Round(elapsed.Seconds()*100)/100
	s.RidesASecond = int64(float64(rides) / elapsed.Seconds())
}

// sample is a few predictions. It prefers card rides, which have a tip to compare.
type sample []event.Prediction

// offer reports whether the sample is as good as it can get.
func (s *sample) offer(p *event.Prediction) (full bool) {
	const size = 5
	other := slices.IndexFunc(*s, func(p event.Prediction) bool { return p.Fare.Payment != event.Card })
	switch {
	case len(*s) < size:
		*s = append(*s, *p)
	case other < 0:
		return true
	case p.Fare.Payment == event.Card:
		*s = append(slices.Delete(*s, other, other+1), *p)
	}
	return false
}

func (a *app) printSummary(s summary) error {
	switch a.format {
	case formatJSON:
		return printJSON(a.stdout, s)
	case formatCSV:
		if s.Replayed != nil {
			a.notef("%s", describeRides(*s.Replayed))
		}
		return printCSV(a.stdout, ledgerRows(s.Ledger)...)
	}
	if err := printTable(a.stdout, ledgerRows(s.Ledger)...); err != nil {
		return err
	}
	fmt.Fprintln(a.stdout)
	lines := rideLines{out: a.stdout}
	for i := range s.Sample {
		if err := lines.print(&s.Sample[i]); err != nil {
			return err
		}
	}
	fmt.Fprintf(a.stdout, "\n%s predictions", humanize.Comma(s.Predictions))
	if s.Rides != s.Predictions {
		fmt.Fprintf(a.stdout, ", %s of them new", humanize.Comma(s.Rides))
	}
	if s.Rides > 0 {
		fmt.Fprintf(a.stdout, " in %.1f s: %s rides a second", s.Seconds, humanize.Comma(s.RidesASecond))
	}
	if s.BadRows > 0 {
		fmt.Fprintf(a.stdout, "; bad rows: %s", humanize.Comma(s.BadRows))
	}
	fmt.Fprintln(a.stdout, ".")
	if s.Replayed != nil {
		fmt.Fprintln(a.stdout, describeRides(*s.Replayed))
	}
	if !s.noAccuracy {
		printAccuracy(a.stdout, s.Accuracy)
	}
	return nil
}

func ledgerRows(ledger operators.Ledger) [][]any {
	// A new column goes last, for programs that read the CSV by position.
	rows := [][]any{{"topic", "read", "joined", "settling", "malformed", "duplicate", "unmatched", "waiting", "revising"}}
	for _, side := range event.Sides {
		a := ledger.Side(side)
		rows = append(rows, []any{
			side.String(), a.Read, a.Joined, a.Settling, a.Malformed, a.Duplicate, a.Unmatched, a.Waiting, a.Revising,
		})
	}
	return rows
}

func printAccuracy(out io.Writer, models operators.Accuracies) {
	if len(models) == 0 {
		fmt.Fprintln(out, "No card ride has settled with a tip, so there is no accuracy to show.")
	}
	for _, a := range models {
		fmt.Fprintf(out, "On %s, model %s is %s.\n", cardRides(a), printable(a.Model), errorsOf(a))
	}
}

func cardRides(a operators.Accuracy) string {
	noun := english.PluralWord(int(a.Rides), "card ride", "")
	switch {
	case a.Synthetic == a.Rides:
		noun = "synthetic " + noun
	case a.Synthetic > 0:
		noun += " (" + humanize.Comma(a.Synthetic) + " synthetic)"
	}
	return humanize.Comma(a.Rides) + " " + noun
}

func errorsOf(a operators.Accuracy) string {
	model, baseline := a.Errors()
	return fmt.Sprintf("off by $%.3f on average (a flat rate by $%.3f), and has the class right for %.1f%%",
		model, baseline, 100*float64(a.RightClass)/float64(a.Rides))
}
