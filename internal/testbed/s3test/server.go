// Package s3test serves S3 on loopback, for tests and for the fault test. A bucket is kept in memory or
// by SeaweedFS, and either kind can be made to fail.
package s3test

import (
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"strings"
	"sync"
	"sync/atomic"
)

// The credentials of every bucket. Only SeaweedFS checks them.
const (
	AccessKey = "TIPSTREAMTESTKEY"
	SecretKey = "never-print/this+secret"
)

// Environment returns the variables that lead a client to a server at HOST:PORT, and keep it from
// the user's own settings and from any other host.
func Environment(address string) []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + address,
		"AWS_ENDPOINT_URL_S3=http://" + address,
		"AWS_ACCESS_KEY_ID=" + AccessKey,
		"AWS_SECRET_ACCESS_KEY=" + SecretKey,
		"AWS_SESSION_TOKEN=",
		"AWS_PROFILE=",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// Server passes each request to its bucket.
type Server struct {
	http    *httptest.Server
	buckets sync.Map
}

// Start starts a server with no buckets.
func Start() *Server {
	s := &Server{}
	s.http = httptest.NewServer(http.HandlerFunc(s.serve))
	return s
}

// Addr returns the server's HOST:PORT.
func (s *Server) Addr() string { return s.http.Listener.Addr().String() }

// Close stops the server.
func (s *Server) Close() {
	s.http.CloseClientConnections()
	s.http.Close()
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	name, _ := split(r)
	if b, ok := s.buckets.Load(name); ok {
		b.(*Bucket).serve(w, r)
		return
	}
	refuse(w, http.StatusNotFound, "NoSuchBucket")
}

func split(r *http.Request) (bucket, key string) {
	bucket, key, _ = strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	return bucket, key
}

// Bucket is one bucket of a [Server].
type Bucket struct {
	Name string

	server   *Server
	store    http.Handler
	rule     atomic.Pointer[Rule]
	requests atomic.Int64
}

// NewBucket makes a bucket in memory.
func (s *Server) NewBucket() *Bucket { return s.add(newName(), newMemory()) }

func newName() string { return "test-" + strings.ToLower(rand.Text()[:10]) }

func (s *Server) add(name string, store http.Handler) *Bucket {
	b := &Bucket{Name: name, server: s, store: store}
	s.buckets.Store(name, b)
	return b
}

// Address returns the s3:// address of a key.
func (b *Bucket) Address(key ...string) string { return "s3://" + path.Join(b.Name, path.Join(key...)) }

// Delete takes the bucket off its server.
func (b *Bucket) Delete() { b.server.buckets.Delete(b.Name) }

// Requests returns how many requests the bucket has had.
func (b *Bucket) Requests() int64 { return b.requests.Load() }

// Fault is what goes wrong with one request.
type Fault int

// The faults.
const (
	None            Fault = iota
	LoseRequest           // The connection closes, and the request has no effect.
	LoseReply             // The request takes effect, and the connection closes.
	CutReply              // The connection closes after half of the reply's body.
	Hang                  // Nothing happens until the client gives up.
	Forbid                // The answer is 403.
	Fail                  // The answer is 503.
	Conflict              // The answer is 409, as when conditional writes overlap.
	IgnoreCondition       // If-None-Match has no effect. It needs a bucket in memory, since the header is signed.
	RejectCondition       // A request with If-None-Match is answered 501.
)

// Rule picks the fault of each request. It may be called by several goroutines at once.
type Rule func(*http.Request) Fault

// Always is the rule that gives every request a fault.
func Always(fault Fault) Rule { return func(*http.Request) Fault { return fault } }

// Inject replaces the bucket's rule. With nil, nothing fails.
func (b *Bucket) Inject(rule Rule) { b.rule.Store(&rule) }

// IsConditional reports whether a request writes an object only if there is none.
func IsConditional(r *http.Request) bool {
	return r.Method != http.MethodGet && r.Header.Get("If-None-Match") == "*"
}

func (b *Bucket) serve(w http.ResponseWriter, r *http.Request) {
	b.requests.Add(1)
	fault := None
	if rule := b.rule.Load(); rule != nil && *rule != nil {
		fault = (*rule)(r)
	}
	switch {
	case fault == LoseRequest:
		panic(http.ErrAbortHandler)
	case fault == LoseReply:
		b.store.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case fault == CutReply:
		b.cutReply(w, r)
	case fault == Hang:
		_, _ = io.Copy(io.Discard, r.Body) // Only then does the server notice that the client has gone.
		<-r.Context().Done()
	case fault == Forbid:
		refuse(w, http.StatusForbidden, "AccessDenied")
	case fault == Fail:
		refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable")
	case fault == Conflict:
		refuse(w, http.StatusConflict, "ConditionalRequestConflict")
	case fault == RejectCondition && IsConditional(r):
		refuse(w, http.StatusNotImplemented, "NotImplemented")
	case fault == IgnoreCondition:
		r.Header.Del("If-None-Match")
		b.store.ServeHTTP(w, r)
	default:
		b.store.ServeHTTP(w, r)
	}
}

func (b *Bucket) cutReply(w http.ResponseWriter, r *http.Request) {
	reply := httptest.NewRecorder()
	b.store.ServeHTTP(reply, r)
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = w.Write(reply.Body.Next(reply.Body.Len() / 2))
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}
