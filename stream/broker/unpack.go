package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrBatchTooLarge means that a batch has a part that cannot be split, and unpacks to over 64 MiB: one
// record, one snappy block, or a message set from before Kafka 0.11. Fetching it again does not help.
var ErrBatchTooLarge = errors.New("the batch is too large to unpack")

const (
	maxIndivisibleBytes = 64 << 20
	// recordOverheadBytes and headerOverheadBytes are what franz-go allocates to decode one.
	recordOverheadBytes = 256
	headerOverheadBytes = 80
)

// Every format of batch starts with an offset, the length of the rest, four more bytes and its magic number.
const (
	batchLengthAt = 8
	batchLengthTo = 12
	batchMagicAt  = 16
	// recordBatchMagic is the format since Kafka 0.11.
	recordBatchMagic = 2
)

// unpack returns an answer's committed records from an offset on, until they take a budget
// of memory. It always gets past at least one record. It sets Bytes only if it had to rewrite the batches.
func unpack(answer *kmsg.FetchResponseTopicPartition, from int64, budget int) (Fetched, error) {
	fetched := Fetched{Next: from, StableEnd: answer.LastStableOffset, End: answer.HighWatermark}
	options := kgo.ProcessFetchPartitionOpts{Offset: from, IsolationLevel: kgo.ReadCommitted(), Pools: fetchPools}
	batches, size := leadingBatches(answer.RecordBatches)
	bounded := *answer
	bounded.RecordBatches = answer.RecordBatches[:size]
	var codecs kgo.Decompressor = &messageSetDecompressor{budget: budget}
	if needsUnpacking(batches, budget) {
		var err error
		bounded.RecordBatches, err = unpackBatches(batches, from, budget)
		if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			err = fmt.Errorf("%w: %w", ErrBatchTooLarge, err)
		}
		if err != nil {
			return fetched, err
		}
		fetched.Bytes.bytes = bounded.RecordBatches
		options.DisableCRCValidation = true // It was checked before the batches were rewritten.
		codecs = alreadyUnpacked{}
	}
	found, next := kgo.ProcessFetchPartition(options, &bounded, codecs, nil)
	fetched.Records, fetched.Next = found.Records, next
	return fetched, found.Err
}

// leadingBatches returns the whole batches that have the format of the first, and their size.
func leadingBatches(data []byte) (batches [][]byte, size int) {
	for rest := data; len(rest) > batchMagicAt && rest[batchMagicAt] == data[batchMagicAt]; rest = data[size:] {
		length := batchLengthTo + int64(binary.BigEndian.Uint32(rest[batchLengthAt:]))
		if length > int64(len(rest)) { // Kafka cuts the last one short.
			break
		}
		batches = append(batches, rest[:length])
		size += int(length)
	}
	return batches, size
}

// needsUnpacking is false for record batches that fit the budget as they are, and for older formats.
func needsUnpacking(batches [][]byte, budget int) bool {
	for _, raw := range batches {
		var batch kmsg.RecordBatch
		if batch.ReadFrom(raw) != nil || batch.Magic != recordBatchMagic {
			return false // franz-go reads it, or says what is wrong with it.
		}
		budget -= len(raw) + int(batch.NumRecords)*recordOverheadBytes
		if budget < 0 || codecOf(&batch) != kgo.CodecNone {
			return true
		}
	}
	return false
}

var unpackBuffers = sync.Pool{New: func() any { return new([]byte) }}

// unpackBatches rewrites record batches with their records uncompressed, until the budget is spent.
func unpackBatches(batches [][]byte, from int64, budget int) ([]byte, error) {
	buffer := unpackBuffers.Get().(*[]byte)
	defer unpackBuffers.Put(buffer)
	unpacked := (*buffer)[:0]
	for _, raw := range batches {
		if budget <= 0 {
			break
		}
		longer, cost, err := appendPiece(unpacked, raw, from, budget)
		if err != nil && len(unpacked) == 0 {
			return nil, err
		}
		if err != nil { // The next fetch starts at this batch, and reports it.
			break
		}
		unpacked = longer
		budget -= cost
	}
	*buffer = unpacked
	return append(fetchedBytes.Get(len(unpacked))[:0], unpacked...), nil
}

// alreadyUnpacked lets rewritten batches keep their attributes, which still name a codec.
type alreadyUnpacked struct{}

func (alreadyUnpacked) Decompress(records []byte, _ kgo.CompressionCodecType) ([]byte, error) {
	return records, nil
}

// messageSetDecompressor serves the formats before Kafka 0.11, whose sets are unpacked whole.
// At an error franz-go returns the records that it has, if there are any.
type messageSetDecompressor struct{ budget int }

func (m *messageSetDecompressor) Decompress(compressed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	if m.budget <= 0 {
		return nil, errors.New("the fetch has unpacked as much as it may")
	}
	stream, err := decompress(compressed, codec)
	if err != nil {
		return nil, err
	}
	defer stream.release()
	set, err := io.ReadAll(io.LimitReader(stream, maxIndivisibleBytes+1))
	if len(set) > maxIndivisibleBytes {
		return nil, fmt.Errorf("%w: it is a message set of over %d bytes", ErrBatchTooLarge, maxIndivisibleBytes)
	}
	m.budget -= len(set)
	return set, err
}
