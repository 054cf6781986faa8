package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// pipelineFlags name the pipeline file, and overrule it.
type pipelineFlags struct {
	config.Flags
	path string
}

func (f *pipelineFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.path, "config", "", "the pipeline `FILE`, which describes your own data")
	flags.StringVar(&f.TimeZone, "time-zone", "", "the `ZONE` of the city's clocks (default: "+event.NewYork+")")
	choiceVar(flags, &f.Times, "times",
		"wall: times are the city's, whatever their label; utc: those with no label are UTC (default: as labelled)",
		decode.Wall, decode.UTC)
	choiceVar(flags, &f.DateOrder, "date-order",
		"how to read a date such as 01/02/2013 (default: found from the file)",
		decode.MonthFirst, decode.DayFirst)
}

// loadPipelineFile must come before any use of a time or of the topics' names.
func (a *app) loadPipelineFile() error {
	flags := &a.pipelineFlags
	flags.Topics = [2]string{a.brokers.TripsTopic, a.brokers.FaresTopic}
	file, err := flags.Load(flags.path)
	if err != nil {
		return multiline{err}
	}
	a.file = file
	a.brokers.TripsTopic = file.Topics[event.Trips].Name
	a.brokers.FaresTopic = file.Topics[event.Fares].Name
	if file.TimeZone == "" {
		return nil
	}
	if err := event.SetZone(file.TimeZone); err != nil { // The file's has been checked.
		return fmt.Errorf("--time-zone: %w", err)
	}
	return nil
}

// keepTimesToFiles takes --times off the topics. A pipeline remembers how it reads those, and its
// next files may well be labelled rightly.
func (a *app) keepTimesToFiles() error {
	flags := a.pipelineFlags
	if flags.Times == "" {
		return nil
	}
	flags.Times = ""
	file, err := flags.Load(flags.path)
	a.file.Topics = file.Topics
	return err
}
