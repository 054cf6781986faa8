package outlog_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

// onEachStream runs a test on a stream of one replica, and on one of three.
func onEachStream(t *testing.T, test func(*testing.T, outlog.Log)) {
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			config := broker.Config{NATS: testbed.NATSCluster(t, replicas)}
			var log outlog.Log
			testbed.Eventually(t, "the stream", func() bool {
				var err error
				if log.NATS == nil {
					if log.NATS, err = broker.DialNATS(t.Context(), config); err != nil {
						return false
					}
					t.Cleanup(log.NATS.Close)
				}
				extent, err := log.Ensure(t.Context())
				return err == nil && extent.Replicas == replicas
			})
			require.NoError(t, log.CheckServer(t.Context()))
			test(t, log)
		})
	}
}

func takeOver(t *testing.T, log outlog.Log, shard int) *outlog.Writer {
	t.Helper()
	marker, err := log.Marker(t.Context(), shard)
	require.NoError(t, err)
	writer, err := log.Fence(t.Context(), shard, marker, "worker")
	require.NoError(t, err)
	t.Cleanup(writer.Close)
	return writer
}

// write sends messages whose bodies are a name and a number, and waits for them.
func write(t *testing.T, log outlog.Log, writer *outlog.Writer, name string, size int) (outlog.Stored, error) {
	message := &nats.Msg{Subject: log.NATS.Subject(broker.Rejects)}
	batch, err := writer.Write(t.Context(), size, func(i int) *nats.Msg {
		message.Data = []byte(name + strconv.Itoa(i))
		return message
	})
	if err != nil {
		return outlog.Stored{}, err
	}
	return batch.Wait(t.Context())
}

func bodies(t *testing.T, log outlog.Log, after uint64) (all []string) {
	span := broker.Span{Subject: log.NATS.Subject(broker.Rejects), After: after}
	for message, err := range log.NATS.Read(t.Context(), span) {
		require.NoError(t, err)
		all = append(all, string(message.Data))
	}
	return all
}

func TestOnlyTheLastOwnerOfAShardCanWrite(t *testing.T) {
	onEachStream(t, func(t *testing.T, log outlog.Log) {
		old, neighbour := takeOver(t, log, 0), takeOver(t, log, 1)
		stored, err := write(t, log, old, "old", 2)
		require.NoError(t, err)
		require.EqualValues(t, 4, stored.Last)

		staleMarker := old.Marker()
		owner := takeOver(t, log, 0)
		_, err = write(t, log, old, "late", 3)
		require.ErrorIs(t, err, outlog.ErrFenced)
		_, err = log.Fence(t.Context(), 0, staleMarker, "slow")
		require.ErrorIs(t, err, outlog.ErrFenced, "of two that take over at once, one wins")

		_, err = write(t, log, owner, "new", 1)
		require.NoError(t, err)
		require.NoError(t, owner.RenewMarker(t.Context()))
		_, err = write(t, log, neighbour, "other", 1)
		require.NoError(t, err)
		require.Equal(t, []string{"old0", "old1", "new0", "other0"}, bodies(t, log, 0))
	})
}

func TestNothingOfAnOwnerInMidFlowFollowsTheNextMarker(t *testing.T) {
	onEachStream(t, func(t *testing.T, log outlog.Log) {
		for range 5 {
			old := takeOver(t, log, 0)
			flowing, refused := make(chan struct{}), make(chan error)
			go func() {
				_, err := write(t, log, old, "old", 1200)
				for close(flowing); err == nil; {
					_, err = write(t, log, old, "old", 50)
				}
				refused <- err
			}()
			<-flowing
			var owner *outlog.Writer
			testbed.Eventually(t, "a moment between two batches", func() bool {
				var err error
				owner, err = log.Fence(t.Context(), 0, old.Marker(), "new")
				return err == nil
			})
			require.ErrorIs(t, <-refused, outlog.ErrFenced)
			require.Empty(t, bodies(t, log, owner.Marker()))
			owner.Close()
		}
	})
}

func TestAPurgeStopsTheWriter(t *testing.T) {
	onEachStream(t, func(t *testing.T, log outlog.Log) {
		writer := takeOver(t, log, 0)
		require.NoError(t, log.Drop(t.Context(), writer.Marker()))
		_, err := write(t, log, writer, "lost", 2)
		require.ErrorIs(t, err, outlog.ErrFenced)
		require.Empty(t, bodies(t, log, 0))
	})
}

func TestABatchOfManyPartsSaysWhereItIs(t *testing.T) {
	onEachStream(t, func(t *testing.T, log outlog.Log) {
		stored, err := write(t, log, takeOver(t, log, 0), "a", 2500)
		require.NoError(t, err)
		require.Equal(t, outlog.Stored{First: 2, Last: 2501}, stored)
	})
}

func TestABatchSaysWhereItIsThoughOthersCameBetween(t *testing.T) {
	log := outlog.Log{NATS: testbed.Output(t)}
	writer, subject := takeOver(t, log, 0), log.NATS.Subject(broker.Rejects)
	stored, err := write(t, log, writer, "a", 2)
	require.NoError(t, err)
	require.Equal(t, outlog.Stored{First: 2, Last: 3}, stored)

	batch, err := writer.Write(t.Context(), 2, func(i int) *nats.Msg {
		if i == 1 {
			require.NoError(t, log.NATS.JetStream.Conn().Publish(subject, []byte("of another publisher")))
		}
		return &nats.Msg{Subject: subject}
	})
	require.NoError(t, err)
	stored, err = batch.Wait(t.Context())
	require.NoError(t, err)
	require.Equal(t, outlog.Stored{First: 4, Last: 6}, stored)
}

func TestAnAnswerThatComesTwiceCountsOnce(t *testing.T) {
	log := outlog.Log{NATS: testbed.Output(t)}
	// This stands for a cluster that stores the first message, changes its leader, and loses the second.
	answers := []string{`{"seq":7}`, `{"seq":7}`, `{"error":{"description":"lost"}}`}
	subject := log.NATS.Name + ".mock"
	_, err := log.NATS.JetStream.Conn().Subscribe(subject, func(m *nats.Msg) {
		for _, answer := range answers {
			_ = m.Respond([]byte(answer))
		}
	})
	require.NoError(t, err)
	batch, err := takeOver(t, log, 0).Write(t.Context(), 2, func(int) *nats.Msg { return &nats.Msg{Subject: subject} })
	require.NoError(t, err)
	_, err = batch.Wait(t.Context())
	require.ErrorContains(t, err, "lost")
}

func TestAnOldServerIsRefused(t *testing.T) {
	log := outlog.Log{NATS: testbed.Output(t)}
	conn := log.NATS.JetStream.Conn()
	_, err := conn.Subscribe("old.API.INFO", func(m *nats.Msg) { _ = m.Respond([]byte(`{"api":{"level":1}}`)) })
	require.NoError(t, err)
	log.NATS.JetStream, err = jetstream.NewWithAPIPrefix(conn, "old.API")
	require.NoError(t, err)
	require.ErrorContains(t, log.CheckServer(t.Context()), "before 2.12")
}

func TestAnotherStreamOfTheSameNameIsLeftAlone(t *testing.T) {
	output, err := broker.DialNATS(t.Context(), testbed.Brokers(t))
	require.NoError(t, err)
	defer output.Close()
	config := jetstream.StreamConfig{Name: output.Stream(), Subjects: []string{output.Name + "-orders"}}
	_, err = output.JetStream.CreateStream(t.Context(), config)
	require.NoError(t, err)
	_, err = outlog.Log{NATS: output}.Ensure(t.Context())
	require.ErrorContains(t, err, "is not this pipeline's")
}
