package outlog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

func TestAStreamKeepsTheDefaultCapThatItWasMadeWith(t *testing.T) {
	t.Parallel()
	ctx, log := t.Context(), outlog.Log{NATS: testbed.Output(t)}
	requireCap := func(want int64) {
		t.Helper()
		extent, err := log.Ensure(ctx)
		require.NoError(t, err)
		require.NoError(t, log.Disown(ctx, extent.ID))
		got, err := log.DefaultCap(ctx)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	setMetadata := func(metadata map[string]string) {
		stream, err := log.NATS.JetStream.Stream(ctx, log.NATS.Stream())
		require.NoError(t, err)
		config := stream.CachedInfo().Config
		config.Metadata = metadata
		_, err = log.NATS.JetStream.UpdateStream(ctx, config)
		require.NoError(t, err)
	}
	requireCap(4 << 30)

	setMetadata(map[string]string{broker.StreamIDKey: "OLDER"}) // as earlier releases made it
	requireCap(16 << 30)

	setMetadata(map[string]string{"tipstream.default_cap": "large"})
	_, err := log.DefaultCap(ctx)
	require.ErrorContains(t, err, "set --max-stream-size")
}
