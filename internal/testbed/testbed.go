// Package testbed gives tests their brokers.
//
// The brokers are embedded, unless the tests are built with the integration
// tag. Then the same tests run against Apache Kafka and a separate nats-server.
package testbed

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
	"github.com/tipstream/tipstream/stream/outlog"
)

// Brokers returns the configuration of a pipeline that no other test uses.
func Brokers(t testing.TB) broker.Config {
	t.Helper()
	if !Integration {
		return Embedded(t)
	}
	kafka, nats := os.Getenv("TIPSTREAM_TEST_KAFKA"), os.Getenv("TIPSTREAM_TEST_NATS")
	if kafka == "" || nats == "" {
		t.Fatal("start brokers with deploy/brokers.sh, and name them in TIPSTREAM_TEST_KAFKA and TIPSTREAM_TEST_NATS")
	}
	return resolve(t, broker.Config{Name: "test-" + strings.ToLower(rand.Text()[:10]), Kafka: []string{kafka}, NATS: nats})
}

// Embedded starts brokers that last as long as the test.
func Embedded(t testing.TB) broker.Config {
	t.Helper()
	brokers, err := embedded.Start(embedded.Config{Dir: t.TempDir(), KafkaListen: embedded.FreePort, NATSListen: embedded.FreePort})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(brokers.Close)
	return resolve(t, broker.Config{Kafka: []string{brokers.Kafka}, NATS: brokers.NATS})
}

func resolve(t testing.TB, config broker.Config) broker.Config {
	config, err := config.Resolve()
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// Eventually waits for a condition. The limit only ends a test that would hang.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Output returns a connection to the NATS of a pipeline that has an output stream and nothing else.
func Output(t testing.TB) *broker.NATS {
	t.Helper()
	nats, err := broker.DialNATS(t.Context(), Brokers(t))
	require.NoError(t, err)
	t.Cleanup(nats.Close)
	_, err = outlog.Log{NATS: nats}.Ensure(t.Context())
	require.NoError(t, err)
	return nats
}
