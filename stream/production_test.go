package stream_test

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
)

func (r *rig) ridesInLake() int64 {
	table, err := lake.Open(r.config.Lake, lake.Latest)
	require.NoError(r.t, err)
	return table.Rows()
}

func (r *rig) lakeRides() (rides []event.Prediction) {
	landed, err := lake.Open(r.config.Lake, lake.Latest)
	require.NoError(r.t, err)
	for _, file := range landed.Files() {
		require.NoError(r.t, table.ReadParquet(file, event.PredictionColumns, func(ride *event.Prediction) error {
			rides = append(rides, *ride)
			return nil
		}))
	}
	return rides
}

func TestAFullStreamDropsOnlyWhatIsInTheLake(t *testing.T) {
	r := newRig(t)
	r.config.MaxStreamBytes, r.config.Lake = 3<<20, t.TempDir()
	obstacle := filepath.Join(r.config.Lake, "pickup_year=2013")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	w := r.start()
	r.rides(0, 4000)
	follow := func() error {
		for _, err := range r.output.Subscriber().Predictions(t.Context(), broker.Subscription{Durable: "slow"}) {
			return err
		}
		return nil
	}
	require.NoError(t, follow())

	status := r.await(w, func(s *stream.Status) bool { return strings.Contains(s.Shards[0].Paused, "is not yet in the lake: ") })
	assert.Positive(t, status.Lag)
	extent, err := r.output.Describe(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 1, extent.First, "nothing is dropped")

	require.NoError(t, os.Remove(obstacle))
	r.drained(w, 8000)
	require.NoError(t, w.stop())
	assert.EqualValues(t, 4000, r.ridesInLake())
	extent, err = r.output.Describe(t.Context())
	require.NoError(t, err)
	assert.Less(t, extent.Bytes, 2*r.config.MaxStreamBytes)
	gap, ok := errors.AsType[*broker.GapError](follow())
	require.True(t, ok, "an overtaken subscriber is told")
	assert.Equal(t, broker.GapError{From: 3, To: extent.First - 1}, *gap)
}

// onFolder runs a subtest on embedded brokers, which stop when it ends.
func onFolder(t *testing.T, config embedded.Config, test func(*rig)) {
	t.Run("", func(t *testing.T) {
		config.KafkaListen, config.NATSListen = embedded.FreePort, embedded.FreePort
		brokers, err := embedded.Start(config)
		require.NoError(t, err)
		t.Cleanup(brokers.Close)
		addresses, err := broker.Config{Kafka: []string{brokers.Kafka}, NATS: brokers.NATS}.Resolve()
		require.NoError(t, err)
		r := newRigOn(t, addresses)
		if disk := brokers.Disk(addresses); disk != nil {
			r.config.Input = disk
		}
		test(r)
	})
}

func TestTheEmbeddedKafkaIsTrimmedAndKeepsItsOffsets(t *testing.T) {
	t.Parallel()
	config := embedded.Config{Dir: t.TempDir(), MaxKafkaBytes: 200 << 10}
	for _, from := range []int{0, 8000} {
		onFolder(t, config, func(r *rig) {
			w := r.start()
			r.rides(from, from+8000)
			r.drained(w, int64(2*from+16_000))
			r.requireOnce(from + 8000)
			testbed.Eventually(r.t, "records to be dropped", func() bool {
				starts, err := w.Kafka.Starts(t.Context())
				return err == nil && starts[0].Offset > int64(from/4)
			})
			require.NoError(r.t, w.stop())
			ends, err := w.Kafka.StableEnds(t.Context())
			require.NoError(r.t, err)
			r.config.Input.Trim(ends)
		})
	}
}

func TestAKafkaInMemoryIsTrimmedAndWritesNoFiles(t *testing.T) {
	t.Parallel()
	config := embedded.Config{Dir: t.TempDir(), MaxKafkaBytes: 200 << 10, KafkaInMemory: true}
	onFolder(t, config, func(r *rig) {
		w := r.start()
		r.rides(0, 8000)
		r.drained(w, 16_000)
		r.requireOnce(8000)
		testbed.Eventually(r.t, "records to be dropped", func() bool {
			starts, err := w.Kafka.Starts(t.Context())
			return err == nil && starts[0].Offset > 0
		})
	})
	files, err := filepath.Glob(filepath.Join(config.Dir, "kafka", "*"))
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestAFullEmbeddedKafkaIsInTheStatus(t *testing.T) {
	t.Parallel()
	onFolder(t, embedded.Config{Dir: t.TempDir(), MaxKafkaBytes: 1}, func(r *rig) {
		r.config.Lake = t.TempDir()
		require.NoError(r.t, os.WriteFile(filepath.Join(r.config.Lake, "pickup_year=2013"), nil, 0o600))
		r.rides(0, 100)
		r.await(r.start(), func(s *stream.Status) bool { return strings.Contains(s.Shards[0].Paused, "--max-kafka-size") })
	})
}

func TestAWorkerWaitsForExistingTopics(t *testing.T) {
	r := newRig(t)
	r.config.Brokers.ExistingTopics = true
	made := time.AfterFunc(time.Second, func() { r.makeTopics(2, 3) })
	w := r.start()
	assert.False(t, made.Stop(), "it waited")
	testbed.Eventually(t, "the topics", func() bool { return r.client().ProduceSync(t.Context(), r.half(fares, 2, 1, "")).FirstErr() == nil })
	r.send(r.half(trips, 1, 1, ""))
	assert.EqualValues(t, 1, r.drained(w, 2).Predictions)
}

func TestStartOffsets(t *testing.T) {
	for start, want := range map[int64]int64{stream.Earliest: 4, 2: 2, stream.Latest: 1} {
		t.Run("", func(t *testing.T) {
			r := newRig(t)
			r.makeTopics(1, 1)
			for n := range 3 {
				r.send(r.half(trips, 0, n, ""), r.half(fares, 0, n, ""))
			}
			r.config.Start = start
			w := r.start()
			r.send(r.half(trips, 0, 3, ""), r.half(fares, 0, 3, ""))
			assert.Equal(t, operators.Account{Read: want, Joined: want}, r.drained(w, 2*want).Trips)
		})
	}
}

// After a power cut, checkpoints and the lake can be ahead of the stream.
func TestALostTailIsMadeAgain(t *testing.T) {
	t.Parallel()
	dir, kept := t.TempDir(), filepath.Join(t.TempDir(), "kept")
	output, lakeDir := filepath.Join(dir, "nats/jetstream/$G/streams/TAXI"), t.TempDir()
	work := func(from, to int) {
		onFolder(t, embedded.Config{Dir: dir}, func(r *rig) {
			t := r.t
			r.config.Lake = lakeDir
			w := r.start()
			r.rides(from, to)
			assert.EqualValues(t, to, r.drained(w, int64(2*to)).Predictions)
			require.NoError(t, w.stop())
			r.requireOnce(to)
			assert.EqualValues(t, to, r.ridesInLake())
		})
	}
	work(0, 500)
	require.NoError(t, os.CopyFS(kept, os.DirFS(output)))
	work(500, 1000)
	require.NoError(t, errors.Join(os.RemoveAll(output), os.Rename(kept, output)))
	work(1000, 1100)
}

func TestACheckpointOfANewerReleaseIsLeftAlone(t *testing.T) {
	r := newRig(t)
	r.work(r.start(), 0, 1)
	store, err := state.Open(t.Context(), r.output.JetStream, r.config.Brokers.Name)
	require.NoError(t, err)
	claim, err := store.Claim(t.Context(), 0, "newer")
	require.NoError(t, err)
	newer := binary.LittleEndian.AppendUint32([]byte{200}, crc32.Checksum([]byte{200}, crc32.MakeTable(crc32.Castagnoli)))
	checkpoint := claim.Record().Checkpoints[0]
	parts := operators.Snapshot{operators.JoinPart: newer, operators.ReportsPart: newer}
	_, err = claim.Save(t.Context(), checkpoint, parts, nil, math.MaxUint64)
	require.NoError(t, err)
	require.NoError(t, claim.Release(t.Context(), nil))
	before, err := store.Shard(t.Context(), 0)
	require.NoError(t, err)

	w := r.start()
	<-w.done
	require.ErrorIs(t, w.stop(), operators.ErrNewer)
	after, err := store.Shard(t.Context(), 0)
	require.NoError(t, err)
	assert.Equal(t, before.Checkpoints, after.Checkpoints)
	stored, err := store.Load(t.Context(), after.Checkpoints[0].Parts[operators.JoinPart])
	require.NoError(t, err)
	assert.Equal(t, newer, stored)
}

// The lake's writer gets most rides by hand, and must fetch the others from the stream.
func TestLakeHasEachRideOnceHoweverItComes(t *testing.T) {
	r := newRig(t)
	first := r.start() // It has no lake, so its rides are only in the stream.
	r.rides(0, 300)
	r.drained(first, 600)
	require.NoError(t, first.stop())

	r.config.Lake, r.config.LakeEvery = t.TempDir(), 300*time.Millisecond
	r.config.Accept = []stream.Change{stream.ChangedLake}
	second := r.start()
	for from := 300; from < 3000; from += 300 {
		r.rides(from, from+300)
		_, err := r.output.JetStream.Publish(t.Context(), r.output.Subject(broker.Rejects), []byte("of another publisher"))
		require.NoError(t, err)
	}
	r.await(second, func(s *stream.Status) bool { return s.Lake != nil && s.Lake.Rides >= 3000 })
	require.NoError(t, second.stop())

	rides, err := lake.Open(r.config.Lake, lake.Latest)
	require.NoError(t, err)
	landed := map[event.ID]string{}
	for _, file := range rides.Files() {
		require.NoError(t, table.ReadParquet(file, event.PredictionColumns, func(p *event.Prediction) error {
			require.Empty(t, landed[p.ID], "a repeat")
			landed[p.ID] = string(event.PredictionColumns.AppendJSON(nil, p))
			return nil
		}))
	}
	require.Len(t, landed, 3000)
	for _, p := range stored[event.Prediction](r, broker.Predictions) {
		require.Equal(t, string(event.PredictionColumns.AppendJSON(nil, &p)), landed[p.ID])
	}
}
