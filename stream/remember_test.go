package stream_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

func (r *rig) idOf(n int) event.ID {
	key, err := event.ParseKey(trips, r.half(trips, 0, n, "").Value)
	require.NoError(r.t, err)
	return key.ID()
}

// tables lists the files in which workers keep rides.
func (r *rig) tables() (paths []string) {
	_ = filepath.WalkDir(r.config.StateDir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".sst") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func TestLoneTripsBeyondTheBudgetHoldNothingUp(t *testing.T) {
	r := newRig(t)
	r.config.Join.Budget = 100
	w := r.start()
	r.send(r.halves(trips, 5000)...)
	r.rides(5000, 5001)
	assert.EqualValues(t, 1, r.drained(w, 5002).Predictions)

	all := r.halves(fares, 5000)
	slices.Reverse(all)
	r.send(all...)
	assert.EqualValues(t, 5001, r.drained(w, 10_002).Predictions)
}

func TestTheStateDirIsOnlyACache(t *testing.T) {
	const rides = 3000
	for name, spoil := range map[string]func(path string) error{
		"deleted":   os.Remove,
		"cut short": func(path string) error { return os.Truncate(path, 100) },
		"overwritten": func(path string) error {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			clear(data[:len(data)/2])
			return os.WriteFile(path, data, 0o600)
		},
	} {
		for when, running := range map[string]bool{"at rest": false, "in use": true} {
			t.Run(name+" "+when, func(t *testing.T) {
				r := newRig(t)
				r.config.StateDir, r.config.Join.Budget = t.TempDir(), 200
				w := r.start()
				r.send(r.halves(trips, rides)...)
				r.drained(w, rides)
				require.NoError(t, w.stop())
				if running {
					w = r.start()
					r.await(w, func(*stream.Status) bool { return w.Ready() })
				}
				require.NotEmpty(t, r.tables())
				for _, path := range r.tables() {
					require.NoError(t, spoil(path))
				}
				if !running {
					w = r.start()
				}
				r.send(r.halves(fares, rides)...)
				assert.Equal(t, operators.Account{Read: rides, Joined: rides}, r.drained(w, 2*rides).Trips)
				r.requireOnce(rides)
			})
		}
	}
}

func TestAStateDirThatFailsPausesTheShardAndSaysWhy(t *testing.T) {
	r := newRig(t)
	r.config.StateDir = t.TempDir()
	r.work(r.start(), 0, 100)
	folder := filepath.Dir(r.tables()[0])
	require.NoError(t, os.RemoveAll(folder))
	require.NoError(t, os.WriteFile(folder, nil, 0o600))

	r.config.CheckpointEvery = 20 * time.Millisecond
	w := r.start()
	r.rides(100, 200)
	paused := r.await(w, func(s *stream.Status) bool { return s.Shards[0].Paused != "" })
	assert.Contains(t, paused.Shards[0].Paused, "--state-dir")
	assert.EqualValues(t, 100, paused.Predictions)

	require.NoError(t, os.Remove(folder))
	r.await(w, func(s *stream.Status) bool { return s.Predictions == 200 && s.Shards[0].Paused == "" })
	r.requireOnce(200)
}

func TestACheckpointStoresOnlyWhatHasChanged(t *testing.T) {
	r := newRig(t)
	w := r.start()
	r.send(r.halves(trips, 20_000)...)
	r.drained(w, 20_000)
	require.NoError(t, w.stop())

	w = r.start()
	r.send(r.half(fares, 0, 0, ""))
	r.drained(w, 20_001)
	require.NoError(t, w.stop())
	shard := r.await(w, func(*stream.Status) bool { return true }).Shards[0]
	assert.Positive(t, shard.UploadedBytes)
	assert.Less(t, shard.UploadedBytes, shard.StateBytes/20)
}

func TestTheStateKeepsToItsCap(t *testing.T) {
	r := newRig(t)
	r.config.Join.MaxStateBytes = 50_000
	w := r.start()
	r.rides(0, 300)
	r.drained(w, 600)
	r.rides(300, 600)
	remembered := r.drained(w, 1200).Remembered
	assert.LessOrEqual(t, remembered.Bytes, r.config.Join.MaxStateBytes)
	assert.EqualValues(t, 600, remembered.Rides+remembered.ForgottenEarly)
	assert.Positive(t, remembered.Rides)

	for n := 600; n < 1600; n += 100 {
		var lone []*kgo.Record
		for i := n; i < n+100; i++ {
			lone = append(lone, r.half(trips, 0, i, ""))
		}
		r.send(lone...)
	}
	paused := r.await(w, func(s *stream.Status) bool { return s.Shards[0].Paused != "" })
	assert.Contains(t, paused.Shards[0].Paused, "--max-state-size")
	assert.Positive(t, paused.Lag)
	assert.Zero(t, paused.Trips.Unmatched)
}

func TestTimeWithNoWorkerCountsAgainstNoWait(t *testing.T) {
	r := newRig(t)
	r.config.Join.Window = 4 * time.Second
	w := r.start()
	r.await(w, func(*stream.Status) bool { return w.Ready() })
	r.send(r.half(trips, 0, 1, ""))
	r.drained(w, 1)
	require.NoError(t, w.stop())
	time.Sleep(r.config.Join.Window)

	w = r.start()
	r.rides(2, 3) // By which the worker is seen to have caught up with the clock.
	r.drained(w, 3)
	r.send(r.half(fares, 0, 1, ""))
	assert.Equal(t, operators.Account{Read: 2, Joined: 2}, r.drained(w, 4).Trips)
}

func TestRidesAreLookedUpInEveryShard(t *testing.T) {
	r := newRig(t)
	r.config.Shards, r.config.Join.Budget = 2, 10
	w := r.start()
	r.rides(0, 100)
	r.ridesWith(`,"tip_amount":3`, 7, 8)
	r.send(r.half(trips, 0, 100, ""), r.half(fares, 1, 100, ""))
	r.drained(w, 204)
	require.Len(t, stored[event.Prediction](r, broker.Revised), 1)

	check := func(stopped *stream.Checkpoints) {
		for n := range 100 {
			found, err := w.Ride(t.Context(), r.idOf(n), stopped)
			require.NoError(t, err)
			assert.Equal(t, r.idOf(n), found.Ride.ID)
			if stopped != nil {
				break
			}
		}
		revised, err := w.Ride(t.Context(), r.idOf(7), stopped)
		require.NoError(t, err)
		assert.Equal(t, stored[event.Prediction](r, broker.Revised)[0], *revised.Ride)
		parted, err := w.Ride(t.Context(), r.idOf(100), stopped)
		require.NoError(t, err)
		assert.Len(t, parted.Waiting, 2)
		_, err = w.Ride(t.Context(), r.idOf(101), stopped)
		assert.ErrorIs(t, err, operators.ErrUnknownRide)
	}
	check(nil)
	require.NoError(t, w.stop())
	check(&stream.Checkpoints{StateDir: t.TempDir()})
	_, err := w.Ride(t.Context(), r.idOf(7), nil)
	assert.ErrorIs(t, err, stream.ErrNoWorker, "it must not pass for a ride that is unknown")
}
