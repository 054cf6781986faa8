package registry

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/operators/model"
)

// One key says which model serves. A user's choice is stored as the bare name, and is
// written whatever the key holds. The learner's is stored as JSON, and only by a
// compare-and-set. So the learner can never replace a model that a user has promoted.
const servingKey = "serving"

// The registry keeps the learner's latest versions, and the first of each of its last few days.
// Those are the way back from bad tips that went unnoticed for a while.
const (
	KeptVersions = 13
	KeptDays     = 7
)

// ErrOverruled means that the choice of model has changed since the learner read it.
var ErrOverruled = errors.New("another model has been promoted")

// Serving says which model serves, and why.
type Serving struct {
	// Model is empty for the built-in one, so that a later release serves its own.
	Model string `json:"model"`
	// Promoted is set if a user chose the model. Otherwise the learner may replace it.
	Promoted bool `json:"-"`
	// Sequence and Stamp mark the last message of the output stream that a learned model knows.
	Sequence uint64 `json:"sequence"`
	Stamp    int64  `json:"stamp"`
	// Revision grows with each change.
	Revision uint64 `json:"-"`
}

// Serving returns the current choice.
func (r *Registry) Serving(ctx context.Context) (Serving, error) {
	entry, err := r.serving.Get(ctx, servingKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return Serving{}, nil
	} else if err != nil {
		return Serving{}, err
	}
	serving, value := Serving{Revision: entry.Revision()}, string(entry.Value())
	if !strings.HasPrefix(value, "{") {
		serving.Model, serving.Promoted = value, value != ""
		return serving, nil
	}
	return serving, json.Unmarshal(entry.Value(), &serving)
}

// LoadServing reads the model that serves.
func (r *Registry) LoadServing(ctx context.Context) (*model.Model, error) {
	serving, err := r.Serving(ctx)
	if err != nil {
		return nil, err
	}
	return r.Load(ctx, serving.Model)
}

// Promote checks that a model can be read, and has it serve until another is promoted.
// Promoting the built-in one hands the choice back to the learner.
func (r *Registry) Promote(ctx context.Context, name string) error {
	if _, err := r.Load(ctx, name); err != nil {
		return err
	}
	if isBuiltin(name) {
		name = ""
	}
	_, err := r.serving.PutString(ctx, servingKey, name)
	return err
}

// Publish has the learner's choice serve: a new version, or the built-in model. next has the
// revision that the learner last saw, and is returned with its new one.
func (r *Registry) Publish(ctx context.Context, m *model.Model, next Serving) (Serving, error) {
	if next.Model = ""; !isBuiltin(m.Name) {
		next.Model = m.Name
		if err := r.put(ctx, m); err != nil {
			return next, fmt.Errorf("storing %s: %w", m.Name, err)
		}
	}
	value, err := json.Marshal(next)
	if err != nil {
		return next, err
	}
	next.Revision, err = r.serving.Update(ctx, servingKey, value, next.Revision)
	if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		err = ErrOverruled
	}
	return next, err
}

// put stores a version, unless it is there. Writing it again would pull it from under its readers.
func (r *Registry) put(ctx context.Context, m *model.Model) error {
	if _, err := r.models.GetInfo(ctx, m.Name); !errors.Is(err, jetstream.ErrObjectNotFound) {
		return err
	}
	file, err := m.Encode()
	if err != nil {
		return err
	}
	return r.store(ctx, m.Name, file)
}

// Prune deletes the learner's oldest versions, and what the object store would otherwise
// keep for good: the marker of each deleted object, and the chunks of a write that was cut short.
func (r *Registry) Prune(ctx context.Context) error {
	objects, err := r.objects(ctx)
	if err != nil || len(objects) == 0 {
		return err
	}
	serving, err := r.Serving(ctx)
	if err != nil {
		return err
	}
	store, err := r.js.Stream(ctx, "OBJ_"+r.bucket)
	if err != nil {
		return err
	}
	info, err := store.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return err
	}

	leftovers, spent := info.State.Subjects, spentVersions(objects)
	for _, object := range objects {
		description := "$O." + r.bucket + ".M." + base64.URLEncoding.EncodeToString([]byte(object.Name))
		for _, subject := range []string{description, "$O." + r.bucket + ".C." + object.NUID} {
			delete(leftovers, subject)
			if !spent[object.Name] || object.Name == serving.Model {
				continue
			}
			if err := store.Purge(ctx, jetstream.WithPurgeSubject(subject)); err != nil {
				return err
			}
		}
	}
	for subject := range leftovers {
		if err := purgeIfStale(ctx, store, subject, info.State.LastTime); err != nil {
			return err
		}
	}
	return nil
}

// spentVersions names the learner's versions that are not kept, of some objects in order of time.
func spentVersions(objects []*jetstream.ObjectInfo) map[string]bool {
	versions := slices.DeleteFunc(slices.Clone(objects), func(o *jetstream.ObjectInfo) bool {
		return !model.IsLearned(o.Name)
	})
	day := func(i int) string { return versions[i].ModTime.UTC().Format(time.DateOnly) }
	spent, days := map[string]bool{}, 0
	for i := range slices.Backward(versions) {
		firstOfDay := i == 0 || day(i-1) != day(i)
		if firstOfDay {
			days++
		}
		spent[versions[i].Name] = i < len(versions)-KeptVersions && (!firstOfDay || days > KeptDays)
	}
	return spent
}

// purgeIfStale spares a subject that may belong to a write which is under way.
func purgeIfStale(ctx context.Context, store jetstream.Stream, subject string, now time.Time) error {
	const longestWrite = 10 * time.Minute
	last, err := store.GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil
	} else if err != nil || now.Sub(last.Time) < longestWrite {
		return err
	}
	return store.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(last.Sequence+1))
}
