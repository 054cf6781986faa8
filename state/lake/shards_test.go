package lake

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
)

func shard(n, of int) Source { return Source{Stream: "s", Shard: n, Shards: of} }

// landShard commits a shard's part of the rides from one number to another, in a stream that holds
// the messages up to held. Its mark moves to through.
func landShard(t *testing.T, table *Table, source Source, held uint64, from, to int64, through uint64) *Batch {
	after, err := table.Resume(source, holdingUpTo(held))
	assert.NoError(t, err)
	batch := table.Begin(source)
	defer batch.Abort()
	for n := from; n < to; n++ {
		if int(n)%source.Shards == source.Shard {
			assert.NoError(t, batch.Add(rideOf(n, 1)))
		}
	}
	assert.NoError(t, batch.CommitStream(after, Mark{through, 1}))
	return batch
}

func TestShardsLandAtOnceWhileAnotherTableCompacts(t *testing.T) {
	onEachStore(t, "", testShardsAtOnce)
}

func testShardsAtOnce(t *testing.T, dir string) {
	const shards, commits = 4, 12
	var writers sync.WaitGroup
	for n := range shards {
		table := open(t, dir, Latest)
		writers.Go(func() {
			for commit := range int64(commits) {
				landShard(t, table, shard(n, shards), 1000, commit*8, commit*8+8, uint64(commit*8+8))
			}
			assert.Empty(t, table.lookups, "it has looked ids up")
		})
	}
	keeper := open(t, dir, Latest)
	for range commits {
		require.NoError(t, keeper.Maintain())
	}
	writers.Wait()
	require.NoError(t, keeper.Maintain())
	requireRides(t, keeper, commits*8)
	assert.LessOrEqual(t, len(keeper.files), shards*(commits-compactAt+1))
	rows := map[Source]int64{}
	for _, f := range keeper.files {
		rows[f.source()] += f.rows
	}
	assert.Equal(t, map[Source]int64{shard(0, 4): 24, shard(1, 4): 24, shard(2, 4): 24, shard(3, 4): 24}, rows)
}

func TestOneShardIsTheWholeStream(t *testing.T) {
	table := open(t, t.TempDir(), Latest)
	landShard(t, table, shard(0, 1), 0, 0, 10, 10)
	assert.EqualValues(t, 10, table.txns["tipstream:stream:s"].Version)
	assert.Equal(t, "1", table.property(formatKey))
}

func TestShardsInheritTheWholeStreamsMark(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	land(t, table, 30)
	mark, err := table.Resume(shard(0, 2), holdingUpTo(30))
	require.NoError(t, err)
	assert.Equal(t, Mark{30, 30}, mark)

	for n := range 2 {
		batch := landShard(t, open(t, dir, Latest), shard(n, 2), 20, 20, 40, 40)
		assert.EqualValues(t, 5, batch.Repeats)
	}
	table = open(t, dir, Latest)
	requireRides(t, table, 40)
	assert.Equal(t, "2", table.property(formatKey), "a writer of the whole stream must stop")
}

func TestATailLostBeforeReshardingLandsOnce(t *testing.T) {
	dir := t.TempDir()
	for n := range 3 {
		landShard(t, open(t, dir, Latest), shard(n, 3), 0, 0, 30, 30)
	}
	for n := range 2 {
		landShard(t, open(t, dir, Latest), shard(n, 2), 30, 30, 40, 40)
	}
	for n := range 2 {
		landShard(t, open(t, dir, Latest), shard(n, 2), 10, 10, 50, 50)
	}
	requireRides(t, open(t, dir, Latest), 50)
}

func TestAShardsRewindHoldsUpNoOther(t *testing.T) {
	dir := t.TempDir()
	table := open(t, dir, Latest)
	landShard(t, table, shard(0, 2), 0, 0, 10, 10)
	landShard(t, table, shard(1, 2), 0, 0, 10, 20)
	batch := table.Begin(shard(0, 2))
	require.NoError(t, batch.Add(rideOf(10, 1)))
	landShard(t, open(t, dir, Latest), shard(1, 2), 10, 0, 10, 11)
	require.NoError(t, batch.CommitStream(Mark{10, 1}, Mark{12, 1}))
	requireRides(t, table, 11)
}

func TestARevisionFindsItsRowInAnyShard(t *testing.T) {
	table := open(t, t.TempDir(), Latest)
	for n := range 2 {
		landShard(t, table, shard(n, 2), 0, 0, 10, 10)
	}
	for n := range 3 {
		batch := table.Begin(shard(n, 3))
		for _, number := range []int64{int64(n), 100} {
			ride := rideOf(number, 1)
			ride.Revision = event.IntOf(1)
			require.NoError(t, batch.Replace(ride))
		}
		require.NoError(t, batch.CommitStream(Mark{}, Mark{20, 1}))
		assert.EqualValues(t, 1, batch.Absent)
	}
	requireRides(t, table, 10)
	assert.EqualValues(t, 3, table.Absent("s"))
}
