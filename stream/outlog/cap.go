package outlog

import (
	"context"
	"fmt"
	"strconv"
)

// DefaultCap is the cap on a new stream, unless the user sets one.
//
// For two minutes after it has stored a message, nats-server keeps 120 bytes of an index for it, and
// so takes twice that of memory. To drop the message later, it reads it back from the disk, and stores
// nothing meanwhile. No setting changes that. A backlog fills this cap in less than two minutes, so
// the cap bounds the server's memory, and nothing is read back.
const DefaultCap int64 = 4 << 30

// formerDefaultCap is that of a stream whose metadata has none under defaultCapKey.
const formerDefaultCap int64 = 16 << 30

const defaultCapKey = "tipstream.default_cap"

// DefaultCap returns the cap that was the default when the stream was made, so that no upgrade drops messages.
func (l Log) DefaultCap(ctx context.Context) (int64, error) {
	stream, err := l.NATS.JetStream.Stream(ctx, l.NATS.Stream())
	if err != nil {
		return 0, err
	}
	recorded, ok := stream.CachedInfo().Config.Metadata[defaultCapKey]
	if !ok {
		return formerDefaultCap, nil
	}
	bytes, err := strconv.ParseInt(recorded, 10, 64)
	if err != nil || bytes <= 0 {
		return 0, fmt.Errorf("the stream %s has %s=%q in its metadata, which is no number of bytes: set --max-stream-size",
			l.NATS.Stream(), defaultCapKey, recorded)
	}
	return bytes, nil
}
