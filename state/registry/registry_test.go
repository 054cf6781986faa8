package registry_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
)

func open(t *testing.T) (*registry.Registry, jetstream.JetStream) {
	t.Parallel()
	nats, err := broker.DialNATS(t.Context(), testbed.Embedded(t))
	require.NoError(t, err)
	t.Cleanup(nats.Close)
	r, err := registry.Open(t.Context(), nats.JetStream, "taxi")
	require.NoError(t, err)
	return r, nats.JetStream
}

func named(name string) *model.Model {
	m := *model.Builtin()
	m.Name = name
	return &m
}

func version(round int) *model.Model { return named(fmt.Sprintf("learned-%d-0123abcd", round)) }

func TestOnlySoManyVersionsAreKept(t *testing.T) {
	r, js := open(t)
	require.NoError(t, r.Add(t.Context(), named("learned-by-hand")))
	var serving registry.Serving
	const rounds = registry.KeptVersions + 4
	for round := 1; round <= rounds; round++ {
		var err error
		serving, err = r.Publish(t.Context(), version(round), serving)
		require.NoError(t, err)
		require.NoError(t, r.Prune(t.Context()))
	}
	entries, err := r.List(t.Context())
	require.NoError(t, err)
	if entries[0].Added.UTC().Day() != time.Now().UTC().Day() {
		t.Skip("midnight has passed, which keeps one more version")
	}
	require.Len(t, entries, registry.KeptVersions+2)
	assert.Equal(t, [3]string{"learned-by-hand", version(1).Name, version(5).Name},
		[3]string{entries[0].Name, entries[1].Name, entries[2].Name})
	store, err := js.Stream(t.Context(), "OBJ_TAXI_MODELS")
	require.NoError(t, err)
	assert.EqualValues(t, 2*len(entries), store.CachedInfo().State.NumSubjects, "nothing is left of the others")

	require.ErrorIs(t, r.Promote(t.Context(), version(4).Name), registry.ErrNoModel)
	require.NoError(t, r.Promote(t.Context(), version(5).Name))
	_, err = r.Publish(t.Context(), version(rounds+1), serving)
	require.ErrorIs(t, err, registry.ErrOverruled)
	require.NoError(t, r.Prune(t.Context()))
	m, err := r.LoadServing(t.Context())
	require.NoError(t, err)
	assert.Equal(t, version(5).Name, m.Name, "the one that serves is kept, however old")
}

func TestNamesAndDeleting(t *testing.T) {
	r, _ := open(t)
	require.ErrorContains(t, r.Add(t.Context(), model.Builtin()), "the name of the built-in model")
	require.ErrorContains(t, r.Add(t.Context(), version(1)), "the learner's own versions")
	require.NoError(t, r.Add(t.Context(), named("mine")))
	require.NoError(t, r.Add(t.Context(), named("mine")))

	require.NoError(t, r.Promote(t.Context(), "mine"))
	require.ErrorContains(t, r.Delete(t.Context(), "mine"), "mine is serving")
	require.ErrorContains(t, r.Delete(t.Context(), model.BuiltinName), "cannot be deleted")
	require.NoError(t, r.Promote(t.Context(), model.BuiltinName))
	require.NoError(t, r.Delete(t.Context(), "mine"))
	require.ErrorIs(t, r.Delete(t.Context(), "mine"), registry.ErrNoModel)
	serving, err := r.Serving(t.Context())
	require.NoError(t, err)
	assert.False(t, serving.Promoted)
}
