package stream_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/embedded"
)

func (r *rig) deleteTopics() {
	topics := []string{r.config.Brokers.TripsTopic, r.config.Brokers.FaresTopic}
	deleted, err := r.admin.DeleteTopics(r.t.Context(), topics...)
	require.NoError(r.t, errors.Join(err, deleted.Error()))
	r.kafka = r.client() // The old one knows the topics by their ids.
	r.admin = kadm.NewClient(r.kafka)
	testbed.Eventually(r.t, "the topics to go", func() bool { return r.topicsThatExist() == 0 })
}

func (r *rig) topicsThatExist() (exist int) {
	topics, err := kadm.NewClient(r.client()).ListTopics(r.t.Context())
	require.NoError(r.t, err)
	for _, name := range []string{r.config.Brokers.TripsTopic, r.config.Brokers.FaresTopic} {
		if topics.Has(name) {
			exist++
		}
	}
	return exist
}

func TestTopicsMadeAnewAreReadFromTheirStartOnceAccepted(t *testing.T) {
	r := newRig(t)
	r.makeTopics(4, 4)
	w := r.start()
	r.send(r.half(trips, 3, 9000, ""))
	r.work(w, 0, 1000)

	r.deleteTopics()
	r.makeTopics(2, 2)
	r.rides(1000, 6000) // past the old offsets
	assert.Contains(t, r.refused(stream.ChangedTopics), "has been made anew")

	w = r.accepting(stream.ChangedTopics)
	r.send(r.half(fares, 0, 9000, "")) // Its trip has waited since before.
	status := r.drained(w, 12_002)
	assert.EqualValues(t, 6001, status.Predictions)
	assert.EqualValues(t, 1, status.Incidents.Count)
	require.NoError(t, w.stop())
	r.work(r.start(), 6001, 6002)
	r.requireOnce(6002)
}

func TestARunningWorkerStopsAtDeletedTopicsAndDoesNotMakeThem(t *testing.T) {
	r := newRig(t)
	w, standby := r.start(), r.start()
	r.rides(0, 10)
	r.drained(w, 20)
	r.deleteTopics()
	_ = w.stop() // so that the group shares out topics that are not there
	assert.Contains(t, r.stopped(standby, stream.ChangedTopics), "no longer exists")
	r.refused(stream.ChangedTopics)
	assert.Zero(t, r.topicsThatExist())
	r.work(r.accepting(stream.ChangedTopics), 10, 20)
}

func TestRecordsThatTakeTheOffsetsOfALostTailAreNotSkipped(t *testing.T) {
	t.Parallel()
	config, kept := embedded.Config{Dir: t.TempDir()}, filepath.Join(t.TempDir(), "kept")
	kafka := filepath.Join(config.Dir, "kafka")
	onFolder(t, config, func(r *rig) { r.work(r.start(), 0, 500) })
	require.NoError(t, os.CopyFS(kept, os.DirFS(kafka)))
	onFolder(t, config, func(r *rig) { r.work(r.start(), 500, 1000) })
	require.NoError(t, errors.Join(os.RemoveAll(kafka), os.Rename(kept, kafka)))
	onFolder(t, config, func(r *rig) {
		r.rides(1000, 3000)
		assert.Contains(r.t, r.refused(stream.ChangedTopics), "has lost records that the pipeline had read")
		r.work(r.accepting(stream.ChangedTopics), 3000, 3001)
		r.requireOnce(3001)
	})
}

func TestACompactedTopicIsRefused(t *testing.T) {
	r := newRig(t)
	w := r.start()
	compact := []kadm.AlterConfig{{Op: kadm.SetConfig, Name: "cleanup.policy", Value: new("compact")}}
	_, err := r.admin.AlterTopicConfigs(t.Context(), compact, r.config.Brokers.FaresTopic)
	require.NoError(t, err)
	assert.Contains(t, r.stopped(w, stream.CompactedTopics), r.config.Brokers.FaresTopic)
	r.refused(stream.CompactedTopics)

	r.work(r.accepting(stream.CompactedTopics), 0, 10)
	r.work(r.start(), 10, 20)
}

func TestAStandbyWithOtherSurroundingsIsRefused(t *testing.T) {
	r := newRig(t)
	r.config.Lake = t.TempDir()
	w, own := r.start(), r.config
	elsewhere := filepath.Join(t.TempDir(), "lake")
	for _, c := range []struct {
		change stream.Change
		alter  func(*stream.Config)
	}{
		{stream.ChangedLake, func(c *stream.Config) { c.Lake = elsewhere }},
		{stream.ChangedLake, func(c *stream.Config) { c.Lake = "" }},
		{stream.ChangedSettings, func(c *stream.Config) { c.Join.Window = time.Second }},
		{stream.ChangedSettings, func(c *stream.Config) { c.Join.TipWait = time.Second }},
	} {
		r.config = own
		c.alter(&r.config)
		r.refused(c.change)
	}
	assert.NoDirExists(t, elsewhere)
	r.work(w, 0, 100)

	r.config = own
	r.config.Lake = filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(own.Lake, r.config.Lake))
	r.work(r.start(), 100, 200)
	r.requireLake(200)
}

func TestAcceptedSettingsStopTheWorkersThatHaveTheOld(t *testing.T) {
	r := newRig(t)
	old := r.start()
	r.config.Join.Window = 2 * time.Hour
	w := r.accepting(stream.ChangedSettings)
	r.stopped(old, stream.ChangedSettings)
	r.work(w, 0, 10)
}

func TestAPipelineWithAnotherNATSCannotTakeTheShards(t *testing.T) {
	r := newRig(t)
	production, own := r.start(), r.config
	r.rides(0, 10)
	r.drained(production, 20)

	r.config.Brokers.NATS = testbed.NATSCluster(t, 1)
	r.refused(stream.ForeignGroup)
	require.NoError(t, production.stop())
	r.refused(stream.ForeignGroup)
	trial := r.config

	r.config = own
	r.work(r.start(), 10, 20)
	r.config = trial
	r.work(r.accepting(stream.ForeignGroup), 20, 30)
	r.config = own
	r.refused(stream.ForeignGroup)
}

func TestADeletedLakeStopsTheWorkerAndIsFilledAgainOnceAccepted(t *testing.T) {
	r := newRig(t)
	r.config.Lake, r.config.LakeEvery = filepath.Join(t.TempDir(), "lake"), 200*time.Millisecond
	w := r.start()
	r.rides(0, 100)
	r.await(w, func(s *stream.Status) bool { return s.Lake != nil && s.Lake.Rides == 100 })
	require.NoError(t, os.RemoveAll(r.config.Lake))
	r.rides(100, 200)
	assert.Contains(t, r.stopped(w, stream.ChangedLake), "deleted or replaced")
	assert.NoDirExists(t, r.config.Lake)

	r.work(r.accepting(stream.ChangedLake), 200, 300)
	r.requireLake(300)
}

func TestALakeWithASchemeIsRefused(t *testing.T) {
	r := newRig(t)
	r.config.Lake = "s3://bucket/x"
	_, err := stream.NewWorker(t.Context(), r.config)
	require.ErrorContains(t, err, "s3://bucket/x")
	assert.NoDirExists(t, "s3:")
}

func TestRidesThatAreReadAgainAfterALostTailLandOnce(t *testing.T) {
	t.Parallel()
	config, kept, lakeDir := embedded.Config{Dir: t.TempDir()}, filepath.Join(t.TempDir(), "kept"), t.TempDir()
	kafka := filepath.Join(config.Dir, "kafka")
	forgetful := func(test func(*rig)) {
		onFolder(t, config, func(r *rig) {
			r.config.Lake, r.config.Join.Budget = lakeDir, 100
			test(r)
		})
	}
	forgetful(func(r *rig) { r.rides(0, 1000) })
	require.NoError(t, os.CopyFS(kept, os.DirFS(kafka)))
	forgetful(func(r *rig) {
		r.rides(1000, 1500)
		r.work(r.start(), 1500, 1500)
	})
	require.NoError(t, errors.Join(os.RemoveAll(kafka), os.Rename(kept, kafka)))
	forgetful(func(r *rig) {
		r.rides(1500, 1600)
		w := r.accepting(stream.ChangedTopics)
		r.drained(w, 3000+2200)
		require.NoError(r.t, w.stop())
		r.requireLake(1600)
	})
}
