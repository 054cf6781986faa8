package stream_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

func TestRejectsKeepTheirBytesWhileFetchesReuseMemory(t *testing.T) {
	const records, partitions = 6000, 4 // several fetches of each partition
	valueOf := func(n int) string { return strings.Repeat(fmt.Sprintf("%10d", n), 100) }
	for name, codec := range map[string]kgo.CompressionCodec{"plain": kgo.NoCompression(), "lz4": kgo.Lz4Compression()} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.makeTopics(partitions, partitions)
			r.kafka = r.client(kgo.ProducerBatchCompression(codec))
			var batch []*kgo.Record
			for n := range records {
				batch = append(batch, r.raw(event.Trips, int32(n%partitions), valueOf(n)))
				if len(batch) == 100*partitions {
					r.send(batch...)
					batch = nil
				}
			}
			r.drained(r.start(), records)

			rejects := stored[event.Reject](r, broker.Rejects)
			require.Len(t, rejects, records)
			for _, reject := range rejects {
				require.Equal(t, valueOf(int(reject.Offset)*partitions+reject.Partition), reject.Record)
			}
		})
	}
}
