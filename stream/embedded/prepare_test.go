package embedded

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	logTopic   = "a-topic-1"
	logRecords = 40 // which make a segment oversize
)

func valueAt(offset int64) []byte { return bytes.Repeat(fmt.Appendf(nil, "%8d", offset), 32<<10) }

func logClient(t *testing.T, address string, options ...kgo.Opt) *kgo.Client {
	options = append(options, kgo.SeedBrokers(address), kgo.ProducerBatchCompression(kgo.NoCompression()))
	client, err := kgo.NewClient(options...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func produce(t *testing.T, client *kgo.Client, from, to int64) {
	for offset := from; offset < to; offset++ {
		record := &kgo.Record{Topic: logTopic, Value: valueAt(offset)}
		require.NoError(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
}

// oldLog returns a data folder and its only partition, which kfake itself has written in one segment.
func oldLog(t *testing.T, write func(address string)) (dir string, p *partition) {
	dir = t.TempDir()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.DataDir(filepath.Join(dir, kafkaFolder)))
	require.NoError(t, err)
	require.NoError(t, cluster.CreateTopic(logTopic, 1, nil))
	write(cluster.ListenAddrs()[0])
	cluster.Close()
	p, err = openPartition(filepath.Join(dir, kafkaFolder, partitionsFolder, logTopic+"-0"))
	require.NoError(t, err)
	require.Len(t, p.segments, 1)
	return dir, p
}

// requireLog starts Kafka, adds a record at an offset, and expects to read those at some offsets.
func requireLog(t *testing.T, dir string, end int64, offsets ...int64) {
	ends, err := StableEnds(dir, logTopic)
	require.NoError(t, err)
	require.Equal(t, map[int32]int64{0: end}, ends)
	brokers, err := Start(Config{Dir: dir, KafkaListen: FreePort})
	require.NoError(t, err)
	defer brokers.Close()
	client := logClient(t, brokers.Kafka, kgo.ConsumeTopics(logTopic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer client.Close()
	produce(t, client, end, end+1)
	var read []int64
	for !slices.Contains(read, end) {
		fetches := client.PollFetches(t.Context())
		require.NoError(t, fetches.Err())
		for _, record := range fetches.Records() {
			require.True(t, bytes.Equal(valueAt(record.Offset), record.Value), "the record at %d", record.Offset)
			read = append(read, record.Offset)
		}
	}
	require.Equal(t, append(offsets, end), read)
}

func crash(t *testing.T, p *partition) {
	require.NoError(t, os.Remove(filepath.Join(p.dir, snapshotFile)))
}

func TestALargeLogOpensWholeFromSmallSegmentsAndASnapshot(t *testing.T) {
	for name, c := range map[string]struct {
		mishap func(*testing.T, *partition)
		end    int64
	}{
		"after a clean stop": {func(*testing.T, *partition) {}, logRecords},
		"after a crash":      {crash, logRecords},
		"after a torn write": {func(t *testing.T, p *partition) {
			require.NoError(t, p.truncate(0, p.segments[0].Size-100))
		}, logRecords - 1},
		"after a crash while it was being split": {func(t *testing.T, p *partition) {
			const kept = 30
			whole := p.path(0, batchesSuffix)
			batchBytes := p.segments[0].Size / logRecords
			require.NoError(t, copyPart(p.path(kept, batchesSuffix), whole, kept*batchBytes, p.segments[0].Size))
		}, logRecords},
	} {
		t.Run(name, func(t *testing.T) {
			dir, p := oldLog(t, func(address string) { produce(t, logClient(t, address), 0, logRecords) })
			require.True(t, isOversize(p.segments[0]))
			c.mishap(t, p)
			ends, err := StableEnds(dir, logTopic)
			require.NoError(t, err)
			assert.Equal(t, c.end, ends[0])

			require.NoError(t, prepareLog(dir))
			p, err = openPartition(p.dir)
			require.NoError(t, err)
			assert.False(t, slices.ContainsFunc(p.segments, isOversize))
			_, holds := p.snapshot()
			assert.True(t, holds)
			var offsets []int64
			for offset := range c.end {
				offsets = append(offsets, offset)
			}
			requireLog(t, dir, c.end, offsets...)
		})
	}
}

func TestAbortedRecordsStayAbortedWhenALogIsPrepared(t *testing.T) {
	for _, crashed := range []bool{false, true} {
		dir, p := oldLog(t, func(address string) {
			produce(t, logClient(t, address), 0, 1)
			client := logClient(t, address, kgo.TransactionalID("one"))
			require.NoError(t, client.BeginTransaction())
			produce(t, client, 1, logRecords)
			require.NoError(t, client.EndTransaction(t.Context(), kgo.TryAbort))
		})
		if crashed {
			crash(t, p)
		}
		requireLog(t, dir, logRecords+1, 0)
	}
}
