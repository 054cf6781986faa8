package main

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/query"
)

func TestRunFromAStoreIntoALakeThere(t *testing.T) {
	if !query.Available {
		t.Skip("this build has no SQL")
	}
	s, bucket := newShell(t), testbed.MemoryS3(t)
	s.env = append(s.env, "TIPSTREAM_LAKE="+bucket.Address("lake"))
	s.ok("generate", "--rides=2000", "--start=2013-01-31", "--out", bucket.Address("in"))
	var commits atomic.Int64
	bucket.Inject(func(r *http.Request) s3test.Fault {
		if s3test.IsConditional(r) && strings.HasSuffix(r.URL.Path, ".json") && commits.Add(1)%2 == 1 {
			return s3test.LoseReply
		}
		return s3test.None
	})
	s.ok("run", bucket.Address("in/trip_*.csv"), "--shards=2", "--out", bucket.Address("predictions.jsonl"))
	assert.NotZero(t, commits.Load())

	var fetched atomic.Int64
	bucket.Inject(func(r *http.Request) s3test.Fault {
		if strings.Contains(r.URL.Path, "/lake/pickup_year=") {
			fetched.Add(1)
		}
		return s3test.None
	})
	fares := query.Literal(bucket.Address("in/trip_fare.csv"))
	want := s.ask("SELECT count(*) AS rides, count(*), sum(total_amount::DECIMAL(14,2)) FROM " + fares)
	assert.Zero(t, fetched.Load(), "a query of a file fetched the lake")
	assert.True(t, strings.HasPrefix(want, "2000,"), want)
	assert.Equal(t, want, s.ask("SELECT count(*), count(DISTINCT id), sum(total_amount) FROM rides"))
	assert.NotZero(t, fetched.Load())

	assert.Equal(t, 2000, totalsOf(t, readObject(t, bucket.Address("predictions.jsonl"))).ids)
	assert.Len(t, sortedLines(s.ok("sample", "--every=100")), 20)
	s.ok("train", "--kind=linear", "--features=fare_amount", "--out", bucket.Address("model.json"))
}

func TestALakeIsRefusedInAStoreWithoutConditionalWrites(t *testing.T) {
	s, bucket := newShell(t), testbed.MemoryS3(t)
	bucket.Inject(s3test.Always(s3test.IgnoreCondition))
	s.ok("generate", "--rides=10", "--out=in")
	for _, command := range []string{"run", "score"} {
		assert.Contains(t, s.fails(1, command, "in", "--lake", bucket.Address("lake")), "it ignores If-None-Match")
	}
}
