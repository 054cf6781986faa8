package broker

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// bookmark is how far a durable subscription has got.
type bookmark struct {
	Format int `json:"format"`
	Mark
}

const bookmarkFormat = 1

// keepBookmark loads a stored position, if there is one, and then stores it each
// second and when stopped. A JetStream durable would hold back the messages
// that a stopped subscriber had fetched ahead, and deliver them out of order.
func (s *Subscriber) keepBookmark(ctx context.Context, key string, position *atomic.Pointer[Mark]) (stop func(), err error) {
	bucket, err := s.nats.Bucket(ctx, "BOOKMARKS")
	if err != nil {
		return nil, err
	}
	stored := bookmark{bookmarkFormat, *position.Load()}
	put := func(ctx context.Context, mark Mark) error {
		value, _ := json.Marshal(bookmark{bookmarkFormat, mark}) // numbers cannot fail
		_, err := bucket.Put(ctx, key, value)
		return err
	}
	entry, err := bucket.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		err = put(ctx, stored.Mark)
	} else if err == nil {
		if err = json.Unmarshal(entry.Value(), &stored); stored.Format > bookmarkFormat {
			err = errors.New("its bookmark is of a newer tipstream: upgrade this one")
		}
	}
	if err != nil {
		return nil, err
	}
	position.Store(new(stored.Mark))

	ctx = context.WithoutCancel(ctx)
	running, cancel := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for last := false; !last; {
			last = Pause(running, time.Second) != nil
			// A failure costs only repeats, and the next turn tries again.
			if now := *position.Load(); now != stored.Mark && put(ctx, now) == nil {
				stored.Mark = now
			}
		}
	})
	return func() { cancel(); keeper.Wait() }, nil
}
