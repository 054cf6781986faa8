//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// These faults are what an operator might do. The workers must refuse each, or lose nothing by it.

const strayName = "stray"

// expectRefusal starts one more worker, which must not get past its start-up.
func (c *cluster) expectRefusal(ctx context.Context, change stream.Change, args ...string) error {
	var admitted error
	err := retry(ctx, func() error { // A broker may still be recovering from the last fault.
		stray, err := c.launch(strayName, c.program, args...)
		if err != nil {
			return err
		}
		if err = stray.awaitRefusal(change); stray.began() {
			admitted = fmt.Errorf("a worker was let in after a change of %s: see %s", change, stray.log)
			return nil
		}
		return err
	})
	return errors.Join(admitted, err)
}

func (c *cluster) startStrayStandby(ctx context.Context) error {
	if c.random.IntN(2) == 0 {
		return c.expectRefusal(ctx, stream.ChangedSettings, append(c.workerArgs(strayName), "--window=1s")...)
	}
	otherLake := c.lakeAddress("other-lake")
	return c.expectRefusal(ctx, stream.ChangedLake, append(c.workerArgs(strayName), "--lake", otherLake)...)
}

// startWithOtherNATS tries the pipeline's Kafka with an embedded NATS, while the pipeline restarts.
func (c *cluster) startWithOtherNATS(ctx context.Context) error {
	c.killWorkers()
	err := c.expectRefusal(ctx, stream.ForeignGroup, "run", "--kafka", c.address(kafkaProxy),
		"--data", c.path("trial"), "--lake=off", "--http=off", "--nats-listen", c.address(trialPort),
		"--state-dir", c.stateDir(strayName))
	return errors.Join(err, c.scale(3))
}

// removeLake takes the lake from under the workers, and restores it once they have stopped.
func (c *cluster) removeLake(ctx context.Context) error {
	if err := errors.Join(c.awaitWorkers(ctx), c.takeLake(ctx)); err != nil {
		return err
	}
	for _, worker := range c.workers {
		if err := worker.awaitRefusal(stream.ChangedLake); err != nil {
			return err
		}
	}
	return errors.Join(c.restoreLake(ctx), c.scale(3))
}

// awaitWorkers returns once every worker is past its start-up.
func (c *cluster) awaitWorkers(ctx context.Context) error {
	return retry(ctx, func() error {
		if slices.ContainsFunc(c.workers[:], func(worker *process) bool { return !worker.began() }) {
			return errors.Join(c.died(), errors.New("a worker does not start"))
		}
		return nil
	})
}

// remakeTopics deletes the topics once they have been read, and sends to new ones while the workers are down.
func (c *cluster) remakeTopics(ctx context.Context) error {
	err := func() error {
		c.load.sending.Lock()
		defer c.load.sending.Unlock()
		status, err := c.await(ctx, hasNoLag)
		if err := errors.Join(err, c.awaitWorkers(ctx), c.awaitDurable(ctx)); err != nil {
			return err
		}
		keep := func(record *kgo.Record) { c.deleted = append(c.deleted, record) }
		if err := readTopics(ctx, c, c.nats.Topics(), status.Read()-int64(len(c.deleted)), keep); err != nil {
			return err
		}
		return c.replaceTopics(ctx)
	}()
	if err != nil {
		return err
	}
	if err := c.expectRefusal(ctx, stream.ChangedTopics, c.workerArgs(strayName)...); err != nil {
		return err
	}
	c.accept = stream.ChangedTopics
	defer func() { c.accept = "" }()
	return errors.Join(c.scale(3), c.awaitWorkers(ctx), c.awaitDurable(ctx))
}

func (c *cluster) replaceTopics(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers.Kafka...))
	if err != nil {
		return err
	}
	defer client.Close()
	admin, topics := kadm.NewClient(client), []string{c.nats.TripsTopic, c.nats.FaresTopic}
	details, err := admin.ListTopics(ctx, topics...)
	if err != nil {
		return err
	}
	if deleted, err := admin.DeleteTopics(ctx, topics...); err != nil || deleted.Error() != nil {
		return errors.Join(err, deleted.Error())
	}
	for _, worker := range c.workers {
		if err := worker.awaitRefusal(stream.ChangedTopics); err != nil {
			return err
		}
	}
	// This fails if a worker has made them again.
	config := map[string]*string{"message.timestamp.type": new("LogAppendTime")}
	made, err := admin.CreateTopics(ctx, int32(len(details[topics[0]].Partitions)), 1, config, topics...)
	return errors.Join(err, made.Error())
}

// awaitDurable returns once no later fault can take a shard back to before now.
func (c *cluster) awaitDurable(ctx context.Context) error {
	now := time.Now()
	_, err := c.await(ctx, func(status *stream.Status) bool {
		return !slices.ContainsFunc(status.Shards, func(s stream.Shard) bool { return !s.Checkpoint.After(now) })
	})
	if err != nil {
		return err
	}
	last, err := c.nats.LastSequence(ctx)
	if err != nil {
		return err
	}
	return retry(ctx, func() error { return c.checkSinksHave(ctx, last) })
}

func (c *cluster) deleteStream(ctx context.Context) error {
	return c.nats.JetStream.DeleteStream(ctx, c.nats.Stream())
}

func (c *cluster) purgeStream(ctx context.Context) error {
	output, err := c.nats.JetStream.Stream(ctx, c.nats.Stream())
	if err != nil {
		return err
	}
	return output.Purge(ctx)
}

// loseStream takes the stream from under workers that have more in it than the sinks have. They are
// frozen meanwhile, so that the watcher can tell which of its messages will be made again.
func (c *cluster) loseStream(ctx context.Context, lose func(context.Context) error) error {
	var store *state.Store
	var before state.Identity
	shards := make([]state.Shard, c.shards)
	signalAll(c.workers[:], syscall.SIGSTOP)
	err := retry(ctx, func() (err error) {
		time.Sleep(300 * time.Millisecond) // for what is on its way
		if last, err := c.nats.LastSequence(ctx); err != nil || c.watcher.last.Load() < last {
			return errors.Join(err, errors.New("the watcher is behind"))
		}
		if store, err = state.Open(ctx, c.nats.JetStream, c.nats.Name); err != nil {
			return err
		}
		for i := range shards {
			if shards[i], err = store.Shard(ctx, i); err != nil {
				return err
			}
		}
		before, err = store.Identity(ctx)
		return err
	})
	err = errors.Join(err, c.watcher.stop(), lose(ctx))
	c.losses = append(c.losses, time.Now())
	if signalAll(c.workers[:], syscall.SIGCONT); err != nil {
		return err
	}

	var after state.Identity
	var left broker.Extent
	err = retry(ctx, func() (err error) {
		if after, err = store.Identity(ctx); err != nil || after.Stream == before.Stream {
			return errors.Join(err, c.died(), errors.New("no worker has noticed"))
		}
		left, err = c.nats.Describe(ctx)
		return err
	})
	if err != nil {
		return err
	}
	inSinks, keptThrough := after.Lost[len(after.Lost)-1].Kept, make([]uint64, c.shards)
	for i, shard := range shards {
		for _, checkpoint := range shard.Checkpoints {
			if checkpoint.Stream == before.Stream && checkpoint.LastOutput <= inSinks {
				keptThrough[i] = max(keptThrough[i], checkpoint.LastOutput)
			}
		}
	}
	// A shard that was starting may have published between a purge and its discovery. Those messages count.
	base := max(left.First, 1) - 1
	if after.Intact > base {
		log.Printf("%d messages came before the loss was noticed", after.Intact-base)
	}
	c.watcher.replaceStream(keptThrough, base)
	c.watcher.start(ctx)
	return broker.Pause(ctx, time.Second)
}
