package lake

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/storage"
)

// onEachStore runs a test on disk, and in an S3 that loses the replies to some of its commits.
func onEachStore(t *testing.T, name string, test func(t *testing.T, dir string)) {
	t.Run(name+" disk", func(t *testing.T) { test(t, t.TempDir()) })
	t.Run(name+" S3", func(t *testing.T) {
		bucket := testbed.MemoryS3(t)
		require.NoError(t, storage.CheckConditionalWrites(t.Context(), bucket.Address("probe")))
		var commits atomic.Int64
		var lost sync.Map
		bucket.Inject(func(r *http.Request) s3test.Fault {
			if !s3test.IsConditional(r) || commits.Add(1)%16 != 2 {
				return s3test.None
			}
			if _, again := lost.LoadOrStore(r.URL.Path, true); again {
				return s3test.None
			}
			return s3test.LoseReply
		})
		test(t, bucket.Address("lake"))
	})
}

// on gives a fault to the requests of one method whose paths have some text.
func on(method, text string, fault s3test.Fault) s3test.Rule {
	return func(r *http.Request) s3test.Fault {
		if r.Method == method && strings.Contains(r.URL.Path, text) {
			return fault
		}
		return s3test.None
	}
}

func TestACommitWhoseEveryReplyIsLostIsResolvedByReading(t *testing.T) {
	t.Parallel()
	bucket := testbed.S3(t)
	table := open(t, bucket.Address("lake"), Latest)
	land(t, table, 5)
	bucket.Inject(on(http.MethodPut, "1.json", s3test.LoseReply))
	land(t, table, 10)
	assert.EqualValues(t, 1, table.Version)
	requireRides(t, open(t, table.dir, Latest), 10)
}

func TestACommitInDoubtKeepsItsFiles(t *testing.T) {
	t.Parallel()
	bucket := testbed.S3(t)
	table := open(t, bucket.Address("lake"), Latest)
	land(t, table, 5)
	var sent atomic.Bool
	bucket.Inject(func(r *http.Request) s3test.Fault {
		if s3test.IsConditional(r) {
			sent.Store(true)
			return s3test.LoseReply
		}
		if sent.Load() && r.Method == http.MethodGet {
			return s3test.Forbid
		}
		return s3test.None
	})
	batch := batchFrom(t, table, "s", 5, 10, 1)
	require.ErrorIs(t, batch.CommitStream(table.mark(whole), Mark{10, 10}), storage.ErrUncertain)
	batch.Abort()

	bucket.Inject(nil)
	mark, err := table.Resume(whole, holdingUpTo(10))
	require.NoError(t, err)
	assert.Equal(t, Mark{10, 10}, mark)
	requireRides(t, table, 10)
}

func TestAStoreWithoutConditionalWritesIsReadButNotWritten(t *testing.T) {
	for _, fault := range []s3test.Fault{s3test.IgnoreCondition, s3test.RejectCondition} {
		bucket := testbed.MemoryS3(t)
		bucket.Inject(s3test.Always(fault))
		table := open(t, bucket.Address("lake"), Latest)
		_, identified := Identify(table.dir, false)
		_, resumed := table.Resume(whole, holdingUpTo(0))
		batch := batchOf(t, table, 0, 5, 1)
		for _, err := range []error{identified, resumed, batch.CommitFiles(nil)} {
			require.ErrorIs(t, err, storage.ErrNoConditionalWrites)
		}
		batch.Abort()
		assert.Empty(t, filesUnder(table.dir))
	}
}

func TestNoFailedRequestIsTakenForAnAbsentFile(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	dir := bucket.Address("lake")
	table := open(t, dir, Latest)
	for through := range uint64(checkpointEvery + 2) {
		land(t, table, through+1)
	}
	rewindTo(t, table, 20)
	work := func() error {
		table, err := Open(dir, Latest)
		if err != nil {
			return err
		}
		batch := table.Begin(whole)
		defer batch.Abort()
		return batch.Add(rideOf(21, 1))
	}
	before := bucket.Requests()
	require.NoError(t, work())
	requests := bucket.Requests() - before
	require.Greater(t, requests, int64(5))
	for failing := range requests {
		var seen atomic.Int64
		bucket.Inject(func(*http.Request) s3test.Fault {
			if seen.Add(1) == failing+1 {
				return s3test.Forbid
			}
			return s3test.None
		})
		err := work()
		require.ErrorContains(t, err, "403", "request %d", failing+1)
		assert.NotContains(t, err.Error(), s3test.SecretKey)
	}
}

func TestACommitAndAGuardsCheckTakeFewRequests(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	table := open(t, bucket.Address("lake"), Latest)
	landShard(t, table, shard(0, 2), 0, 0, 10, 10)
	count := func(work func()) int64 {
		before := bucket.Requests()
		work()
		return bucket.Requests() - before
	}
	assert.EqualValues(t, 11, count(func() { landShard(t, table, shard(0, 2), 10, 10, 20, 20) }))

	identify := func(want string) func() {
		return func() {
			id, err := Identify(table.dir, false)
			require.NoError(t, err)
			assert.Equal(t, want, id)
		}
	}
	identify(table.ID())()
	landShard(t, table, shard(0, 2), 20, 20, 30, 30)
	assert.EqualValues(t, 1, count(identify(table.ID())))

	require.NoError(t, storage.RemoveAll(t.Context(), table.dir))
	identify("")()
	require.ErrorIs(t, table.Refresh(), ErrReplaced)
}

func TestAWriterCheckpointsALogThatNobodyMaintains(t *testing.T) {
	table := open(t, t.TempDir(), Latest)
	for range checkpointOverdue + 1 {
		require.NoError(t, table.Begin(Source{}).CommitFiles(nil))
	}
	assert.EqualValues(t, checkpointOverdue, checkpointOf(t, table))
}
