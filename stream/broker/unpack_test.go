package broker_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy/xerial"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/stream/broker"
)

const (
	noMessageLimit = "1000000000"
	// mostUnpacked is what Fetch promises, but for its last record.
	mostUnpacked = 16 * rigFetchBytes
)

var codecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func (r kafkaRig) producer(codec kgo.CompressionCodec, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options,
		kgo.SeedBrokers(r.cluster.ListenAddrs()...),
		kgo.DefaultProduceTopic("taxi.trips"),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(90<<20),
		kgo.MaxBufferedRecords(1<<20),
		kgo.ManualFlushing(),
	)...)
	require.NoError(r.t, err)
	r.t.Cleanup(client.Close)
	return client
}

var firstStamp = time.UnixMilli(1_357_000_000_000)

// produceBatch sends one batch of records, numbered from first, whose values are so many spaces.
func (r kafkaRig) produceBatch(client *kgo.Client, first, count, size int) {
	value := bytes.Repeat([]byte{' '}, size)
	for i := first; i < first+count; i++ {
		number := []byte(strconv.Itoa(i))
		client.Produce(r.t.Context(), &kgo.Record{
			Key:       number,
			Value:     value,
			Headers:   []kgo.RecordHeader{{Key: "number", Value: number}},
			Timestamp: firstStamp.Add(time.Duration(i) * time.Millisecond),
		}, func(_ *kgo.Record, err error) { assert.NoError(r.t, err) })
	}
	require.NoError(r.t, client.Flush(r.t.Context()))
}

func TestFetchBoundsWhatItUnpacks(t *testing.T) {
	for shape, c := range map[string]struct{ batches, count, size int }{
		"many batches":  {batches: 24, count: 4, size: 250_000},
		"one batch":     {batches: 1, count: 96, size: 250_000},
		"small records": {batches: 1, count: 40_000, size: 1},
	} {
		for name, codec := range codecs {
			t.Run(shape+" of "+name, func(t *testing.T) {
				r := newKafkaRig(t, noMessageLimit)
				client := r.producer(codec)
				for batch := range c.batches {
					r.produceBatch(client, batch*c.count, c.count, c.size)
				}
				next := 3 // inside the first batch
				r.eachFetch(int64(next), func(records []*kgo.Record) {
					require.LessOrEqual(t, (len(records)-1)*(c.size+256), mostUnpacked)
					for _, record := range records {
						requireNumbered(t, record, next, c.size)
						next++
					}
				})
				assert.Equal(t, c.batches*c.count, next)
			})
		}
	}
}

func requireNumbered(t *testing.T, record *kgo.Record, number, size int) {
	require.EqualValues(t, number, record.Offset)
	require.Equal(t, strconv.Itoa(number), string(record.Key))
	require.Equal(t, record.Key, record.Headers[0].Value)
	require.Equal(t, size, bytes.Count(record.Value, []byte{' '}))
	require.EqualValues(t, number, record.Timestamp.Sub(firstStamp).Milliseconds())
	require.NotZero(t, record.Attrs.CompressionType())
}

func TestFetchDoesNotUnpackAWholeBatchToReturnAPiece(t *testing.T) {
	const batchBytes = 80_000_000
	r := newKafkaRig(t, noMessageLimit)
	r.produceBatch(r.producer(codecs["gzip"]), 0, 800, batchBytes/800)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := r.fetch(400)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(batchBytes*2/3))
}

func TestFetchDropsEveryPieceOfAnAbortedBatch(t *testing.T) {
	r := newKafkaRig(t, noMessageLimit)
	client := r.producer(codecs["zstd"], kgo.TransactionalID("test"))
	for i, outcome := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		require.NoError(t, client.BeginTransaction())
		r.produceBatch(client, i*41, 40, 250_000) // The marker takes an offset.
		require.NoError(t, client.EndTransaction(t.Context(), outcome))
	}
	next := 41
	r.eachFetch(0, func(records []*kgo.Record) {
		for _, record := range records {
			requireNumbered(t, record, next, 250_000)
			next++
		}
	})
	assert.Equal(t, 81, next)
}

func TestFetchNamesARecordThatIsTooLargeToUnpack(t *testing.T) {
	for _, name := range []string{"snappy", "zstd"} {
		r := newKafkaRig(t, noMessageLimit)
		client := r.producer(codecs[name])
		r.produceBatch(client, 0, 2, 100)
		r.produceBatch(client, 2, 1, 65<<20)
		found, err := r.fetch(0)
		require.NoError(t, err)
		require.Len(t, found.Records, 2)
		_, err = r.fetch(found.Next)
		require.ErrorIs(t, err, broker.ErrBatchTooLarge)
		assert.ErrorContains(t, err, "taxi.trips partition 0 offset 2")
	}
}

// answerWith makes Kafka answer the next fetch with some bytes.
func (r kafkaRig) answerWith(batches ...[]byte) {
	r.cluster.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.FetchResponse)
		partition := kmsg.NewFetchResponseTopicPartition()
		partition.RecordBatches = bytes.Join(batches, nil)
		response.Topics = []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return response, nil, true
	})
}

// javaBatch has one record, in snappy with the framing of Java's producer, and claims to have count.
func javaBatch(offset int64, count int32, value []byte) []byte {
	fields := (&kmsg.Record{Value: value}).AppendTo(nil)[1:]
	record := append(binary.AppendVarint(nil, int64(len(fields))), fields...)
	batch := kmsg.RecordBatch{FirstOffset: offset, Magic: 2, Attributes: int16(kgo.CodecSnappy)}
	batch.PartitionLeaderEpoch = 7
	batch.NumRecords = count
	batch.LastOffsetDelta = count - 1
	batch.Records = xerial.Encode(nil, record)
	raw := batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[17:], crc32.Checksum(raw[21:], crc32.MakeTable(crc32.Castagnoli)))
	return raw
}

func TestFetchNeverStepsOverADamagedBatch(t *testing.T) {
	r := newKafkaRig(t, noMessageLimit)
	value := bytes.Repeat([]byte("ride"), 30_000) // several blocks
	flipped := javaBatch(1, 1, value)
	flipped[30] ^= 1
	for _, damaged := range [][]byte{flipped, javaBatch(1, 2, value)} {
		r.answerWith(javaBatch(0, 1, value), damaged, javaBatch(3, 1, value))
		found, err := r.fetch(0)
		require.NoError(t, err)
		require.Len(t, found.Records, 1)
		assert.Equal(t, value, found.Records[0].Value)
		assert.EqualValues(t, 7, found.Records[0].LeaderEpoch)
		assert.EqualValues(t, 1, found.Next)

		r.answerWith(damaged, javaBatch(3, 1, value))
		_, err = r.fetch(1)
		assert.ErrorContains(t, err, "the batch at offset 1")
	}
}

// oldMessage is in the format of Kafka 0.10.
func oldMessage(offset int64, codec kgo.CompressionCodecType, value []byte) []byte {
	raw := (&kmsg.MessageV1{Offset: offset, Magic: 1, Attributes: int8(codec), Value: value}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[8:], uint32(len(raw)-12))
	binary.BigEndian.PutUint32(raw[12:], crc32.ChecksumIEEE(raw[16:]))
	return raw
}

func TestFetchBoundsOldMessageSets(t *testing.T) {
	r := newKafkaRig(t, noMessageLimit)
	set := xerial.Encode(nil, oldMessage(0, kgo.CodecNone, make([]byte, mostUnpacked)))
	r.answerWith(oldMessage(0, kgo.CodecSnappy, set), oldMessage(1, kgo.CodecSnappy, set))
	found, err := r.fetch(0)
	require.NoError(t, err)
	assert.Equal(t, 1, len(found.Records))
	assert.EqualValues(t, 1, found.Next)
}
