package state

import (
	"encoding/binary"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/state/local"
)

// batchRides is enough for a table of its own, in two chunks.
const batchRides = 3000

type parts = map[string][]byte

func someParts() parts { return parts{"join": []byte("waiting")} }

// rig is a pipeline with one shard, on a NATS of its own.
type rig struct {
	t   testing.TB
	url string
	*Store
}

func newRig(t testing.TB, config string) *rig {
	r := &rig{t: t, url: testbed.NATS(t, "jetstream { store_dir: STORE }\n"+config)}
	r.Store = r.connect()
	return r
}

// connect opens the state as another process would.
func (r *rig) connect() *Store {
	conn, err := nats.Connect(r.url)
	require.NoError(r.t, err)
	r.t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	require.NoError(r.t, err)
	store, err := Create(r.t.Context(), js, "taxi", Layout{Shards: 1})
	require.NoError(r.t, err)
	return store
}

func (r *rig) newDir() string { return filepath.Join(r.t.TempDir(), "shard") }

func (r *rig) kept() []Checkpoint {
	record, err := r.Shard(r.t.Context(), 0)
	require.NoError(r.t, err)
	return record.Checkpoints
}

// tables returns the blobs of a checkpoint's tables, oldest first.
func (r *rig) tables(checkpoint Checkpoint) (blobs []Blob) {
	list, err := r.loadList(r.t.Context(), checkpoint.FileList)
	require.NoError(r.t, err)
	for _, file := range list {
		if filepath.Ext(file.Name) == ".sst" {
			blobs = append(blobs, file.Blob)
		}
	}
	return blobs
}

func (r *rig) lose(blob Blob) {
	require.NoError(r.t, r.blobs.Purge(r.t.Context(), jetstream.WithPurgeSubject(blob.Subject)))
}

func (r *rig) loseFirstChunk(blob Blob) {
	all := jetstream.WithPurgeSubject(blob.Subject)
	require.NoError(r.t, r.blobs.Purge(r.t.Context(), all, jetstream.WithPurgeKeep(blob.Chunks-1)))
}

// flipBit leaves a blob its size and its number of chunks.
func (r *rig) flipBit(blob Blob) {
	data, err := r.Load(r.t.Context(), blob)
	require.NoError(r.t, err)
	r.lose(blob)
	data[len(data)/2] ^= 1
	for chunk := range slices.Chunk(data, chunkBytes) {
		_, err := r.js.Publish(r.t.Context(), blob.Subject, chunk)
		require.NoError(r.t, err)
	}
}

func (r *rig) subjects() []string {
	info, err := r.blobs.Info(r.t.Context(), jetstream.WithSubjectFilter(">"))
	require.NoError(r.t, err)
	return slices.Sorted(maps.Keys(info.State.Subjects))
}

// requireSwept checks that NATS has the blobs of the kept checkpoints, and no others.
func (r *rig) requireSwept() {
	r.t.Helper()
	named := map[string]bool{}
	for _, checkpoint := range r.kept() {
		list, err := r.loadList(r.t.Context(), checkpoint.FileList)
		require.NoError(r.t, err)
		blobs := append(slices.Collect(maps.Values(checkpoint.Parts)), checkpoint.FileList)
		for _, file := range list {
			blobs = append(blobs, file.Blob)
		}
		for _, blob := range blobs {
			if blob.Bytes > 0 {
				named[blob.Subject] = true
			}
		}
	}
	require.Equal(r.t, slices.Sorted(maps.Keys(named)), r.subjects())
}

// requireRides opens a checkpoint on an empty disk, with no claim, and checks that it has just the first few batches.
func (r *rig) requireRides(checkpoint Checkpoint, batches int) {
	r.t.Helper()
	store, err := r.OpenLocal(r.t.Context(), r.newDir(), checkpoint)
	require.NoError(r.t, err)
	defer store.Close()
	for n := 0; n < (batches+1)*batchRides; n += 97 {
		key, want := ride(n)
		if n >= batches*batchRides {
			want = nil
		}
		got, err := store.Get(key)
		require.NoError(r.t, err)
		require.Equal(r.t, string(want), got, "ride %d", n)
	}
}

func ride(n int) (key, value []byte) {
	var random rand.PCG
	random.Seed(1, uint64(n))
	value = make([]byte, 0, 200)
	for len(value) < cap(value) {
		value = binary.BigEndian.AppendUint64(value, random.Uint64())
	}
	return binary.BigEndian.AppendUint64([]byte{'r'}, uint64(n)), value
}

// owner is a worker that has claimed the shard.
type owner struct {
	t     testing.TB
	claim *Claim
	rides *local.Store
}

// takeOver claims the shard, and goes back to the newest checkpoint that opens.
func (r *rig) takeOver(dir string) *owner {
	ctx, store := r.t.Context(), r.connect()
	claim, err := store.Claim(ctx, 0, dir)
	require.NoError(r.t, err)
	for passed := 0; ; passed++ {
		checkpoints := append(slices.Clone(claim.Record().Checkpoints), Checkpoint{})
		rides, err := store.OpenLocal(ctx, dir, checkpoints[passed])
		if err == nil {
			r.t.Cleanup(rides.Close)
			require.NoError(r.t, claim.Forget(ctx, passed))
			return &owner{t: r.t, claim: claim, rides: rides}
		}
		require.ErrorIs(r.t, err, ErrIncomplete)
	}
}

func (o *owner) write(batch int) {
	require.NoError(o.t, o.rides.Write(func(yield func([]byte, []byte) bool) {
		for n := range batchRides {
			if !yield(ride(batch*batchRides + n)) {
				return
			}
		}
	})())
}

func (o *owner) trySave(named parts) (uploaded int, err error) {
	files := o.rides.Checkpoint()
	defer files.Release()
	return o.claim.Save(o.t.Context(), Checkpoint{}, named, files, math.MaxUint64)
}

func (o *owner) save(named parts) (uploaded int) {
	o.t.Helper()
	uploaded, err := o.trySave(named)
	require.NoError(o.t, err)
	return uploaded
}

// work writes some batches, with a checkpoint after each.
func (o *owner) work(from, to int) {
	o.t.Helper()
	for batch := from; batch < to; batch++ {
		o.write(batch)
		o.save(someParts())
	}
}
