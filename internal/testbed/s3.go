package testbed

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed/s3test"
)

// s3Server serves every test of the process, so that they can share one environment and still run in parallel.
var s3Server = sync.OnceValue(func() *s3test.Server {
	server := s3test.Start()
	setEnvironment(s3test.Environment(server.Addr()))
	setEnvironment([]string{"AWS_MAX_ATTEMPTS=2"}) // so that a failure that lasts is quick
	return server
})

func setEnvironment(variables []string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		_ = os.Setenv(name, value) // The names are valid.
	}
}

// S3 returns an empty bucket that no other test uses. The environment leads this process and its children to it.
// It is in memory or, with the integration tag, in a SeaweedFS that lasts as long as the test.
// That holds up writes for its first 15 seconds, so use it sparingly.
func S3(t testing.TB) *s3test.Bucket {
	t.Helper()
	if !Integration {
		return MemoryS3(t)
	}
	seaweed, err := s3test.StartSeaweedFS(t.TempDir())
	require.NoError(t, err)
	t.Cleanup(seaweed.Close)
	bucket, err := s3Server().NewBucketIn(t.Context(), seaweed)
	require.NoError(t, err)
	t.Cleanup(bucket.Delete)
	return bucket
}

// MemoryS3 is [S3] for a bucket that is always in memory.
func MemoryS3(t testing.TB) *s3test.Bucket {
	bucket := s3Server().NewBucket()
	t.Cleanup(bucket.Delete)
	return bucket
}
