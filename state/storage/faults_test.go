package storage_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/storage"
)

// inTurn gives each request the next fault, and later ones none.
func inTurn(faults ...s3test.Fault) s3test.Rule {
	var requests atomic.Int64
	return func(*http.Request) s3test.Fault {
		if i := int(requests.Add(1)) - 1; i < len(faults) {
			return faults[i]
		}
		return s3test.None
	}
}

// The client of the tests makes two attempts at each request.
func testOutcomeOfConditionalWrite(t *testing.T, bucket *s3test.Bucket) {
	const (
		none, lostReply, lostRequest = s3test.None, s3test.LoseReply, s3test.LoseRequest
		forbid, fail, conflict       = s3test.Forbid, s3test.Fail, s3test.Conflict
	)
	require.NoError(t, storage.CheckConditionalWrites(t.Context(), bucket.Address()))
	for name, c := range map[string]struct {
		before, after string
		rule          s3test.Rule
		want          error
	}{
		"the retry meets our own write":  {"", "ours", inTurn(lostReply), nil},
		"every reply is lost":            {"", "ours", inTurn(lostReply, lostReply), nil},
		"the retry is forbidden":         {"", "ours", inTurn(lostReply, forbid), nil},
		"writes overlap":                 {"", "ours", inTurn(conflict), nil},
		"a rival was first":              {"theirs", "theirs", inTurn(lostReply, lostReply), fs.ErrExist},
		"written, and it cannot be read": {"", "ours", inTurn(lostReply, none, fail, fail), storage.ErrUncertain},
		"it may yet arrive":              {"", "", inTurn(lostRequest, lostRequest), storage.ErrUncertain},
		"the first may yet arrive":       {"", "", inTurn(lostRequest, forbid), storage.ErrUncertain},
		"the server fails":               {"", "", inTurn(fail, fail), storage.ErrUncertain},
		"it is forbidden":                {"", "", inTurn(forbid), fs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			address := bucket.Address(name)
			if c.before != "" {
				put(t, address, c.before)
			}
			bucket.Inject(c.rule)
			err := storage.WriteNew(t.Context(), address, []byte("ours"))
			bucket.Inject(nil)
			assert.ErrorIs(t, err, c.want)
			assert.Equal(t, errors.Is(c.want, storage.ErrUncertain), errors.Is(err, storage.ErrUncertain))
			there, _ := storage.ReadFile(t.Context(), address)
			assert.Equal(t, c.after, string(there))
		})
	}
}

func TestInterruptedWriteFindsItsOutcome(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	require.NoError(t, storage.CheckConditionalWrites(t.Context(), bucket.Address()))
	ctx, interrupt := context.WithCancel(t.Context())
	var writes atomic.Int64
	bucket.Inject(func(r *http.Request) s3test.Fault {
		switch {
		case !s3test.IsConditional(r):
			return s3test.None
		case writes.Add(1) == 1:
			return s3test.LoseReply
		}
		interrupt()
		return s3test.Hang
	})
	assert.NoError(t, storage.WriteNew(ctx, bucket.Address("commit"), []byte("ours")))
}

func TestInterruptedUploadLeavesNoParts(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	ctx, interrupt := context.WithCancel(t.Context())
	var aborted atomic.Bool
	bucket.Inject(func(r *http.Request) s3test.Fault {
		if r.URL.Query().Has("partNumber") {
			interrupt()
			return s3test.Hang
		}
		aborted.Store(r.Method == http.MethodDelete && r.URL.Query().Has("uploadId"))
		return s3test.None
	})
	assert.ErrorIs(t, storage.WriteFile(ctx, bucket.Address("large"), make([]byte, 17<<20)), context.Canceled)
	assert.True(t, aborted.Load())
}

func TestOutcomeOfLink(t *testing.T) {
	for name, c := range map[string]struct {
		links         bool
		failure, want error
	}{
		"NFS sent it twice":  {true, syscall.EEXIST, nil},
		"its reply was lost": {true, syscall.ETIMEDOUT, nil},
		"it may yet be made": {false, syscall.ETIMEDOUT, storage.ErrUncertain},
		"the disk is full":   {false, syscall.ENOSPC, syscall.ENOSPC},
	} {
		t.Run(name, func(t *testing.T) {
			storage.SetLink(t, func(from, to string) error {
				if c.links {
					require.NoError(t, os.Link(from, to))
				}
				return c.failure
			})
			err := storage.WriteNew(t.Context(), filepath.Join(t.TempDir(), "commit"), []byte("ours"))
			assert.ErrorIs(t, err, c.want)
			assert.Equal(t, errors.Is(c.want, storage.ErrUncertain), errors.Is(err, storage.ErrUncertain))
		})
	}
}

func TestWriterDoesNotBringBackItsFolder(t *testing.T) {
	folder := filepath.Join(t.TempDir(), "table")
	require.NoError(t, storage.MakeFolder(folder))
	w, err := storage.Create(t.Context(), filepath.Join(folder, "commit"))
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(folder))
	assert.ErrorIs(t, w.CommitNew(), fs.ErrNotExist)
	assert.ErrorIs(t, storage.WriteFile(t.Context(), filepath.Join(folder, "file"), nil), fs.ErrNotExist)
	assert.NoDirExists(t, folder)
}

func TestStoreWithoutConditionalWritesIsRefused(t *testing.T) {
	for fault, want := range map[s3test.Fault]string{
		s3test.IgnoreCondition: "it ignores If-None-Match",
		s3test.RejectCondition: "it rejects If-None-Match with 501 NotImplemented",
	} {
		bucket := testbed.MemoryS3(t)
		bucket.Inject(s3test.Always(fault))
		put(t, bucket.Address("commit"), "theirs")
		err := storage.WriteNew(t.Context(), bucket.Address("commit"), []byte("ours"))
		assert.ErrorIs(t, err, storage.ErrNoConditionalWrites)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, "theirs", get(t, bucket.Address("commit")))
		assert.Equal(t, []string{"commit"}, namesIn(t, bucket.Address())(storage.List(t.Context(), bucket.Address())))
	}

	storage.SetLink(t, func(string, string) error { return syscall.EPERM })
	assert.ErrorIs(t, storage.CheckConditionalWrites(t.Context(), t.TempDir()), storage.ErrNoConditionalWrites)
}

func TestBucketIsProbedOnce(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	require.NoError(t, storage.WriteNew(t.Context(), bucket.Address("0"), nil))
	before := bucket.Requests()
	require.NoError(t, storage.WriteNew(t.Context(), bucket.Address("1"), nil))
	assert.Equal(t, before+1, bucket.Requests())
}

// failures returns the error of each operation that might take a failure for a missing file.
func failures(ctx context.Context, address string) []error {
	_, read := storage.ReadFile(ctx, address)
	_, exists := storage.Exists(ctx, address)
	_, open := storage.Open(ctx, address)
	_, list := storage.List(ctx, address)
	_, glob := storage.Glob(ctx, address+"*")
	return []error{read, exists, open, list, glob, storage.Remove(ctx, address)}
}

func assertFails(t *testing.T, address, want string, secrets ...string) {
	t.Helper()
	for _, err := range failures(t.Context(), address) {
		require.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, fs.ErrNotExist)
		assert.NotErrorIs(t, err, io.EOF)
		for _, secret := range secrets {
			assert.NotContains(t, fmt.Sprintf("%v %+v", err, err), secret)
		}
	}
}

func TestFailureIsNotAbsence(t *testing.T) {
	for want, fault := range map[string]s3test.Fault{
		"check the credentials":    s3test.Forbid,
		"the store answered 503":   s3test.Fail,
		"no answer from 127.0.0.1": s3test.LoseRequest,
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			bucket := testbed.MemoryS3(t)
			bucket.Inject(s3test.Always(fault))
			assertFails(t, bucket.Address("file"), want)
		})
	}
	testbed.MemoryS3(t)
	assertFails(t, "s3://misspelt/file", `there is no bucket or container "misspelt"`)
}

// serveS3 puts a handler in the place of the store.
func serveS3(t *testing.T, handler http.HandlerFunc) {
	testbed.MemoryS3(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv("AWS_ENDPOINT_URL_S3", server.URL)
}

func TestServerThatIsNoStoreIsNotAbsence(t *testing.T) {
	serveS3(t, http.NotFound)
	assertFails(t, "s3://bucket/file", "the store answered 404")

	serveS3(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html><p>Log in</p></html>") })
	_, err := storage.List(t.Context(), "s3://bucket/lake")
	assert.ErrorContains(t, err, "it sent a web page")
}

func TestWrongRegionIsNamed(t *testing.T) {
	serveS3(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		w.WriteHeader(http.StatusMovedPermanently)
	})
	assertFails(t, "s3://bucket/file", "set AWS_REGION=eu-west-1")
}

func TestStalledRequestEnds(t *testing.T) {
	storage.SetStallTimeout(t, 20*time.Millisecond)
	bucket := testbed.MemoryS3(t)
	bucket.Inject(s3test.Always(s3test.Hang))
	assertFails(t, bucket.Address("file"), "nothing has moved for 20ms")
	assert.ErrorContains(t, storage.WriteFile(t.Context(), bucket.Address("file"), []byte("x")), "nothing has moved")

	serveS3(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "10")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	_, err := storage.ReadFile(t.Context(), "s3://bucket/file")
	assert.ErrorContains(t, err, "nothing has moved")
}

func TestSecretsAreNotPrinted(t *testing.T) {
	serveS3(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, "<Error><Code>No</Code><Message>%s %s</Message></Error>",
			r.Header.Get("Authorization"), s3test.SecretKey)
	})
	assertFails(t, "s3://bucket/file", "403", s3test.AccessKey, s3test.SecretKey)
	assertFails(t, "s3://me:hunter2/x@bucket/file", "s3://bucket/file", "hunter2")
	assertFails(t, "azblob://taxi/file?sv=1&sig=hunter2", "azblob://taxi/file: an address takes no credentials", "hunter2")

	t.Setenv("AWS_ENDPOINT_URL_S3", "http://me:hunter2@"+os.Getenv("AWS_ENDPOINT_URL_S3")[len("http://"):])
	assertFails(t, "s3://bucket/file", "AWS_ENDPOINT_URL must be like", "hunter2")

	azure := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer azure.Close()
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "BlobEndpoint="+azure.URL+"/fleet;SharedAccessSignature=sv=1&sig=hunter2")
	_, err := storage.ReadFile(t.Context(), "azblob://taxi/file")
	require.ErrorContains(t, err, "no answer from 127.0.0.1")
	assert.NotContains(t, err.Error(), "hunter2")

	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", "hunter2")
	assertFails(t, "azblob://taxi/file", "AZURE_STORAGE_CONNECTION_STRING is not valid", "hunter2")
}

func testDownloadGoesOnAfterBreak(t *testing.T, bucket *s3test.Bucket) {
	defer bucket.Inject(nil)
	address, content := bucket.Address("file"), noise(100_000)
	put(t, address, string(content))
	bucket.Inject(inTurn(s3test.CutReply, s3test.CutReply, s3test.CutReply, s3test.CutReply))
	assert.True(t, bytes.Equal(content, []byte(get(t, address))))

	bucket.Inject(s3test.Always(s3test.CutReply)) // The last byte never comes.
	_, err := storage.ReadFile(t.Context(), address)
	assert.ErrorContains(t, err, "the connection broke")
}

func testReplacedObjectIsNotMixedWithTheOld(t *testing.T, bucket *s3test.Bucket) {
	address := bucket.Address("file")
	put(t, address, "old")
	file, err := storage.Open(t.Context(), address)
	require.NoError(t, err)
	defer file.Close()
	put(t, address, "new")
	_, err = file.ReadAt(make([]byte, 1), 1)
	assert.ErrorContains(t, err, "it was replaced while it was being read")
	_, err = io.ReadAll(file)
	assert.ErrorContains(t, err, "it was replaced while it was being read")
}

func TestSmallReadsShareRequests(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	const columns, columnSize, pageSize = 4, 1 << 20, 4096
	put(t, bucket.Address("file"), string(noise(columns*columnSize)))
	file, err := storage.Open(t.Context(), bucket.Address("file"))
	require.NoError(t, err)
	defer file.Close()
	before, page := bucket.Requests(), make([]byte, pageSize)
	for offset := int64(0); offset < columnSize; offset += pageSize {
		for column := range int64(columns) {
			_, err := file.ReadAt(page, column*columnSize+offset)
			require.NoError(t, err)
		}
	}
	assert.EqualValues(t, columns, bucket.Requests()-before)
}

func TestListingOfManyPages(t *testing.T) {
	bucket := testbed.MemoryS3(t)
	for i := range 1003 {
		put(t, bucket.Address(fmt.Sprint(i)), "")
	}
	assert.Len(t, namesIn(t, bucket.Address())(storage.List(t.Context(), bucket.Address())), 1003)
}
