package stream_test

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
	"github.com/tipstream/tipstream/stream/outlog"
)

var waysToLoseTheStream = map[string]func(*rig){
	"deleted": func(r *rig) {
		require.NoError(r.t, r.output.JetStream.DeleteStream(r.t.Context(), r.output.Stream()))
	},
	"purged": func(r *rig) {
		output, err := r.output.JetStream.Stream(r.t.Context(), r.output.Stream())
		require.NoError(r.t, err)
		require.NoError(r.t, output.Purge(r.t.Context()))
	},
}

func TestOutputThatIsLostBeforeTheLakeHasItIsMadeAgain(t *testing.T) {
	for name, lose := range waysToLoseTheStream {
		for when, running := range map[string]bool{" under a worker": true, " between runs": false} {
			t.Run(name+when, func(t *testing.T) {
				r := newRig(t)
				r.config.Lake, r.config.CheckpointEvery, r.config.Shards = t.TempDir(), 20*time.Millisecond, 2
				r.work(r.start(), 0, 500)

				// The next rides are checkpointed, but cannot land.
				folder, away := filepath.Join(r.config.Lake, "pickup_year=2013"), filepath.Join(t.TempDir(), "away")
				require.NoError(t, errors.Join(os.Rename(folder, away), os.WriteFile(folder, nil, 0o600)))
				w := r.start()
				r.rides(500, 1500)
				r.drained(w, 3000)
				drainedAt := time.Now()
				r.await(w, func(s *stream.Status) bool {
					return s.Shards[0].Checkpoint.After(drainedAt) && s.Shards[1].Checkpoint.After(drainedAt)
				})
				if !running {
					require.ErrorContains(t, w.stop(), "the lake is behind")
				}
				lose(r)
				if running {
					r.await(w, func(s *stream.Status) bool { return s.Incidents.Count > 0 })
				}
				require.NoError(t, errors.Join(os.Remove(folder), os.Rename(away, folder)))
				if !running {
					w = r.start()
				}

				status := r.work(w, 1500, 2000)
				assert.Equal(t, operators.Account{Read: 2000, Joined: 2000}, status.Trips)
				assert.Contains(t, status.Incidents.Latest[0].What, "has been deleted or purged")
				r.requireLake(2000)
			})
		}
	}
}

func TestAWorkerWithNoLakeGoesOnAfterItsStreamIsLost(t *testing.T) {
	for name, lose := range waysToLoseTheStream {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.work(r.start(), 0, 100)
			w := r.start()
			r.await(w, func(*stream.Status) bool { return w.Ready() })
			lose(r)
			r.work(w, 100, 200)
			r.requireOnce(100)
		})
	}
}

func TestAnOlderCopyOfTheDataLeavesTheLakeWhole(t *testing.T) {
	t.Parallel()
	dir, older, lakeDir := t.TempDir(), filepath.Join(t.TempDir(), "older"), t.TempDir()
	work := func(dir string, test func(*rig)) {
		onFolder(t, embedded.Config{Dir: dir}, func(r *rig) {
			r.config.Lake = lakeDir
			test(r)
		})
	}
	work(dir, func(r *rig) { r.work(r.start(), 0, 1000) })
	require.NoError(t, os.CopyFS(older, os.DirFS(dir)))
	work(dir, func(r *rig) { r.work(r.start(), 1000, 3000) })
	work(older, func(r *rig) {
		w := r.start()
		r.await(w, func(s *stream.Status) bool { return s.Incidents.Count > 0 })
		r.rides(2900, 3100) // of which the lake has half
		r.drained(w, 2400)
		require.NoError(r.t, w.stop())
		r.requireLake(3100)
	})
}

func TestAMessageThatCannotBeReadIsSetAside(t *testing.T) {
	r := newRig(t)
	r.config.Lake, r.config.LakeEvery = t.TempDir(), 200*time.Millisecond
	r.work(r.start(), 0, 10)
	for message, err := range r.output.Read(t.Context(), broker.Span{Subject: r.output.Subject(broker.Predictions)}) {
		require.NoError(t, err)
		broken := r.unreadableCopy(message)
		_, err := r.output.JetStream.PublishMsg(t.Context(), broken)
		require.NoError(t, err)
		break
	}
	w := r.start()
	r.rides(10, 20)
	status := r.await(w, func(s *stream.Status) bool { return s.Lake.Rides == 20 })
	assert.Equal(t, 1, status.Lake.SetAside)
	files, err := filepath.Glob(filepath.Join(r.config.Lake, "_set_aside", "*.json"))
	require.NoError(t, err)
	require.Len(t, files, 1)
	kept, err := os.ReadFile(files[0])
	require.NoError(t, err)
	assert.Contains(t, string(kept), unreadableFare)
}

const unreadableFare = `"fare_amount":"unreadable"`

func (r *rig) unreadableCopy(message broker.Message) *nats.Msg {
	body := regexp.MustCompile(`"fare_amount":[0-9.]+`).ReplaceAllString(string(message.Data), unreadableFare)
	header := nats.Header{}
	for name, values := range message.Header {
		if strings.HasPrefix(name, "Tipstream-") {
			header[name] = values
		}
	}
	return &nats.Msg{Subject: message.Subject, Header: header, Data: []byte(body)}
}

func TestManyRejectsAreInTheLogAndTheStatus(t *testing.T) {
	r := newRig(t)
	logFile, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer logFile.Close()
	r.config.Log = slog.New(slog.NewTextHandler(logFile, nil))
	w := r.start()
	r.rides(0, 50)
	for range 40 {
		r.send(r.raw(trips, 0, `{"medallion":"cab","hack_license":"L"}`))
	}
	recent := r.drained(w, 140).RecentRejects
	require.NoError(t, w.stop())
	assert.True(t, recent.Many())
	assert.Equal(t, "malformed trips: pickup_datetime is missing", recent.CommonestCause)
	logged, err := os.ReadFile(logFile.Name())
	require.NoError(t, err)
	assert.Regexp(t, `WARN.* records were rejected.*pickup_datetime is missing`, string(logged))
}

func TestAWorkerStopsWhenThePipelinesStateIsDeleted(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.rides(0, 10)
	r.drained(w, 20)
	require.NoError(t, r.output.JetStream.DeleteKeyValue(t.Context(), r.output.Stream()+"_STATE"))
	<-w.done
	require.ErrorContains(t, w.stop(), "NATS no longer has the pipeline's state")
}

func TestDeletedCheckpointsAreMadeAgainWithNoRepeat(t *testing.T) {
	r := newRig(t)
	r.config.CheckpointEvery = 50 * time.Millisecond
	r.work(r.start(), 0, 100)
	w := r.start()
	require.NoError(t, r.output.JetStream.DeleteStream(t.Context(), r.output.Stream()+"_CHECKPOINTS"))
	r.rides(100, 200)
	r.await(w, func(s *stream.Status) bool { return s.Incidents.Count > 0 })
	r.work(w, 200, 300)
	r.requireOnce(300)
}

func TestAnOlderCopyOfTheLakeIsPausedAndCostsNoState(t *testing.T) {
	r := newRig(t)
	r.config.Lake = filepath.Join(t.TempDir(), "lake")
	older := filepath.Join(t.TempDir(), "older")
	r.work(r.start(), 0, 100)
	require.NoError(t, os.CopyFS(older, os.DirFS(r.config.Lake)))
	r.work(r.start(), 100, 200)
	last, err := r.output.LastSequence(t.Context())
	require.NoError(t, err)
	require.NoError(t, outlog.Log{NATS: r.output}.Drop(t.Context(), last)) // as retention would

	newer := r.config.Lake
	r.config.Lake = older
	w := r.start()
	r.rides(200, 300)
	r.drained(w, 600)
	assert.Contains(t, r.requireMismatch(w.stop(), stream.ChangedLake), "is an older copy")

	r.config.Lake = newer
	assert.Zero(t, r.work(r.start(), 300, 400).Incidents.Count)
	r.requireLake(400)

	r.config.Lake, r.config.LakeEvery = older, 100*time.Millisecond
	w = r.accepting(stream.ChangedLake)
	r.await(w, func(s *stream.Status) bool { return s.Lake.Rides == 300 })
	r.work(w, 400, 500)
	r.requireLake(400)
}

func TestLostOutputThatKafkaCannotMakeAgainStopsTheWorkerWithItsState(t *testing.T) {
	r := newRig(t)
	r.config.Lake = t.TempDir()
	obstacle := filepath.Join(r.config.Lake, "pickup_year=2013")
	require.NoError(t, os.WriteFile(obstacle, nil, 0o600))
	w := r.start()
	r.rides(0, 100)
	r.drained(w, 200)
	require.ErrorContains(t, w.stop(), "the lake is behind")
	require.NoError(t, os.Remove(obstacle))
	waysToLoseTheStream["deleted"](r)
	ends, err := r.admin.ListEndOffsets(t.Context(), r.config.Brokers.TripsTopic)
	require.NoError(t, err)
	_, err = r.admin.DeleteRecords(t.Context(), ends.Offsets())
	require.NoError(t, err)

	w = r.start()
	<-w.done
	require.ErrorContains(t, w.stop(), "Kafka no longer has the records to make it again: run with --skip-deleted")
	r.config.SkipDeleted = true
	r.work(r.start(), 100, 150)
	r.requireLake(50)
}
