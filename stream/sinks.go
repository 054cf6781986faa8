package stream

import (
	"time"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// feed is the work of writing one shard's output to one sink, which falls to the shard's owner.
type feed struct {
	shard    int
	handover *sink.Handover
	sink     sink.Sink
	duty     duty
}

// makeFeeds readies a feed for each sink and shard. None connects until it is run.
func (w *Worker) makeFeeds() {
	for shard := range w.store.Layout.Shards {
		if w.config.Lake != "" {
			lake := &lakeSink{
				address: w.config.Lake, guard: w.guard, store: w.store, committed: w.lakeCommitted, log: w.config.Log,
			}
			record := w.addFeed(state.LakeSink, shard, lake, w.config.LakeEvery)
			record.describe = lake.describe
		}
		for _, target := range w.config.Sinks {
			w.addFeed(target.Name, shard, target.Open(w.Kafka), target.Every)
		}
	}
}

func (w *Worker) addFeed(name string, shard int, s sink.Sink, every time.Duration) *sinkRecord {
	log := w.config.Log.With("shard", shard)
	record := &sinkRecord{name: name, shard: shard, worker: w.name, guard: w.guard, store: w.store, log: log}
	follower := &sink.Follower{
		Name: sinkTitle(name), Sink: s, Shard: shard, Shards: w.store.Layout.Shards,
		NATS: w.NATS, Every: every, Urgent: w.retention.SinksUrgent,
		Handover: sink.NewHandover(s), Record: record, Log: log,
		Source: w.sinkSource,
	}
	w.feeds = append(w.feeds, &feed{shard: shard, handover: follower.Handover, sink: s, duty: duty{run: follower.Run}})
	return record
}

func (w *Worker) sinkSource() sink.Source {
	identity, layout := w.guard.identity(), &w.store.Layout
	source := sink.Source{ID: identity.Stream, Intact: w.store.WholeAfter(identity)}
	if layout.Shards > 1 && layout.Resharded.Stream == identity.Stream {
		partitionOf := broker.Partitioner(layout.Partitions)
		source.Resharded = layout.Resharded.Sequence
		source.ShardOf = func(routing string) int { return int(partitionOf(routing)) % layout.Shards }
	}
	return source
}

// handovers returns the ways from a shard's task to its sinks.
func (w *Worker) handovers(shard int) (all []*sink.Handover) {
	for _, f := range w.feeds {
		if f.shard == shard {
			all = append(all, f.handover)
		}
	}
	return all
}

// finishFeeds brings all sinks up to date at once, and returns the first failure.
func (w *Worker) finishFeeds() (first error) {
	for _, f := range w.feeds {
		f.duty.interrupt()
	}
	for _, f := range w.feeds {
		if err := f.duty.finish(); first == nil {
			first = err
		}
		f.sink.Close()
	}
	return first
}
