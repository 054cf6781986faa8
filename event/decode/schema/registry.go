package schema

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/tipstream/tipstream/event/decode"
)

const (
	// A replica of the registry may lack a schema for a moment after a producer has registered it.
	replicaLag, lagPoll = 3 * time.Second, 250 * time.Millisecond
	// lagWaitEvery bounds the time that garbage can spend in such waits, after the first few.
	lagWaitEvery, lagWaitsAtOnce = time.Minute, 2
	// nearIDs is how far past the highest id so far a new schema's is likely to be.
	nearIDs = 1000

	// An id that is missing is asked for again when it has been missing for twice as long, within these bounds.
	leastRecheck, mostRecheck = time.Second, time.Minute
	// retryAfter is how long one failure to get an answer stands for all who ask.
	retryAfter = 250 * time.Millisecond

	mostEntries = 50_000
)

// Registry finds schemas by their ids. It is safe for concurrent use.
//
//   - A schema that it has is served at once, whatever else it is waiting for.
//   - A record is malformed only if the registry says that there is no such schema, or gives one that cannot be read.
//   - Garbage costs one request for each id, and a bounded share of time in waits for a lagging replica.
type Registry struct {
	client  *client
	flights singleflight.Group
	// Ids near those in use have their own allowance of waits, which random ones cannot use up.
	nearWaits, farWaits *rate.Limiter

	mu      sync.RWMutex
	entries map[uint32]entry
	highest uint32
}

// entry is a schema, or why there is none.
type entry struct {
	schema layout
	err    error
	// expires is zero for an answer that cannot change.
	expires      time.Time
	missingSince time.Time
}

func (e entry) holds() bool {
	return e.schema != nil || e.err != nil && (e.expires.IsZero() || time.Now().Before(e.expires))
}

// NewRegistry asks the registry nothing until a record needs it.
func NewRegistry(access Access) (*Registry, error) {
	client, err := newClient(access)
	if err != nil {
		return nil, err
	}
	return &Registry{
		client:    client,
		nearWaits: rate.NewLimiter(rate.Every(lagWaitEvery), lagWaitsAtOnce),
		farWaits:  rate.NewLimiter(rate.Every(lagWaitEvery), lagWaitsAtOnce),
		entries:   map[uint32]entry{},
	}, nil
}

func (r *Registry) find(ctx context.Context, id uint32) (layout, error) {
	if known := r.entry(id); known.holds() {
		return known.schema, known.err
	}
	if id > math.MaxInt32 { // A registry would take it for a wrong path.
		return nil, fmt.Errorf("it starts like a Schema Registry's prefix, but %d is no schema's id", id)
	}
	// Others may be waiting for the same answer, so the request outlives its caller.
	flight := r.flights.DoChan(strconv.Itoa(int(id)), func() (any, error) {
		return r.refresh(context.WithoutCancel(ctx), id), nil
	})
	select {
	case result := <-flight:
		found := result.Val.(entry)
		return found.schema, found.err
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: %w", decode.ErrUnavailable, context.Cause(ctx))
	}
}

func (r *Registry) entry(id uint32) entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entries[id]
}

func (r *Registry) refresh(ctx context.Context, id uint32) entry {
	before := r.entry(id)
	if before.holds() {
		return before
	}
	found := r.ask(ctx, id)
	if errors.Is(found.err, errNoSchema) && before.missingSince.IsZero() && r.mayWaitFor(id) {
		for waited := time.Duration(0); waited < replicaLag && errors.Is(found.err, errNoSchema); waited += lagPoll {
			time.Sleep(lagPoll)
			found = r.ask(ctx, id)
		}
	}
	now := time.Now()
	switch {
	case errors.Is(found.err, errNoSchema):
		found.missingSince = before.missingSince
		if found.missingSince.IsZero() {
			found.missingSince = now
		}
		found.expires = now.Add(min(max(now.Sub(found.missingSince), leastRecheck), mostRecheck))
		found.err = fmt.Errorf("the schema registry at %s has no schema %d", r.client.access.URL, id)
	case errors.Is(found.err, decode.ErrUnavailable):
		found.expires = now.Add(retryAfter)
	}
	r.store(id, found)
	return found
}

func (r *Registry) mayWaitFor(id uint32) bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if id <= r.highest+nearIDs {
		return r.nearWaits.Allow()
	}
	return r.farWaits.Allow()
}

func (r *Registry) ask(ctx context.Context, id uint32) entry {
	schemaType, sources, err := r.client.fetch(ctx, id)
	if err != nil {
		return entry{err: err}
	}
	schema, err := compile(schemaType, sources)
	if err != nil {
		return entry{err: fmt.Errorf("schema %d cannot be read: %w", id, err)}
	}
	return entry{schema: schema}
}

func compile(schemaType string, sources []source) (layout, error) {
	switch schemaType {
	case "", "AVRO":
		return compileAvro(sources)
	case "PROTOBUF":
		return compileProtobuf(sources)
	case "JSON":
		return jsonSchema{}, nil
	}
	return nil, fmt.Errorf("its type %.40q is none of AVRO, PROTOBUF and JSON", schemaType)
}

func (r *Registry) store(id uint32, found entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) >= mostEntries {
		maps.DeleteFunc(r.entries, func(_ uint32, e entry) bool { return e.schema == nil })
	}
	r.entries[id] = found
	if found.schema != nil {
		r.highest = max(r.highest, id)
	}
}
