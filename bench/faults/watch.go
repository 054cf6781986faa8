//go:build linux

package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

// watcher copies the stream before its cap drops it. When the stream loses its
// tail, so does the copy: what counts is what the stream ends up having held.
type watcher struct {
	nats       *broker.NATS
	earlier    []message // of streams that were lost
	messages   []message // by sequence, from the one after base
	base       uint64
	last, seen atomic.Uint64
	stop       func() error
}

func (w *watcher) start(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	go func() { result <- w.run(ctx) }()
	w.stop = func() error {
		cancel()
		return <-result
	}
}

// replaceStream keeps each shard's messages up to the sequence that it goes back to. The rest
// will be made again in a new stream, after base.
func (w *watcher) replaceStream(keptThrough []uint64, base uint64) {
	for i, m := range w.messages {
		if w.base+uint64(i)+1 <= keptThrough[m.shard] {
			w.earlier = append(w.earlier, m)
		}
	}
	w.messages, w.base = nil, base
}

func (w *watcher) run(ctx context.Context) error {
	for broker.Pause(ctx, 100*time.Millisecond) == nil {
		var mark broker.Mark
		if n := len(w.messages); n > 0 {
			mark = broker.Mark{Sequence: w.base + uint64(n), Stamp: w.messages[n-1].stamp}
		}
		connected, cancel := w.nats.WhileConnected(ctx)
		err := w.follow(connected, mark)
		if cancel(); err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) follow(ctx context.Context, mark broker.Mark) error {
	after, err := w.nats.Rewind(ctx, mark)
	if err != nil {
		return nil // It is tried again.
	}
	after = max(after, w.base)
	w.messages = w.messages[:after-w.base]
	w.last.Store(after)
	for in, err := range w.nats.Read(ctx, broker.Span{After: after, Follow: true}) {
		if err != nil {
			return nil
		}
		if in.Sequence != w.last.Load()+1 {
			return fmt.Errorf("the stream jumps from %d to %d", w.last.Load(), in.Sequence)
		}
		m, err := readMessage(&in)
		if err != nil {
			return fmt.Errorf("message %d: %w", in.Sequence, err)
		}
		w.messages = append(w.messages, m)
		w.last.Store(in.Sequence)
		if m.feed != "" {
			w.seen.Add(1)
		}
	}
	return nil
}
