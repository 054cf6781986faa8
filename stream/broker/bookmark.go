package broker

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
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

// CabBookmarks returns the keys of the durable subscriptions to one cab's rides. A key spells out its subject.
func (n *NATS) CabBookmarks(ctx context.Context, medallion string) (keys []string, err error) {
	_, all, err := n.bookmarks(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(key string) bool {
		return !slices.ContainsFunc([]Feed{Predictions, Settled, Revised, AnyRide}, func(feed Feed) bool {
			return strings.HasSuffix(key, bookmarkKey("", n.RideSubject(feed, medallion)))
		})
	}), nil
}

// bookmarks returns the keys of all durable subscriptions, and their bucket if there are any.
func (n *NATS) bookmarks(ctx context.Context) (jetstream.KeyValue, []string, error) {
	bucket, err := n.JetStream.KeyValue(ctx, n.Stream()+"_BOOKMARKS")
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	keys, err := bucket.Keys(ctx)
	if errors.Is(err, jetstream.ErrNoKeysFound) {
		err = nil
	}
	return bucket, keys, err
}

// Resumes reports whether a subscription is durable, and is known to have a place to go on from.
func (n *NATS) Resumes(ctx context.Context, feed Feed, sub Subscription) bool {
	if sub.Durable == "" {
		return false
	}
	bucket, err := n.JetStream.KeyValue(ctx, n.Stream()+"_BOOKMARKS")
	if err != nil {
		return false
	}
	entry, err := bucket.Get(ctx, bookmarkKey(sub.Durable, n.subjectOf(feed, sub)))
	var stored bookmark
	return err == nil && json.Unmarshal(entry.Value(), &stored) == nil && stored.Sequence > 0
}

// RemoveBookmark leaves no marker, as deleting the key would.
func (n *NATS) RemoveBookmark(ctx context.Context, key string) error {
	bucket := n.Stream() + "_BOOKMARKS"
	stream, err := n.JetStream.Stream(ctx, "KV_"+bucket)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucket+"."+key))
}

func bookmarkKey(durable, subject string) string {
	return hex.EncodeToString([]byte(durable + " " + subject))
}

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
