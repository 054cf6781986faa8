//go:build linux

package main

import (
	"context"
	"log"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/stream/broker"
)

// sinkPartitions is the size of the topic that the Kafka sink makes.
const sinkPartitions = 4

// checkTopic holds the Kafka sink to its guarantee in docs/sinks.md.
func (k *checker) checkTopic(ctx context.Context, c *cluster) error {
	var outputs, records int64
	for _, s := range k.stories {
		outputs += int64(len(s.outputs))
	}
	java := kgo.StickyKeyPartitioner(nil).ForTopic(sinkTopic)
	sent := map[*story][]digest{}
	err := readTopics(ctx, c, []string{sinkTopic}, outputs, func(record *kgo.Record) {
		records++
		all, _ := readFields(record.Value) // What cannot be read is of no ride.
		s := k.stories[all.ride()]
		if s == nil {
			k.problems.expect(false, "the topic has a ride that was never sent", string(record.Value))
			return
		}
		id, feed := header(record, broker.IDHeader), broker.Feed(header(record, "Tipstream-Kind"))
		named := feed != "" && id == messageID(feed, all["id"], all.snapshot().revision)
		k.problems.expect(named && string(record.Key) == all["id"], "a record has the wrong key or headers", all["id"])
		placed := int(record.Partition) == java.Partition(record, sinkPartitions)
		k.problems.expect(placed, "a record is not in Java's partition for its key", all["id"])
		sent[s] = append(sent[s], digestOf(id, record.Value))
	})
	for _, s := range k.stories {
		s.checkSent(k.problems, sent[s], s.spansAny(k.losses))
	}
	log.Printf("the topic has %d records for %d outputs", records, outputs)
	return err
}

func header(record *kgo.Record, name string) string {
	for _, h := range record.Headers {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}

// checkSent compares a ride's records with its outputs. If NATS has lost some, the topic may have those too.
func (s *story) checkSent(p problems, records []digest, lostSome bool) {
	detail := []any{s.key, s.outputs, records}
	if slices.ContainsFunc(s.outputs, func(output digest) bool { return !slices.Contains(records, output) }) {
		p.expect(false, "the topic lacks an output", detail)
		return
	}
	if len(s.outputs) > 0 {
		last := records[len(records)-1] == s.outputs[len(s.outputs)-1]
		p.expect(last, "a ride's last record, which compaction would keep, is not its last output", detail)
	}
	if lostSome {
		return
	}
	var firsts []digest
	for _, record := range records {
		if !slices.Contains(firsts, record) {
			firsts = append(firsts, record)
		}
	}
	p.expect(slices.Equal(firsts, s.outputs), "without its repeats, the topic differs from a ride's outputs", detail)
}
