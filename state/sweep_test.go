package state

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFilesGoWithTheLastCheckpointThatNamesThem(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	o.save(someParts()) // The oldest is kept up to the horizon.
	o.work(0, 2)
	tables := r.tables(r.kept()[0])
	for _, stays := range []bool{true, false} {
		_, err := o.claim.Save(t.Context(), Checkpoint{}, someParts(), nil, math.MaxUint64)
		require.NoError(t, err)
		require.Equal(t, stays, slices.Contains(r.subjects(), tables[1].Subject))
		r.requireSwept()
	}
}

func TestANewOwnerSweepsUpAfterACrashInItsOwnShard(t *testing.T) {
	r := newRig(t, "")
	r.takeOver(r.newDir()).work(0, 2)
	ofAnotherShard := Blob{Subject: blobSubject("taxi", "1.HALF")}
	for _, subject := range []string{blobSubject("taxi", "0.HALF"), ofAnotherShard.Subject} {
		_, err := r.js.Publish(t.Context(), subject, []byte("half a file"))
		require.NoError(t, err)
	}
	r.takeOver(r.newDir())
	require.Contains(t, r.subjects(), ofAnotherShard.Subject)
	r.lose(ofAnotherShard)
	r.requireSwept()
	r.requireRides(r.kept()[0], 2)
}

func TestADeposedOwnerHarmsNoFileOfTheNext(t *testing.T) {
	r := newRig(t, "")
	deposed := r.takeOver(r.newDir())
	deposed.work(0, 2)
	next := r.takeOver(r.newDir())
	next.work(2, 5)

	deposed.write(2) // the same table as the next owner's
	_, err := deposed.trySave(someParts())
	require.ErrorIs(t, err, ErrFenced)
	require.ErrorIs(t, deposed.claim.tidy(t.Context()), ErrFenced)
	r.requireRides(r.kept()[0], 5)
	next.save(someParts())
	r.requireSwept()
}

func TestPurgesThatComeAfterATakeoverHarmNoFile(t *testing.T) {
	r := newRig(t, "")
	deposed := r.takeOver(r.newDir())
	deposed.work(0, 2)
	found, err := deposed.claim.survey(t.Context())
	require.NoError(t, err)
	require.NoError(t, deposed.claim.Forget(t.Context(), 1))

	// It stores again the table that the deposed owner is about to remove.
	r.takeOver(r.newDir()).work(1, 3)
	require.NoError(t, deposed.claim.purge(t.Context(), found))
	r.requireRides(r.kept()[0], 3)
	r.requireSwept()
}

func TestKeptFilesCostNoRequests(t *testing.T) {
	r := newRig(t, "")
	o := r.takeOver(r.newDir())
	requests := func() uint64 {
		conn := o.claim.store.js.Conn()
		o.save(someParts())
		o.save(someParts())
		before := conn.Stats().OutMsgs
		o.save(someParts())
		return conn.Stats().OutMsgs - before
	}
	o.work(0, 2)
	withFew := requests()
	o.work(2, 12)
	require.Equal(t, withFew, requests())
}
