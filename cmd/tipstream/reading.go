package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream"
)

// adoptReading gives the command a pipeline's time zone and join key, so that it needs no --config for them.
// It fails if the command was given others.
func (a *app) adoptReading(ctx context.Context, pipeline *stream.Pipeline) error {
	zone, joinOn, err := pipeline.Reading(ctx)
	if err != nil {
		return err
	}
	if a.file.TimeZone != "" && a.file.TimeZone != zone {
		return fmt.Errorf("the pipeline's time zone is %s, not %s: check --config and --time-zone", zone, a.file.TimeZone)
	}
	if len(a.file.JoinOn) > 0 && !slices.Equal(a.file.JoinOn, joinOn) {
		return fmt.Errorf("the pipeline joins on %s, not on %s: check --config", joinOn, a.file.JoinOn)
	}
	a.file.JoinOn = joinOn
	for _, side := range event.Sides {
		a.file.Topics[side].JoinOn = joinOn
	}
	return event.SetZone(zone)
}
