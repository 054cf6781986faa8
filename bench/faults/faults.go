//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/tipstream/tipstream/internal/testbed/proxy"
	"github.com/tipstream/tipstream/stream/broker"
)

type fault struct {
	name   string
	weight int
	inject func(*cluster, context.Context) error
}

// freeze outlasts a worker's session in the consumer group.
const freeze = 10 * time.Second

// The weights favour what is over quickly. Lost replies come first, since a slow run may end with no rides left.
var faults = []fault{
	{"lose-kafka-replies", 4, func(c *cluster, ctx context.Context) error {
		return c.loseReplies(ctx, c.kafkaProxy, kafkaSinkWrite)
	}},
	{"lose-postgres-replies", 4, func(c *cluster, ctx context.Context) error {
		return c.loseReplies(ctx, c.postgresProxy, postgresCommit)
	}},
	{"cut-postgres", 3, func(c *cluster, ctx context.Context) error {
		return c.cutOff(ctx, c.postgresProxy, 2*time.Second)
	}},
	{"kill-postgres", 3, (*cluster).killPostgres},
	{"kill-worker", 3, (*cluster).killWorker},
	{"empty-state-dir", 2, (*cluster).emptyStateDir},
	{"damage-state-files", 3, func(c *cluster, ctx context.Context) error { return c.spoilState(ctx, c.damage) }},
	{"delete-state-files", 3, func(c *cluster, ctx context.Context) error { return c.spoilState(ctx, os.Remove) }},
	{"cut", 12, func(c *cluster, ctx context.Context) error { return c.impair(ctx, proxy.Cut) }},
	{"slow", 12, func(c *cluster, ctx context.Context) error { return c.impair(ctx, proxy.Slow) }},
	{"kill-nats-leader", 4, (*cluster).killLeader},
	{"freeze-worker", 2, func(c *cluster, ctx context.Context) error {
		worker := c.workers[c.someWorker()]
		return errors.Join(worker.Signal(syscall.SIGSTOP), broker.Pause(ctx, freeze), worker.Signal(syscall.SIGCONT))
	}},
	{"scale", 5, func(c *cluster, ctx context.Context) error {
		return errors.Join(c.scale(1), broker.Pause(ctx, time.Second), c.scale(3), broker.Pause(ctx, time.Second), c.scale(2), c.scale(3))
	}},
	{"kill-kafka", 2, func(c *cluster, ctx context.Context) error {
		_, errKill := c.script(ctx, "kill")
		_, errStart := c.script(ctx, "start")
		return errors.Join(errKill, errStart)
	}},
	{"full-disk", 6, (*cluster).fillDisk},
	{"long-downtime", 1, func(c *cluster, ctx context.Context) error {
		c.killWorkers()
		return errors.Join(broker.Pause(ctx, freeze), c.scale(3))
	}},
	{"lost-tail", 1, func(c *cluster, ctx context.Context) error { return c.losePower(ctx, false) }},
	{"older-state", 1, func(c *cluster, ctx context.Context) error { return c.losePower(ctx, true) }},
	{"remake-topics", 1, (*cluster).remakeTopics},
	{"stray-standby", 3, (*cluster).startStrayStandby},
	{"other-nats", 2, (*cluster).startWithOtherNATS},
	{"delete-stream", 1, func(c *cluster, ctx context.Context) error { return c.loseStream(ctx, c.deleteStream) }},
	{"purge-stream", 1, func(c *cluster, ctx context.Context) error { return c.loseStream(ctx, c.purgeStream) }},
	{"remove-lake", 1, (*cluster).removeLake},
}

// storeFaults are for a lake in an object store.
var storeFaults = []fault{
	{"lose-store-replies", 4, (*cluster).loseStoreReplies},
	{"cut-store", 2, func(c *cluster, ctx context.Context) error { return c.cutOff(ctx, c.objects.proxy, lakeEvery) }},
	{"spoil-store", 3, (*cluster).spoilStore},
}

// kinds returns the faults that are to be injected.
func (s *settings) kinds() (chosen []fault, err error) {
	all := faults
	if s.lake != onDisk {
		all = slices.Concat(storeFaults, faults)
	}
	if s.only == "" {
		return all, nil
	}
	for name := range strings.SplitSeq(s.only, ",") {
		at := slices.IndexFunc(all, func(f fault) bool { return f.name == name })
		if at < 0 {
			return nil, fmt.Errorf("-only: with -lake %s there is no fault %q", s.lake, name)
		}
		chosen = append(chosen, all[at])
	}
	return chosen, nil
}

// choose gives one of each kind first, and then any.
func (c *cluster) choose(kinds []fault, turn int) fault {
	if turn < len(kinds) {
		return kinds[turn]
	}
	var lots []fault
	for _, f := range kinds {
		lots = append(lots, slices.Repeat([]fault{f}, f.weight)...)
	}
	return lots[c.random.IntN(len(lots))]
}

func (c *cluster) someWorker() int { return c.random.IntN(len(c.workers)) }

func (c *cluster) killWorker(context.Context) error {
	i := c.someWorker()
	c.workers[i].end(syscall.SIGKILL)
	return c.startWorker(i)
}

func (c *cluster) impair(ctx context.Context, how proxy.State) error {
	p := c.proxies[c.random.IntN(len(c.proxies))]
	defer p.Set(proxy.Sound)
	p.Set(how)
	return broker.Pause(ctx, time.Duration(300+c.random.IntN(1200))*time.Millisecond)
}

func (c *cluster) killLeader(ctx context.Context) error {
	leader := 0
	err := retry(ctx, func() error {
		out, err := c.nats.JetStream.Stream(ctx, c.nats.Stream())
		if err == nil && len(c.servers) > 1 {
			leader, err = strconv.Atoi(out.CachedInfo().Cluster.Leader)
		}
		return err
	})
	c.servers[leader].end(syscall.SIGKILL)
	return errors.Join(err, broker.Pause(ctx, time.Second), c.startServer(leader))
}

// fillDisk stops the workers' files from growing, as a full disk would their state's, and a lake's on disk.
func (c *cluster) fillDisk(ctx context.Context) (err error) {
	limit := func(size string) {
		for _, worker := range c.workers {
			_ = exec.CommandContext(ctx, "prlimit", "--pid", strconv.Itoa(worker.Pid), "--fsize="+size+":").Run() // It may have gone.
		}
	}
	if _, err := exec.LookPath("prlimit"); err != nil {
		return err
	}
	limit("0")
	defer limit("unlimited")
	return broker.Pause(ctx, time.Duration(1000+c.random.IntN(3000))*time.Millisecond)
}

// losePower takes all of NATS back to what it held some seconds ago: everything, or
// only the output, so that checkpoints are ahead of it.
func (c *cluster) losePower(ctx context.Context, everything bool) error {
	parts := []string{"."}
	if !everything {
		err := retry(ctx, func() error {
			out, err := c.nats.JetStream.Stream(ctx, c.nats.Stream())
			parts = []string{"jetstream/$G/streams/" + c.nats.Stream()}
			if err == nil && len(c.servers) > 1 {
				parts = append(parts, "jetstream/$SYS/_js_/"+out.CachedInfo().Cluster.RaftGroup)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	each := func(do func(live, kept string) error) (err error) {
		for server := range c.servers {
			for i, part := range parts {
				err = errors.Join(err, do(filepath.Join(c.store(server), part), c.path(fmt.Sprint("kept", server, "-", i))))
			}
		}
		return err
	}
	signalAll(c.servers, syscall.SIGSTOP)
	err := errors.Join(broker.Pause(ctx, 100*time.Millisecond), each(func(live, kept string) error { return os.CopyFS(kept, os.DirFS(live)) }))
	signalAll(c.servers, syscall.SIGCONT)
	if err := errors.Join(err, broker.Pause(ctx, 6*time.Second)); err != nil {
		return err
	}
	signalAll(c.servers, syscall.SIGKILL)
	for _, server := range c.servers {
		server.end(syscall.SIGKILL)
	}
	c.losses = append(c.losses, time.Now())
	err = each(func(live, kept string) error { return errors.Join(os.RemoveAll(live), os.Rename(kept, live)) })
	return errors.Join(err, c.startServers())
}
