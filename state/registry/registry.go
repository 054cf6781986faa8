// Package registry keeps a pipeline's models in NATS, and says which of them serves.
package registry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/operators/model"
)

// ErrNoModel means that the registry has no model of a name.
var ErrNoModel = errors.New("no such model")

// Registry holds a pipeline's models. A name means the same model for as long as it is there.
type Registry struct {
	bucket  string
	js      jetstream.JetStream
	models  jetstream.ObjectStore
	serving jetstream.KeyValue
}

// Open opens the registry of a pipeline, and makes it if need be.
func Open(ctx context.Context, js jetstream.JetStream, pipeline string) (*Registry, error) {
	r := &Registry{bucket: strings.ToUpper(pipeline) + "_MODELS", js: js}
	var err error
	if r.models, err = js.ObjectStore(ctx, r.bucket); errors.Is(err, jetstream.ErrBucketNotFound) {
		r.models, err = js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: r.bucket})
	}
	if err == nil {
		if r.serving, err = js.KeyValue(ctx, r.bucket); errors.Is(err, jetstream.ErrBucketNotFound) {
			r.serving, err = js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: r.bucket})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("opening the registry %s: %w", r.bucket, err)
	}
	return r, nil
}

// Add stores a user's model. Adding the same one again does nothing.
func (r *Registry) Add(ctx context.Context, m *model.Model) error {
	if isBuiltin(m.Name) {
		return fmt.Errorf("%s is the name of the built-in model: choose another with --model-name", m.Name)
	}
	if err := model.CheckNewName(m.Name); err != nil {
		return err
	}
	file, err := m.Encode()
	if err != nil {
		return err
	}
	stored, err := r.Load(ctx, m.Name)
	if errors.Is(err, ErrNoModel) {
		return r.store(ctx, m.Name, file)
	} else if err != nil {
		return err
	}
	// Its stored file may be of an earlier format, so both are compared in today's.
	if storedFile, err := stored.Encode(); err != nil || bytes.Equal(storedFile, file) {
		return err
	}
	return fmt.Errorf("the registry has another model named %s: choose a new name with --model-name", m.Name)
}

func (r *Registry) store(ctx context.Context, name string, file []byte) error {
	chunkBytes := min(128<<10, r.js.Conn().MaxPayload())
	meta := jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(chunkBytes)}}
	_, err := r.models.Put(ctx, meta, bytes.NewReader(file))
	return err
}

// Load reads a model. The empty name is the built-in one's too.
func (r *Registry) Load(ctx context.Context, name string) (*model.Model, error) {
	if isBuiltin(name) {
		return model.Builtin(), nil
	}
	file, err := r.models.GetBytes(ctx, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return nil, noModel(name)
	} else if err != nil {
		return nil, err
	}
	return model.Load(file)
}

func isBuiltin(name string) bool { return name == "" || name == model.BuiltinName }

func noModel(name string) error {
	return fmt.Errorf("%w: %s is not in \"tipstream model list\"", ErrNoModel, name)
}

// Entry is a model in the registry.
type Entry struct {
	Name  string
	Added time.Time
}

// List returns the stored models, oldest first.
func (r *Registry) List(ctx context.Context) (entries []Entry, err error) {
	objects, err := r.objects(ctx)
	for _, object := range objects {
		entries = append(entries, Entry{object.Name, object.ModTime})
	}
	return entries, err
}

func (r *Registry) objects(ctx context.Context) ([]*jetstream.ObjectInfo, error) {
	objects, err := r.models.List(ctx)
	if errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil, nil
	}
	slices.SortStableFunc(objects, func(a, b *jetstream.ObjectInfo) int { return a.ModTime.Compare(b.ModTime) })
	return objects, err
}

// Delete removes a model, unless it serves.
func (r *Registry) Delete(ctx context.Context, name string) error {
	if isBuiltin(name) {
		return errors.New("the built-in model is part of the program, and cannot be deleted")
	}
	serving, err := r.Serving(ctx)
	if err != nil {
		return err
	}
	if serving.Model == name {
		return fmt.Errorf("%s is serving: promote another model first", name)
	}
	if _, err := r.models.GetInfo(ctx, name); errors.Is(err, jetstream.ErrObjectNotFound) {
		return noModel(name)
	} else if err != nil {
		return err
	}
	return r.models.Delete(ctx, name)
}
