package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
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

// takeNewForScore narrows the inputs to the rows that a lake has not had or, if its address is "", that the
// output of score has not. A lake is known by its id, so that its marks still serve after it has moved.
func (f *files) takeNewForScore(ctx context.Context, address string) error {
	if address == "" || !f.Incremental() {
		return f.takeNewForOutput(ctx, "score")
	}
	id, err := lake.Identify(address, true)
	if err != nil {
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
	return f.TakeNew(ctx, ingest.Destination{Name: "lake " + id, Has: has})
}
