package state

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (r *rig) stage(lock *Lock, shards int, content string) *Rewrite {
	rewrite, err := lock.BeginRewrite(r.t.Context())
	require.NoError(r.t, err)
	for range shards {
		require.NoError(r.t, rewrite.AddShard(r.t.Context(), Checkpoint{}, parts{"join": []byte(content)}, nil, nil))
	}
	return rewrite
}

func TestALockOutlivesItsHolderWhoseLateWritesChangeNothing(t *testing.T) {
	t.Parallel()
	r, ctx := newRig(t, ""), t.Context()
	frozen, err := r.Lock(ctx, "first")
	require.NoError(t, err)
	late := r.stage(frozen, 3, "first")
	frozen.stopBeating()
	_, err = r.connect().Claim(ctx, 0, "worker")
	require.ErrorIs(t, err, ErrLocked)

	lock, err := r.connect().Lock(ctx, "second")
	require.NoError(t, err)
	second := r.stage(lock, 2, "second")
	stored, err := r.describeBlobs(ctx, ">")
	require.NoError(t, err)
	assert.Len(t, stored.Subjects, 3, "of the first holder's, only shard 0's is left")
	require.NoError(t, second.Commit(ctx, Layout{Shards: 2}))
	require.ErrorIs(t, late.Commit(ctx, Layout{Shards: 3}), errLockLost)
	require.NoError(t, lock.FinishRewrite(ctx, func(int) error { return nil }))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	require.NoError(t, lock.Unlock(ended))

	_, err = r.Claim(ctx, 0, "worker")
	require.ErrorIs(t, err, ErrLocked, "its store has the old layout")
	store := r.connect()
	require.Equal(t, 2, store.Layout.Shards)
	claim, err := store.Claim(ctx, 1, "worker")
	require.NoError(t, err)
	content, err := store.Load(ctx, claim.Record().Checkpoints[0].Parts["join"])
	require.NoError(t, err)
	assert.Equal(t, "second", string(content))
}

func TestALockFailsAClaimThatHadNotSeenIt(t *testing.T) {
	r, ctx := newRig(t, ""), t.Context()
	record, revision, err := r.shard(ctx, 0)
	require.NoError(t, err)
	lock, err := r.connect().Lock(ctx, "reshard")
	require.NoError(t, err)
	claim := &Claim{store: r.Store, record: record, revision: revision}
	require.ErrorIs(t, claim.update(ctx, func(record *Shard) { record.Owner = "worker" }), ErrFenced)
	require.NoError(t, lock.Unlock(ctx))
}
