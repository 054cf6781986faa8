package outlog_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

func TestSenderSaysWhereABatchIsStored(t *testing.T) {
	output, err := broker.DialNATS(t.Context(), testbed.Brokers(t))
	require.NoError(t, err)
	defer output.Close()
	sender, err := output.NewSender()
	require.NoError(t, err)
	defer sender.Close()
	subject := output.Subject(broker.Rejects)
	// The id "foreign" stands for another publisher's message.
	send := func(size int, ids ...string) (broker.Stored, error) {
		batch := sender.Begin(size)
		for _, id := range ids {
			if id == "foreign" {
				require.NoError(t, output.JetStream.Conn().Publish(subject, nil))
			} else {
				require.NoError(t, batch.Send(&nats.Msg{Subject: subject, Header: nats.Header{jetstream.MsgIDHeader: {id}}}))
			}
		}
		return batch.Wait(t.Context())
	}
	_, err = send(1, "a")
	require.ErrorIs(t, err, jetstream.ErrNoStreamResponse)

	require.NoError(t, output.EnsureStream(t.Context()))
	for _, c := range []struct {
		size int
		ids  []string
		want broker.Stored
	}{
		{0, nil, broker.Stored{}},
		{2, []string{"a", "b"}, broker.Stored{Last: 2, Unbroken: true}},
		{2, []string{"b", "c"}, broker.Stored{Last: 3}},
		{2, []string{"d", "foreign", "e"}, broker.Stored{Last: 6}},
	} {
		stored, err := send(c.size, c.ids...)
		require.NoError(t, err)
		require.Equal(t, c.want, stored, c.ids)
	}

	batch := sender.Begin(1)
	require.NoError(t, batch.Send(&nats.Msg{Subject: subject, Header: nats.Header{jetstream.ExpectedLastSeqHeader: {"1"}}}))
	_, err = batch.Wait(t.Context())
	require.ErrorContains(t, err, "wrong last sequence")
}

func TestSenderCountsEachMessageOnce(t *testing.T) {
	output, err := broker.DialNATS(t.Context(), testbed.Brokers(t))
	require.NoError(t, err)
	defer output.Close()
	// This stands for a cluster that stores the first message, changes its leader, and loses the second.
	answers := []string{`{"seq":7}`, `{"seq":7}`, `{"error":{"description":"lost"}}`}
	conn := output.JetStream.Conn()
	_, err = conn.Subscribe(output.Name+".mock", func(m *nats.Msg) {
		for _, answer := range answers {
			_ = m.Respond([]byte(answer))
		}
	})
	require.NoError(t, err)
	sender, err := output.NewSender()
	require.NoError(t, err)
	defer sender.Close()
	batch := sender.Begin(2)
	require.NoError(t, batch.Send(&nats.Msg{Subject: output.Name + ".mock"}))
	_, err = batch.Wait(t.Context())
	require.ErrorContains(t, err, "lost")
}
