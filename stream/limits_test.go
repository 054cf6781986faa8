package stream_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream/broker"
)

// newRigWithNATS is a rig whose NATS has some lines of configuration.
func newRigWithNATS(t *testing.T, config string) *rig {
	t.Parallel()
	brokers := testbed.Brokers(t)
	brokers.NATS = testbed.NATS(t, config)
	return newRigOn(t, brokers)
}

func TestNATSWithLessStorageThanTheCapDoesNotWedge(t *testing.T) {
	for name, config := range map[string]string{
		"server": `jetstream { store_dir: STORE, max_file_store: 12MB }`,
		"account": `
			jetstream { store_dir: STORE }
			accounts { A { jetstream { max_file: 12MB }, users [{ user: a }] } }
			no_auth_user: a`,
		"account that requires max_bytes": `
			jetstream { store_dir: STORE }
			accounts { A { jetstream { max_file: 16MB, max_bytes_required: true }, users [{ user: a }] } }
			no_auth_user: a`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRigWithNATS(t, config)
			r.config.Lake = t.TempDir()
			r.work(r.start(), 0, 15_000) // some 20 MB of predictions
			r.requireLake(15_000)
		})
	}
}

func TestACheckpointThatDoesNotFitStopsTheWorkerAndLeavesNoChunks(t *testing.T) {
	r := newRigWithNATS(t, `jetstream { store_dir: STORE }, max_payload: 16KB`)
	r.config.CheckpointEvery = 50 * time.Millisecond
	r.work(r.start(), 0, 0)
	limit := func(bytes int64) (used uint64) {
		chunks, err := r.output.JetStream.Stream(t.Context(), r.output.Stream()+"_CHECKPOINTS")
		require.NoError(t, err)
		config := chunks.CachedInfo().Config
		config.MaxBytes = bytes
		_, err = r.output.JetStream.UpdateStream(t.Context(), config)
		require.NoError(t, err)
		return chunks.CachedInfo().State.Bytes
	}
	limit(40 << 10)
	r.send(r.halves(trips, 10_000)...)
	w := r.start()
	<-w.done
	require.ErrorContains(t, w.stop(), "NATS has no storage left")
	assert.Less(t, limit(-1), uint64(16<<10))

	r.send(r.halves(fares, 10_000)...)
	assert.EqualValues(t, 10_000, r.drained(r.start(), 20_000).Predictions)
}

func TestASmallMaxPayload(t *testing.T) {
	r := newRigWithNATS(t, `jetstream { store_dir: STORE }, max_payload: 128KB`)
	w := r.start()
	r.send(r.raw(trips, 0, strings.Repeat("\x00", 500<<10)))
	r.send(r.halves(trips, 20_000)...)
	r.drained(w, 20_001)
	require.NoError(t, w.stop())

	w = r.start()
	r.send(r.halves(fares, 100)...)
	status := r.drained(w, 20_101)
	assert.Greater(t, status.Shards[0].StateBytes, 128<<10)
	assert.EqualValues(t, 100, status.Predictions)
	assert.Zero(t, status.Incidents.Count)
	rejects := stored[event.Reject](r, broker.Rejects)
	require.Len(t, rejects, 1)
	assert.True(t, rejects[0].Truncated)
}

func TestLeafNodesAndDomains(t *testing.T) {
	for name, c := range map[string]struct{ leaf, domain string }{
		"the hub's JetStream":  {domain: "hub"},
		"the leaf's JetStream": {leaf: `jetstream { store_dir: STORE, domain: edge }`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			hub := testbed.FreeAddress(t)
			testbed.NATS(t, fmt.Sprintf(`jetstream { store_dir: STORE, domain: hub }, leafnodes { listen: %q }`, hub))
			brokers := testbed.Brokers(t)
			brokers.NATSDomain = c.domain
			brokers.NATS = testbed.NATS(t, fmt.Sprintf("%s\nleafnodes { remotes [{ url: %q }] }", c.leaf, "nats://"+hub))
			testbed.Eventually(t, "the leaf to connect", func() bool {
				nats, err := broker.DialNATS(t.Context(), brokers)
				if err == nil {
					defer nats.Close()
					_, err = nats.JetStream.AccountInfo(t.Context())
				}
				return err == nil
			})
			r := newRigOn(t, brokers)
			r.config.Lake = t.TempDir()
			r.work(r.start(), 0, 1000)
			status := r.work(r.start(), 1000, 2000)
			assert.Zero(t, status.Incidents.Count)
			r.requireOnce(2000)
			r.requireLake(2000)
		})
	}
}
