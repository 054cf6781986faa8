package state

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/state/local"
)

// ErrIncomplete means that part of a checkpoint is no longer stored, or not as it was written.
var ErrIncomplete = errors.New("part of the checkpoint is missing or damaged")

const chunkBytes = 512 << 10

// Blob is bytes that are stored as a run of messages on a subject of their own.
// Unlike the object store, that leaves no tombstones, and one purge removes a
// write that was cut short.
//
// No subject is ever written a second time, so a purge that comes late can do no harm.
type Blob struct {
	Subject string `json:"subject"`
	Bytes   int    `json:"bytes"`
	// Chunks counts its messages, and Checksum is the XXH64 of its bytes. Format 1 had neither.
	Chunks   uint64 `json:"chunks,omitempty"`
	Checksum uint64 `json:"checksum,omitempty,string"`
}

func blobSubject(name, rest string) string { return "_tipstream." + name + ".checkpoints." + rest }

func (b Blob) content() local.Content {
	return local.Content{Size: int64(b.Bytes), Checksum: b.Checksum}
}

var chunkBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, chunkBytes) }}

// putBlob stores what fill writes, a chunk at a time.
func (s *Store) putBlob(ctx context.Context, subject string, fill func(io.Writer) error) (Blob, error) {
	chunks := &chunkWriter{
		size: min(chunkBytes, int(s.js.Conn().MaxPayload())),
		send: func(chunk []byte) error {
			_, err := s.js.Publish(ctx, subject, chunk, jetstream.WithRetryAttempts(0))
			return err
		},
	}
	buffered, hash := chunkBuffers.Get().(*bufio.Writer), xxhash.New()
	defer chunkBuffers.Put(buffered)
	buffered.Reset(chunks)
	if err := fill(io.MultiWriter(hash, buffered)); err != nil {
		return Blob{}, err
	}
	if err := buffered.Flush(); err != nil {
		return Blob{}, err
	}
	return Blob{Subject: subject, Bytes: chunks.bytes, Chunks: chunks.count, Checksum: hash.Sum64()}, nil
}

// chunkWriter sends each write at once, in chunks of at most a size.
type chunkWriter struct {
	size  int
	send  func([]byte) error
	count uint64
	bytes int
}

func (w *chunkWriter) Write(data []byte) (sent int, err error) {
	for sent < len(data) {
		chunk := data[sent:min(sent+w.size, len(data))]
		if err := w.send(chunk); err != nil {
			return sent, err
		}
		sent += len(chunk)
		w.bytes += len(chunk)
		w.count++
	}
	return sent, nil
}

// Load returns the bytes of one part of a checkpoint.
func (s *Store) Load(ctx context.Context, blob Blob) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, blob.Bytes))
	if err := s.copyBlob(ctx, data, blob); err != nil {
		return nil, err
	}
	return data.Bytes(), nil
}

// copyBlob writes a blob out. It finds damage only at the end.
func (s *Store) copyBlob(ctx context.Context, to io.Writer, blob Blob) error {
	hash := xxhash.New()
	to = io.MultiWriter(hash, to)
	for next, copied := uint64(1), 0; copied < blob.Bytes; {
		chunk, err := s.blobs.GetMsg(ctx, next, jetstream.WithGetMsgSubject(blob.Subject))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return s.condemn(blob)
		} else if err != nil {
			return fmt.Errorf("loading a checkpoint: %w", err)
		}
		if _, err := to.Write(chunk.Data); err != nil {
			return err
		}
		next, copied = chunk.Sequence+1, copied+len(chunk.Data)
	}
	if blob.Chunks > 0 && hash.Sum64() != blob.Checksum {
		return s.condemn(blob)
	}
	return nil
}

// condemn keeps a blob out of later checkpoints.
func (s *Store) condemn(blob Blob) error {
	s.damaged.Store(blob.Subject, true)
	return ErrIncomplete
}
