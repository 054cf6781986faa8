package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The layout of a record batch's header.
const (
	batchChecksumFrom      = 21
	batchLastOffsetDeltaAt = 23
	batchRecordCountAt     = 57
	batchHeaderBytes       = 61
)

var (
	castagnoli       = crc32.MakeTable(crc32.Castagnoli)
	errDamagedRecord = errors.New("a record is damaged")
)

func codecOf(batch *kmsg.RecordBatch) kgo.CompressionCodecType {
	return kgo.CompressionCodecType(batch.Attributes & 0b111)
}

// appendPiece appends an uncompressed batch with the records of raw from an offset on, and returns
// the memory that they will take. If that reaches the budget, the batch ends there, and its header says so.
func appendPiece(out, raw []byte, from int64, budget int) (_ []byte, cost int, err error) {
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(raw); err != nil {
		return nil, 0, fmt.Errorf("reading a record batch: %w", err)
	}
	if crc32.Checksum(raw[batchChecksumFrom:], castagnoli) != uint32(batch.CRC) || batch.NumRecords < 0 {
		return nil, 0, fmt.Errorf("the batch at offset %d is damaged: its crc or its count is wrong", batch.FirstOffset)
	}
	if batch.FirstOffset+int64(batch.LastOffsetDelta) < from {
		return out, 0, nil
	}
	cursor, err := openCursor(&batch, from)
	if err != nil {
		return nil, 0, fmt.Errorf("unpacking the batch at offset %d: %w", batch.FirstOffset, err)
	}
	start := len(out)
	out = append(out, raw[:batchHeaderBytes]...)
	var count uint32
	var last recordSummary
	for cursor.remaining > 0 && cost < budget {
		before := len(out)
		out, last, err = cursor.appendRecord(out)
		if err != nil {
			return nil, 0, fmt.Errorf("unpacking the batch at offset %d: %w", batch.FirstOffset, err)
		}
		if batch.FirstOffset+int64(last.offsetDelta) < from {
			out = out[:before]
			continue
		}
		count++
		cost += last.cost
	}
	header := out[start:]
	binary.BigEndian.PutUint32(header[batchLengthAt:], uint32(len(header)-batchLengthTo))
	binary.BigEndian.PutUint32(header[batchRecordCountAt:], count)
	if cursor.remaining == 0 {
		cursor.stream.release()
		return out, cost, nil
	}
	binary.BigEndian.PutUint32(header[batchLastOffsetDeltaAt:], uint32(last.offsetDelta))
	cursor.suspend(&batch, batch.FirstOffset+int64(last.offsetDelta)+1)
	return out, cost, nil
}

// cursor is a place among the records of a batch.
type cursor struct {
	stream    *decompressor
	remaining int32
	expiry    *time.Timer // while it is suspended
}

// suspended holds, by cursorKey, the cursors of batches that were handed over in part. Without
// them each piece would unpack all the pieces before it. Losing one costs only that time.
var suspended sync.Map

// cursorLifetime frees the cursors that nobody comes back for.
const cursorLifetime = time.Minute

// cursorKey names a batch by its content, so it holds whichever connection fetched it.
type cursorKey struct {
	crc, length int32
	first, next int64
}

func keyOf(batch *kmsg.RecordBatch, next int64) cursorKey {
	return cursorKey{crc: batch.CRC, length: batch.Length, first: batch.FirstOffset, next: next}
}

// openCursor returns a cursor at an offset or before it.
func openCursor(batch *kmsg.RecordBatch, from int64) (*cursor, error) {
	if found, ok := suspended.LoadAndDelete(keyOf(batch, from)); ok {
		resumed := found.(*cursor)
		resumed.expiry.Stop()
		return resumed, nil
	}
	if batch.NumRecords == 0 { // Compaction leaves such batches, with nothing to decompress.
		stream, err := decompress(nil, kgo.CodecNone)
		return &cursor{stream: stream}, err
	}
	stream, err := decompress(batch.Records, codecOf(batch))
	return &cursor{stream: stream, remaining: batch.NumRecords}, err
}

func (c *cursor) suspend(batch *kmsg.RecordBatch, next int64) {
	key := keyOf(batch, next)
	c.expiry = time.AfterFunc(cursorLifetime, func() { suspended.CompareAndDelete(key, c) })
	suspended.Store(key, c)
}

type recordSummary struct {
	offsetDelta int32
	cost        int // in bytes of memory, once it is decoded
}

// appendRecord appends the next record as it is on the wire.
func (c *cursor) appendRecord(out []byte) ([]byte, recordSummary, error) {
	length, err := binary.ReadVarint(c.stream)
	switch {
	case err != nil:
		return nil, recordSummary{}, err
	case length < 0:
		return nil, recordSummary{}, errDamagedRecord
	case length > maxIndivisibleBytes:
		return nil, recordSummary{}, fmt.Errorf("%w: it has a record of %d bytes", ErrBatchTooLarge, length)
	}
	out = binary.AppendVarint(out, length)
	start := len(out)
	end := start + int(length)
	if end > cap(out) { // Doubling leaves less garbage than append, which grows a large slice by a quarter.
		out = append(make([]byte, 0, max(end, 2*cap(out))), out...)
	}
	out = out[:end]
	if _, err := io.ReadFull(c.stream, out[start:]); err != nil {
		return nil, recordSummary{}, err
	}
	c.remaining--
	summary, err := summarize(out[start:])
	return out, summary, err
}

func summarize(record []byte) (recordSummary, error) {
	fields := kbin.Reader{Src: record}
	fields.Int8()    // attributes
	fields.Varlong() // timestamp
	offsetDelta := fields.Varint()
	fields.VarintBytes() // key
	fields.VarintBytes() // value
	headers := int(fields.Varint())
	switch {
	case !fields.Ok() || headers < 0:
		return recordSummary{}, errDamagedRecord
	case headers > maxIndivisibleBytes/headerOverheadBytes:
		return recordSummary{}, fmt.Errorf("%w: it has a record with %d headers", ErrBatchTooLarge, headers)
	}
	// A record that franz-go cannot decode would end its batch in silence, and the next batch would be read.
	for range headers {
		fields.VarintBytes()
		fields.VarintBytes()
	}
	if !fields.Ok() {
		return recordSummary{}, errDamagedRecord
	}
	return recordSummary{offsetDelta, len(record) + recordOverheadBytes + headers*headerOverheadBytes}, nil
}
