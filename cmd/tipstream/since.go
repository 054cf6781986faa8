package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
)

// addSince is for the commands that keep marks. To train, --since means a pickup time.
func (f *fileFlags) addSince(flags *pflag.FlagSet) {
	flags.StringVar(&f.since, "since", "",
		"take only the rows of databases that are new by `COLUMN` since the last time; the mark is under --data")
}

// takeNewForOutput narrows the inputs to the rows that a command has not yet written out. The name of --out plays
// no part, since each run may well have its own.
func (f *files) takeNewForOutput(ctx context.Context, command string) error {
	return f.TakeNew(ctx, ingest.Destination{Name: command + " " + f.app.pipelineName()})
}

// takeNewForScore narrows the inputs to the rows that the lake, or else the output of score, has not had.
func (f *files) takeNewForScore(ctx context.Context, toLake bool) error {
	if !toLake || !f.Incremental() {
		return f.takeNewForOutput(ctx, "score")
	}
	address, err := f.app.claimLake(ctx)
	if err != nil {
		return err
	}
	if address, err = storage.Abs(address); err != nil {
		return err
	}
	table, err := lake.OpenContext(ctx, address, lake.Latest)
	if err != nil {
		return err
	}
	has := func(digest uint64) bool {
		_, loaded := table.Loaded(digest)
		return loaded
	}
	return f.TakeNew(ctx, ingest.Destination{Name: "lake " + address, Has: has})
}
