package main

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/reference"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state/storage"
)

func (a *app) referenceCommand() *cobra.Command {
	var mirror string
	fetch := &cobra.Command{
		Use:   "fetch",
		Short: "Download taxi zones and weather from their publishers",
		Long:  "Download TLC's taxi zones and NOAA's weather in Central Park into --reference, by\ndefault the folder \"reference\", and say where to get the census tracts.",
		Example: `  tipstream reference fetch --reference reference
  tipstream run --reference reference`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir := cmp.Or(a.reference, "reference")
			if err := storage.Check(dir); err != nil {
				return usageError{err}
			}
			fetched, err := reference.Fetch(cmd.Context(), dir, mirror, a.progress.show)
			if a.progress.clear(); len(fetched) > 0 {
				a.notef("fetched %s; use them with --reference %s", strings.Join(fetched, ", "), dir)
			}
			if a.notef("%s", reference.TractsAdvice); err != nil {
				return multiline{err}
			}
			return nil
		},
	}
	fetch.Flags().StringVar(&mirror, "from", "", "fetch the files from under this `URL` instead")
	return group("reference", "Manage zones, census tracts and weather", fetch)
}

// group returns a command that only holds others.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(commands...)
	for _, member := range commands {
		cmd.Example += strings.SplitAfter(member.Example+"\n", "\n")[0]
	}
	cmd.Example = strings.TrimSuffix(cmd.Example, "\n")
	return cmd
}

// readAtlas returns the reference data, with the pipeline file's attributes.
func (a *app) readAtlas(ctx context.Context) (*atlas.Atlas, error) {
	loaded, err := a.readReference(ctx)
	if err == nil {
		loaded.Derive = a.file.Derive
	}
	return loaded, err
}

// readReference reads --reference, and says once what it lacks.
func (a *app) readReference(ctx context.Context) (*atlas.Atlas, error) {
	if !event.InNewYork() {
		if a.reference != "" {
			a.notef("--reference is New York's zones, tracts and weather, so it is not used in %s", event.TimeZone())
		}
		return &atlas.Atlas{}, nil
	}
	if a.reference == "" {
		a.notef("no --reference: zones, tracts and weather will be null (\"tipstream reference fetch\" gets them)")
		return &atlas.Atlas{}, nil
	}
	loaded, err := reference.Load(ctx, a.reference)
	if err != nil {
		return nil, err
	}
	if missing := reference.Missing(loaded); len(missing) > 0 {
		a.notef("the reference data in %s has no %s: those columns will be null", a.reference, strings.Join(missing, " and no "))
	}
	if len(loaded.Weather) > 0 {
		var once sync.Once
		loaded.NoWeather = func(pickup event.Time) {
			once.Do(func() {
				a.notef("the weather in %s lacks %s: on days that it lacks, those columns will be null", a.reference, pickup.Clock().Format(time.DateOnly))
			})
		}
	}
	return loaded, nil
}
