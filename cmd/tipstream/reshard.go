package main

import (
	"context"
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/tipstream/tipstream/stream"
)

type reshardFlags struct {
	shards   int
	force    bool
	stateDir string
}

func (a *app) reshardCommand() *cobra.Command {
	var flags reshardFlags
	cmd := &cobra.Command{
		Use:   "reshard --shards N",
		Short: "Change the number of shards of a stopped pipeline",
		Long: `Change the number of shards, and so of the workers that can share the pipeline. All that
it remembers is carried over. Stop every worker first.

With several shards, both topics need the same number of partitions, at least one for each
shard, and producers must key records by medallion and partition them with murmur2.`,
		Example: "  tipstream pipeline reshard --shards 4",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if flags.shards < 1 {
				return usagef("give the new number of shards with --shards, which must be at least 1")
			}
			return a.withPipeline(cmd.Context(), bothBrokers, func(pipeline *stream.Pipeline) error {
				return a.reshard(cmd.Context(), pipeline, flags)
			})
		},
	}
	cmd.Flags().IntVar(&flags.shards, "shards", 0, "split the pipeline into `N` shards")
	cmd.Flags().BoolVar(&flags.force, "force", false, "go on although producers have not used murmur2")
	stateDirFlag(cmd.Flags(), &flags.stateDir)
	return cmd
}

func (a *app) reshard(ctx context.Context, pipeline *stream.Pipeline, flags reshardFlags) error {
	var result stream.Resharded
	command := fmt.Sprint("tipstream pipeline reshard --shards ", flags.shards)
	err := pipeline.Maintain(ctx, command, a.stateDir(flags.stateDir), func(stopped *stream.Stopped) (err error) {
		result, err = stopped.Reshard(ctx, flags.shards, flags.force)
		return err
	})
	if err != nil {
		return err
	}
	if result.Before == result.Shards {
		a.notef("the pipeline has that many shards already")
	}
	if result.Unread > 0 {
		a.notef("%s records have yet to be read, and will join only if they are keyed as several shards need; "+
			"if they are not, go back to --shards 1 until they are read", humanize.Comma(result.Unread))
	}
	if result.CopiedIDs > 0 {
		size := humanize.IBytes(uint64(result.Remembered.Bytes))
		a.notef("the ids of old rides from files tell no shard, so they take %s more places; the state is now %s, "+
			"which --max-state-size must allow", humanize.Comma(result.CopiedIDs), size)
	}
	remembered := result.Remembered
	rows := [][]any{
		{"shards_before", "shards", "waiting_halves", "open_rides", "remembered_rides", "remembered_ids"},
		{result.Before, result.Shards, result.WaitingHalves, result.OpenRides, remembered.Rides, remembered.IDs},
	}
	switch a.format {
	case formatJSON:
		return printJSON(a.stdout, result)
	case formatCSV:
		return printCSV(a.stdout, rows...)
	}
	return printTable(a.stdout, rows...)
}
