package embedded

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestOnlyAFailedWriteEndsTheBrokers(t *testing.T) {
	brokers, err := Start(Config{Dir: t.TempDir(), KafkaListen: FreePort})
	require.NoError(t, err)
	defer brokers.Close()
	running := brokers.UntilFailure(t.Context())
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers.Kafka), kgo.RequestRetries(0))
	require.NoError(t, err)
	defer client.Close()
	produce := func() error {
		_, err := client.SeedBrokers()[0].Request(t.Context(), kmsg.NewPtrProduceRequest())
		return err
	}

	natsLog{failure: &brokers.failure}.Errorf("bad request: %v", errors.New(`unknown field "file too large"`))
	require.NoError(t, brokers.Err())
	require.NoError(t, produce())

	full := &os.PathError{Op: "write", Path: "topics.json", Err: syscall.ENOSPC}
	kafkaLog{&brokers.failure}.Logf(kfake.LogLevelWarn, "compact groups.log: write: %v", full)
	require.ErrorIs(t, brokers.Err(), ErrDiskFull)
	<-running.Done()
	assert.Error(t, produce(), "a later batch must not follow a lost one")
}
