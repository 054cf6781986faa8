package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"
)

// stallTimeout is how long a request may make no progress. Tests shorten it.
var stallTimeout = 30 * time.Second

const (
	maxAttempts = 5
	// firstPause is the wait before the second attempt. Each later one is twice as long.
	firstPause = 200 * time.Millisecond
	// gracePeriod is how long a write that was interrupted may take to find its outcome, or to clean up.
	gracePeriod = 3 * time.Second
)

// outlive returns a context that ends [gracePeriod] after another.
func outlive(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(gracePeriod, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}

type unansweredKey struct{}

// noteUnanswered returns a flag that is set if any request made with the context may have had an effect that
// its reply did not tell. The SDKs try again by themselves, and report only the last attempt.
func noteUnanswered(ctx context.Context) (context.Context, *atomic.Bool) {
	unanswered := new(atomic.Bool)
	return context.WithValue(ctx, unansweredKey{}, unanswered), unanswered
}

func isRefused(response *http.Response, err error) bool {
	if err != nil {
		failure, ok := errors.AsType[*net.OpError](err)
		return ok && failure.Op == "dial"
	}
	status := response.StatusCode
	return status >= 300 && status < 500 && status != http.StatusRequestTimeout || status == http.StatusNotImplemented
}

// noReply is the failure of a request that got no answer.
type noReply struct {
	host  string
	cause error
}

func (e *noReply) Error() string { return fmt.Sprintf("no answer from %s: %v", e.host, e.cause) }
func (e *noReply) Unwrap() error { return e.cause }

// watchedClient is the HTTP client of both SDKs. It ends a request that has stalled, however long one takes
// that moves.
type watchedClient struct {
	client interface {
		Do(*http.Request) (*http.Response, error)
	}
}

func (c watchedClient) Do(request *http.Request) (*http.Response, error) {
	limit := stallTimeout
	ctx, cancel := context.WithCancelCause(request.Context())
	stalled := time.AfterFunc(limit, func() { cancel(fmt.Errorf("nothing has moved for %v", limit)) })
	defer stalled.Stop()

	request = request.WithContext(ctx)
	var answered atomic.Bool
	if request.Body != nil && request.Body != http.NoBody {
		request.Body = &watchedBody{ReadCloser: request.Body, before: func() {
			if !answered.Load() {
				stalled.Reset(limit)
			}
		}}
	}
	response, err := c.client.Do(request)
	answered.Store(true)
	if unanswered, ok := ctx.Value(unansweredKey{}).(*atomic.Bool); ok && !isRefused(response, err) {
		unanswered.Store(true)
	}
	if err != nil {
		cancel(nil)
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err // without the address, which may be signed
		}
		return nil, &noReply{request.URL.Host, err}
	}
	// The clock runs only during a read, since the reader may be busy with other things.
	response.Body = &watchedBody{
		ReadCloser: response.Body,
		before:     func() { stalled.Reset(limit) },
		after:      func() { stalled.Stop() },
		closed:     func() { cancel(nil) },
	}
	return response, nil
}

// watchedBody tells of each read, and of its end.
type watchedBody struct {
	io.ReadCloser
	before        func()
	after, closed func() // may be nil
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.before()
	if b.after != nil {
		defer b.after()
	}
	return b.ReadCloser.Read(p)
}

func (b *watchedBody) Close() error {
	if b.closed != nil {
		defer b.closed()
	}
	return b.ReadCloser.Close()
}
