package embedded

import (
	"log/slog"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The input is dropped only when every sink has what came of it. So a full Kafka must still take the records of
// sinks, and their topics must not fill it. They keep their newest records, within a share of the cap.
const sinkShare = 4

func (d *Disk) isNotForSinks(request kmsg.Request) bool {
	produce, _ := request.(*kmsg.ProduceRequest)
	return produce == nil || slices.ContainsFunc(produce.Topics, func(topic kmsg.ProduceRequestTopic) bool {
		return !slices.Contains(d.sinkTopics, topic.Topic)
	})
}

// trimSinkTopics has each partition give up the same part of its records.
func (d *Disk) trimSinkTopics() {
	var size int64
	for _, topic := range d.sinkTopics {
		for _, partition := range d.cluster.PartitionInfos(topic) {
			size += partition.NumBytes
		}
	}
	limit := d.config.MaxKafkaBytes / sinkShare
	if size <= limit {
		return
	}
	if !d.warned {
		d.warned = true
		slog.Warn("the topics of sinks have filled their quarter of --max-kafka-size, so from now on the embedded "+
			"Kafka drops their oldest records", "topics", d.sinkTopics, "size", humanize.IBytes(uint64(limit)))
	}
	for _, topic := range d.sinkTopics {
		for _, p := range d.cluster.PartitionInfos(topic) {
			// The last record stays, since an empty partition would restart from offset 0.
			kept := max(1, int64(float64(p.HighWatermark-p.LogStartOffset)*float64(limit)/float64(size)))
			if start := p.HighWatermark - kept; start > p.LogStartOffset {
				_ = d.cluster.DeleteRecords(topic, p.Partition, start) // It fails if the topic has just gone.
			}
		}
	}
}
