package state

import (
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/state/local"
)

// batchBytes is about what a batch takes in files.
const batchBytes = batchRides * 215

func TestACheckpointUploadsOnlyNewFiles(t *testing.T) {
	r := newRig(t, "")
	first := r.takeOver(r.newDir())
	for batch := range 4 {
		first.write(batch)
		require.InEpsilon(t, batchBytes, first.save(someParts()), 0.1)
	}
	require.InEpsilon(t, 4*batchBytes, r.kept()[0].Bytes(), 0.1)
	require.Equal(t, len("waiting"), first.save(someParts()), "no file has changed")

	second := r.takeOver(r.newDir())
	require.Equal(t, len("waiting"), second.save(someParts()), "it has the files of the owner before")
	second.write(4)
	require.InEpsilon(t, batchBytes, second.save(someParts()), 0.1)
	r.requireRides(r.kept()[0], 5)
	r.requireRides(r.kept()[1], 4)
	r.requireSwept()
}

func TestPartsAreCarriedOverOrDropped(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	o.save(parts{"kept": []byte("1"), "changed": []byte("2"), "dropped": []byte("3")})
	for range 3 {
		require.Equal(t, 2, o.save(parts{"kept": nil, "changed": []byte("22"), "empty": {}}))
	}
	loaded := parts{}
	for name, blob := range r.kept()[0].Parts {
		var err error
		loaded[name], err = r.Load(t.Context(), blob)
		require.NoError(t, err)
	}
	require.Equal(t, parts{"kept": []byte("1"), "changed": []byte("22"), "empty": {}}, loaded)
	r.requireSwept()

	_, err := o.trySave(parts{"dropped": nil, "changed": []byte("4")})
	require.ErrorIs(t, err, ErrIncomplete)
	r.requireSwept()
}

func TestACheckpointWithNothingNewHasThePartsAndFilesBefore(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	_, err := o.claim.Save(t.Context(), Checkpoint{}, nil, nil, math.MaxUint64)
	require.ErrorContains(t, err, "first checkpoint")

	o.work(0, 2)
	before, heard := r.kept()[0], time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	for range 3 {
		uploaded, err := o.claim.Save(t.Context(), Checkpoint{Heard: heard}, nil, nil, math.MaxUint64)
		require.NoError(t, err)
		require.Zero(t, uploaded)
	}
	after := r.kept()
	require.Equal(t, heard, after[0].Heard)
	require.Equal(t, before.Parts, after[0].Parts)
	require.Equal(t, before.Bytes(), after[0].Bytes())
	r.requireRides(after[0], 2)
	r.requireRides(after[1], 1)
}

func TestChunksFitTheServersLargestMessage(t *testing.T) {
	r := newRig(t, "max_payload: 65536")
	r.takeOver(r.newDir()).work(0, 1)
	require.Greater(t, r.tables(r.kept()[0])[0].Chunks, uint64(9))
	r.requireRides(r.kept()[0], 1)
}

func TestAnOwnerFallsBackFromADamagedCheckpoint(t *testing.T) {
	for name, damage := range map[string]func(*rig, Checkpoint){
		"a table is lost":   func(r *rig, c Checkpoint) { r.lose(r.tables(c)[1]) },
		"a chunk is lost":   func(r *rig, c Checkpoint) { r.loseFirstChunk(r.tables(c)[1]) },
		"a table is wrong":  func(r *rig, c Checkpoint) { r.flipBit(r.tables(c)[1]) },
		"the list is lost":  func(r *rig, c Checkpoint) { r.lose(c.FileList) },
		"the list is wrong": func(r *rig, c Checkpoint) { r.flipBit(c.FileList) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			first := r.takeOver(r.newDir())
			first.work(0, 1)
			first.write(1)
			first.save(parts{"join": []byte("later")})
			damage(r, r.kept()[0])
			_, err := r.OpenLocal(t.Context(), r.newDir(), r.kept()[0])
			require.ErrorIs(t, err, ErrIncomplete)
			require.NotErrorIs(t, err, local.ErrDisk)

			// The same rides make the very table that was damaged.
			second := r.takeOver(r.newDir())
			second.write(1)
			require.InEpsilon(t, batchBytes, second.save(parts{"join": nil}), 0.1)
			r.requireRides(r.kept()[0], 2)
			carried, err := r.Load(t.Context(), r.kept()[0].Parts["join"])
			require.NoError(t, err)
			require.Equal(t, "waiting", string(carried))
			r.requireSwept()
		})
	}
}

func TestAFileThatNATSHasLostIsUploadedAgainFromDisk(t *testing.T) {
	r := newRig(t, "")
	dir := r.newDir()
	first := r.takeOver(dir)
	first.work(0, 3)
	r.lose(r.tables(r.kept()[0])[0])
	r.lose(r.kept()[0].FileList)
	require.InEpsilon(t, batchBytes, first.save(someParts()), 0.1)
	r.requireRides(r.kept()[0], 3)

	first.rides.Close()
	r.loseFirstChunk(r.tables(r.kept()[0])[1])
	require.InEpsilon(t, batchBytes, r.takeOver(dir).save(someParts()), 0.1)
	r.requireRides(r.kept()[0], 3)
}

func TestAPartThatWasFoundWrongIsNotCarriedOver(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	o.work(0, 1)
	part := r.kept()[0].Parts["join"]
	r.flipBit(part)
	_, err := o.claim.store.Load(t.Context(), part)
	require.ErrorIs(t, err, ErrIncomplete)
	_, err = o.trySave(parts{"join": nil})
	require.ErrorIs(t, err, ErrIncomplete)
	require.Len(t, r.kept(), 1)
}

func TestFailuresOfTheDiskAndOfNATSDoNotBlameTheCheckpoint(t *testing.T) {
	r := newRig(t, "")
	r.takeOver(r.newDir()).work(0, 1)
	checkpoint := r.kept()[0]

	notAFolder := r.newDir()
	require.NoError(t, os.WriteFile(notAFolder, nil, 0o600))
	_, err := r.OpenLocal(t.Context(), filepath.Join(notAFolder, "shard"), checkpoint)
	require.ErrorIs(t, err, local.ErrDisk)
	require.NotErrorIs(t, err, ErrIncomplete)

	r.js.Conn().Close()
	_, err = r.OpenLocal(t.Context(), r.newDir(), checkpoint)
	require.Error(t, err)
	require.NotErrorIs(t, err, local.ErrDisk)
	require.NotErrorIs(t, err, ErrIncomplete)
}

func TestAFileThatWasDamagedOnDiskIsNeverStored(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	o.write(0)
	tables, err := filepath.Glob(filepath.Join(o.rides.Dir(), "*", "*.sst"))
	require.NoError(t, err)
	require.NoError(t, os.Truncate(tables[0], chunkBytes+1))
	_, err = o.trySave(someParts())
	require.ErrorIs(t, err, local.ErrDisk)
	require.Empty(t, r.kept())
	require.Empty(t, r.subjects())
}

func TestACheckpointThatDoesNotFitLeavesTheOneBefore(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	o.work(0, 1)
	config := r.blobs.CachedInfo().Config
	config.MaxBytes, config.Discard = 5*batchBytes/2, jetstream.DiscardNew
	_, err := r.js.UpdateStream(t.Context(), config)
	require.NoError(t, err)

	o.write(1)
	o.write(2)
	_, err = o.trySave(someParts())
	require.ErrorContains(t, err, "maximum bytes exceeded")
	r.requireRides(r.kept()[0], 1)
	r.requireSwept()
}

func TestACheckpointOfFormat1Opens(t *testing.T) {
	r := newRig(t, "")
	join, reports := blobSubject("taxi", "0.J"), blobSubject("taxi", "0.R")
	for _, subject := range []string{join, join, reports} {
		_, err := r.js.Publish(t.Context(), subject, []byte("ab"))
		require.NoError(t, err)
	}
	record := `{"format": 1, "checkpoints": [{"sequence": 7,
		"join": {"subject": "` + join + `", "bytes": 4}, "reports": {"subject": "` + reports + `", "bytes": 2}}]}`
	require.NoError(t, r.put(t.Context(), shardKey(0), json.RawMessage(record)))

	o := r.takeOver(r.newDir())
	old := r.kept()[0]
	require.Equal(t, 6, old.Bytes())
	r.requireRides(old, 0)
	data, err := r.Load(t.Context(), old.Parts["join"])
	require.NoError(t, err)
	require.Equal(t, "abab", string(data))

	o.write(0)
	o.save(parts{"join": []byte("new"), "reports": nil})
	require.Equal(t, old.Parts["reports"], r.kept()[0].Parts["reports"])
	r.requireRides(r.kept()[0], 1)
	r.requireSwept()
}
