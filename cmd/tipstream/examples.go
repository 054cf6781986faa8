package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/lake"
)

// exampleFlags are the flags of every command that reads rides with their tips.
type exampleFlags struct {
	fileFlags
	selection model.Selection
}

func (f *exampleFlags) add(flags *pflag.FlagSet) {
	f.fileFlags.add(flags)
	flags.Var(pickupTime{&f.selection.Since}, "since",
		"take only pickups from this `TIME` on, such as 2024, 2024-03 or 2024-03-15")
	flags.Var(pickupTime{&f.selection.Until}, "until", "take only pickups before this `TIME`")
	choiceVar(flags, &f.selection.CabType, "cab-type", "take only the rides of these cabs", "yellow", "green", "for-hire")
}

// pickupTime is a flag such as 2024-03, which stands for the start of that month.
type pickupTime struct{ time *event.Time }

func (p pickupTime) String() string { return "" }
func (p pickupTime) Type() string   { return "TIME" }

func (p pickupTime) Set(text string) error {
	for _, layout := range []string{"2006", "2006-01", time.DateOnly, "2006-01-02 15:04"} {
		if clock, err := time.Parse(layout, text); err == nil {
			*p.time = event.Wall(clock)
			return nil
		}
	}
	if p.time.Parse([]byte(text)) != nil {
		return errors.New("it must be a time such as 2024, 2024-03, 2024-03-15 or \"2024-03-15 18:30:00\"")
	}
	return nil
}

// examples are the chosen rides of some files, or of the lake.
type examples struct {
	notef     func(format string, args ...any)
	selection model.Selection
	paths     []string
	rides     model.Rides
	close     func()
}

func (a *app) openExamples(ctx context.Context, flags exampleFlags, arguments []string, out string) (*examples, error) {
	e := &examples{notef: a.notef, selection: flags.selection, close: func() {}}
	since, until := e.selection.Since, e.selection.Until
	if !since.Null() && !until.Null() && since.Seconds() >= until.Seconds() {
		return nil, usagef("--until is the first time that is left out, so it must be later than --since")
	}
	if len(arguments) == 0 {
		path, err := a.findLake(ctx)
		if err != nil {
			return nil, err
		}
		return e, e.fromLake(ctx, path)
	}
	reference, err := a.readAtlas(ctx)
	if err != nil {
		return nil, err
	}
	inputs, err := a.openFiles(ctx, flags.fileFlags, arguments, out)
	if err != nil {
		return nil, err
	}
	e.paths, e.close = inputs.Paths, inputs.Close
	e.rides = func(visit func(*event.Prediction) error) error {
		if err := batch.EnrichedRides(ctx, inputs.Inputs, reference)(visit); err != nil {
			return err
		}
		return inputs.keepRejects()
	}
	return e, nil
}

func (e *examples) fromLake(ctx context.Context, path string) error {
	if path == "" {
		return usagef("the lake is off: name some files")
	}
	t, err := lake.Open(path, lake.Latest)
	if err != nil {
		return err
	}
	if t.Version < 0 {
		return fmt.Errorf("there are no rides in the lake %s: name some files, or check --lake and --data", path)
	}
	e.paths = t.Files()
	e.rides = batch.LakeRides(ctx, e.paths)
	return nil
}

func (e *examples) each(visit func(*model.Example) error) error {
	chosen := 0
	leftOut, err := e.selection.Each(e.rides, func(example *model.Example) error {
		chosen++
		return visit(example)
	})
	if leftOut > 0 {
		e.notef("leaving out %s synthetic rides, since there are real ones", humanize.Comma(int64(leftOut)))
	}
	if err == nil && chosen == 0 && e.selection != (model.Selection{}) {
		return errors.New("no ride with a tip is within --since, --until and --cab-type")
	}
	return err
}
