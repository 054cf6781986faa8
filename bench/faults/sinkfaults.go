//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"syscall"
	"time"

	"github.com/tipstream/tipstream/internal/testbed/proxy"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream/broker"
)

// These faults strike the lake's store and the other sinks.

// lakeEvery is the time between the lake's commits, which a fault of its store has to outlast.
const lakeEvery = 3 * time.Second

// These are in the requests whose replies can be lost.
const (
	storeWrite     = "x-id=PutObject"
	lakeCommit     = ".json?" + storeWrite
	postgresCommit = "commit\x00"
	kafkaSinkWrite = "Tipstream-Kind"
)

// loseReplies lets a server carry out some requests, and cuts off its replies. Now and then a worker is
// killed too, before it can have found out.
func (c *cluster) loseReplies(ctx context.Context, p *proxy.Proxy, to string) error {
	enough := p.Lost() + 1 + c.random.Int64N(4)
	p.LoseReplies(to)
	defer p.LoseReplies("")
	for started := time.Now(); p.Lost() < enough; {
		if time.Since(started) > 3*time.Minute {
			return fmt.Errorf("for three minutes, too few requests have had %q", to)
		}
		if err := errors.Join(broker.Pause(ctx, 10*time.Millisecond), c.died()); err != nil {
			return err
		}
	}
	if c.random.IntN(4) > 0 {
		return nil
	}
	return c.killWorker(ctx)
}

func (c *cluster) loseStoreReplies(ctx context.Context) error {
	if err := c.loseReplies(ctx, c.objects.proxy, lakeCommit); err != nil {
		return err
	}
	return c.loseReplies(ctx, c.objects.proxy, storeWrite)
}

func (c *cluster) cutOff(ctx context.Context, p *proxy.Proxy, duration time.Duration) error {
	defer p.Set(proxy.Sound)
	p.Set(proxy.Cut)
	return broker.Pause(ctx, duration)
}

// spoilStore has half of the store's requests go wrong, each in some way.
func (c *cluster) spoilStore(ctx context.Context) error {
	ways := []s3test.Fault{s3test.LoseRequest, s3test.LoseReply, s3test.CutReply, s3test.Forbid, s3test.Fail}
	c.objects.bucket.Inject(func(*http.Request) s3test.Fault {
		if way := rand.IntN(2 * len(ways)); way < len(ways) {
			return ways[way]
		}
		return s3test.None
	})
	defer c.objects.bucket.Inject(nil)
	return broker.Pause(ctx, lakeEvery+time.Second)
}

func (c *cluster) killPostgres(ctx context.Context) error {
	return errors.Join(c.postgres.Kill(), broker.Pause(ctx, time.Second), c.postgres.Start())
}

// takeLake moves the lake to a backup at one stroke, as far as the workers can tell.
func (c *cluster) takeLake(ctx context.Context) error {
	if c.objects == nil {
		return os.Rename(c.path("lake"), c.path("backup"))
	}
	signalAll(c.workers[:], syscall.SIGSTOP)
	defer signalAll(c.workers[:], syscall.SIGCONT)
	if err := broker.Pause(ctx, 500*time.Millisecond); err != nil { // for what is on its way
		return err
	}
	return moveObjects(ctx, c.lakeAddress("lake"), c.lakeAddress("backup"))
}

// restoreLake fails if a worker has made the lake again.
func (c *cluster) restoreLake(ctx context.Context) error {
	lake := c.lakeAddress("lake")
	if c.objects == nil {
		return os.Rename(c.path("backup"), lake)
	}
	// A store has no folder that could be missing, so it takes the writes that were under way.
	switch made, err := storage.Exists(ctx, storage.Join(lake, "_delta_log/00000000000000000000.json")); {
	case err != nil:
		return err
	case made:
		return errors.New("a worker has made the lake again")
	}
	if err := storage.RemoveAll(ctx, lake); err != nil {
		return err
	}
	return moveObjects(ctx, c.lakeAddress("backup"), lake)
}

func moveObjects(ctx context.Context, from, to string) error {
	err := storage.Walk(ctx, from, func(object storage.Info) error {
		if object.IsFolder {
			return nil
		}
		content, err := storage.ReadFile(ctx, object.Address)
		if err != nil {
			return err
		}
		name, _ := storage.Rel(from, object.Address)
		return storage.WriteFile(ctx, storage.Join(to, name), content)
	})
	if err != nil {
		return err
	}
	return storage.RemoveAll(ctx, from)
}
