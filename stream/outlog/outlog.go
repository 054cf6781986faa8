// Package outlog writes a pipeline's output stream, so that each message is in it once.
//
// Each shard has a fence: a subject of the stream on which only a new owner publishes.
// Its message there is the marker. The server stores a shard's output only while the
// marker that it names is still the last on the fence. So:
//
//   - Once a marker is stored, no earlier owner can add anything, however late it wakes.
//   - All that earlier owners did add lies before the marker, where the new one reads it back.
//   - If the marker is deleted, with the stream or by a purge, its owner is refused too.
//
// No clock takes part, and the server need remember no message ids.
package outlog

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/tipstream/tipstream/stream/broker"
)

// Log is the output stream of one pipeline.
type Log struct{ NATS *broker.NATS }

// leastAPILevel is that of nats-server 2.12, which brought atomic batches.
const leastAPILevel = 2

// CheckServer refuses a NATS that cannot fence the output.
func (l Log) CheckServer(ctx context.Context) error {
	account, err := l.NATS.JetStream.AccountInfo(ctx)
	if err != nil {
		return fmt.Errorf("asking NATS for its version: %w", err)
	}
	if account.API.Level < leastAPILevel {
		return fmt.Errorf("NATS at %s has JetStream of a version before 2.12 (the server says %s): upgrade it",
			l.NATS.Address(), l.NATS.JetStream.Conn().ConnectedServerVersion())
	}
	return nil
}

// Fences returns the subject that matches every shard's markers.
func (l Log) Fences() string { return l.fence("*") }

func (l Log) fence(shard string) string { return "_tipstream." + l.NATS.Name + ".fence." + shard }

// Ensure makes the stream if it does not exist, gives it any subjects that it lacks, and describes it.
func (l Log) Ensure(ctx context.Context) (broker.Extent, error) {
	var subjects []string
	for _, feed := range broker.Feeds {
		subjects = append(subjects, l.NATS.Subject(feed))
	}
	subjects = append(subjects, l.Fences())

	js, name := l.NATS.JetStream, l.NATS.Stream()
	stream, err := js.Stream(ctx, name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: name, Subjects: subjects, AllowAtomicPublish: true,
			Metadata: map[string]string{broker.StreamIDKey: rand.Text()},
		})
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // Another worker was first.
		stream, err = js.Stream(ctx, name)
	}
	if err != nil {
		return broker.Extent{}, fmt.Errorf("making the stream %s: %w", name, err)
	}

	config := stream.CachedInfo().Config
	if !slices.Contains(config.Subjects, subjects[0]) {
		return broker.Extent{}, fmt.Errorf("the stream %s holds %s and is not this pipeline's: choose another --name",
			name, strings.Join(config.Subjects, " "))
	}
	missing := slices.DeleteFunc(subjects, func(subject string) bool { return slices.Contains(config.Subjects, subject) })
	if len(missing) > 0 || !config.AllowAtomicPublish {
		config.Subjects, config.AllowAtomicPublish = append(config.Subjects, missing...), true
		if _, err := js.UpdateStream(ctx, config); err != nil {
			return broker.Extent{}, fmt.Errorf("updating the stream %s: %w", name, err)
		}
	}
	return l.NATS.Describe(ctx)
}

// Disown gives the stream a new id, unless it has one already, so that all take it for a new
// stream. That is for when messages have gone from it. Workers that do so at once choose the same id.
func (l Log) Disown(ctx context.Context, id string) error {
	stream, err := l.NATS.JetStream.Stream(ctx, l.NATS.Stream())
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	if broker.StreamID(config) != id {
		return nil
	}
	if config.Metadata == nil {
		config.Metadata = map[string]string{}
	}
	config.Metadata[broker.StreamIDKey] = fmt.Sprintf("%.13X", sha256.Sum256([]byte(id)))
	_, err = l.NATS.JetStream.UpdateStream(ctx, config)
	return err
}

// Marker returns the sequence of a shard's marker, or 0 if it has none.
func (l Log) Marker(ctx context.Context, shard int) (uint64, error) {
	stream, err := l.NATS.JetStream.Stream(ctx, l.NATS.Stream())
	if err != nil {
		return 0, err
	}
	stream.CachedInfo().Config.AllowDirect = false // so that only the leader answers
	marker, err := stream.GetLastMsgForSubject(ctx, l.fence(strconv.Itoa(shard)))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, fmt.Errorf("reading the fence of shard %d: %w", shard, err)
	}
	return marker.Sequence, nil
}

// Published is a message that a task published.
type Published struct {
	broker.Origin
	Sequence uint64
	JSON     []byte
}

// ReadBack yields what a shard has published after a sequence. An error ends it.
func (l Log) ReadBack(ctx context.Context, shard int, after uint64) iter.Seq2[Published, error] {
	return func(yield func(Published, error) bool) {
		for message, err := range l.NATS.Read(ctx, broker.Span{After: after}) {
			if err != nil {
				yield(Published{}, err)
				return
			}
			origin, ours := message.Origin()
			if ours && origin.Shard == shard && !yield(Published{origin, message.Sequence, message.Data}, nil) {
				return
			}
		}
	}
}

// Describe returns the extent of the stream.
func (l Log) Describe(ctx context.Context) (broker.Extent, error) { return l.NATS.Describe(ctx) }

// eraseTimeout is long, since the server writes and syncs a whole file of the stream for each message.
const eraseTimeout = time.Minute

// Erase removes some messages, and has NATS overwrite each in its files. It calls erased after each.
func (l Log) Erase(ctx context.Context, sequences []uint64, erased func()) error {
	stream, err := l.NATS.JetStream.Stream(ctx, l.NATS.Stream())
	if err != nil {
		return err
	}
	for _, sequence := range sequences {
		erasing, cancel := context.WithTimeout(ctx, eraseTimeout)
		err := stream.SecureDeleteMsg(erasing, sequence)
		cancel()
		if err != nil {
			return fmt.Errorf("erasing message %d of the stream %s: %w", sequence, l.NATS.Stream(), err)
		}
		erased()
	}
	return nil
}

// Drop removes the messages up to a sequence.
func (l Log) Drop(ctx context.Context, through uint64) error {
	stream, err := l.NATS.JetStream.Stream(ctx, l.NATS.Stream())
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(through+1))
}
