package embedded

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStopLeavesNothingOfADeletedStream(t *testing.T) {
	dir := t.TempDir()
	brokers, err := Start(Config{Dir: dir, NATSListen: FreePort})
	require.NoError(t, err)
	connection, err := nats.Connect(brokers.NATS)
	require.NoError(t, err)
	defer connection.Close()
	js, err := jetstream.New(connection)
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "KEPT"})
	require.NoError(t, err)
	streams := filepath.Join(dir, natsFolder, "jetstream", "$G", "streams")
	halfRemoved := filepath.Join(streams, ".DELETED")
	require.NoError(t, os.MkdirAll(filepath.Join(halfRemoved, "msgs"), 0o700))

	brokers.Close()
	assert.NoDirExists(t, halfRemoved)
	assert.DirExists(t, filepath.Join(streams, "KEPT"))
}
