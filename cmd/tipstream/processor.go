package main

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/embedded"
	"github.com/tipstream/tipstream/stream/sink/target"
	"github.com/tipstream/tipstream/web"
)

// processorFlags are the flags of every command that runs a worker.
type processorFlags struct {
	worker                  stream.Config
	kafkaListen, natsListen string
	http                    string
	apiKey                  broker.Secret
	model, start            string
	sinks                   []string
	maxKafka                int64
	kafkaInMemory           bool
	wholeStream             bool // the embedded NATS is not trimmed
}

const defaultHTTP = "127.0.0.1:8080"

func (f *processorFlags) add(a *app, flags *pflag.FlagSet) {
	f.worker = stream.Defaults()
	flags.StringVar(&f.http, "http", defaultHTTP, "the `ADDRESS` of the dashboard, the API and the metrics, or \""+off+"\"")
	a.addSecret(flags, &f.apiKey, "api-key", "the key that HTTP requires, as it must beyond loopback,")
	flags.StringVar(&f.kafkaListen, "kafka-listen", broker.DefaultKafka, "the embedded Kafka's `ADDRESS`")
	flags.StringVar(&f.natsListen, "nats-listen", strings.TrimPrefix(broker.DefaultNATS, "nats://"), "the embedded NATS's `ADDRESS`")
	flags.IntVar(&f.worker.Shards, "shards", 0, "split a new pipeline into `N` shards, for as many workers (default: 1)")
	flags.DurationVar(&f.worker.Join.Window, "window", f.worker.Join.Window,
		"how long a trip waits for its fare, or a fare for its trip")
	flags.DurationVar(&f.worker.Join.TipWait, "tip-wait", f.worker.Join.TipWait, "how long a ride waits for its tip")
	flags.DurationVar(&f.worker.Join.Remember, "remember", f.worker.Join.Remember,
		"how long a settled ride can be revised")
	flags.IntVar(&f.worker.Join.Budget, "budget", f.worker.Join.Budget,
		"how many changed `RIDES` a shard gathers in memory before it writes them to --state-dir")
	stateDirFlag(flags, &f.worker.StateDir)
	flags.Var(byteSize{&f.worker.Join.MaxStateBytes}, "max-state-size", "the cap on the rides that are remembered, or 0")
	flags.DurationVar(&f.worker.CheckpointEvery, "checkpoint-every", f.worker.CheckpointEvery, "the time between checkpoints")
	flags.DurationVar(&f.worker.LakeEvery, "lake-every", f.worker.LakeEvery, "the time between commits to the lake")
	flags.StringArrayVar(&f.sinks, "sink", nil,
		"also write rides to this `ADDRESS`: kafka:TOPIC[?with=settled,revised] or postgres://…; may be repeated")
	flags.StringVar(&f.model, "model", "", "serve the model in `FILE`, whatever is promoted or learned")
	learnFlag(flags, &f.worker.Learn.Teaching)
	flags.StringVar(&f.start, "start-offset", "earliest", "where a new pipeline begins in each partition: earliest, latest or an `OFFSET`")
	if f.maxKafka = 16 << 30; f.kafkaInMemory {
		f.maxKafka = 64 << 20
	}
	flags.Var(byteSize{&f.worker.MaxStreamBytes}, "max-stream-size",
		"the cap on the output stream, or 0; without this flag, the embedded NATS keeps little that is in the lake")
	flags.Var(byteSize{&f.maxKafka}, "max-kafka-size",
		"the cap on the embedded Kafka's log, or 0; without this flag, it keeps little that has been processed")
	flags.Var(acceptedChanges{&f.worker.Accept}, "accept",
		"go on although these have changed: topics, compaction, group, lake, sinks or settings")
	flags.BoolVar(&f.worker.OmitNulls, "omit-nulls", false, "leave null fields out of the rides that are published on NATS")
	flags.BoolVar(&f.worker.SkipDeleted, "skip-deleted", false, "go on past records that Kafka's retention deleted unread")
}

func learnFlag(flags *pflag.FlagSet, teaching *model.Teaching) {
	choiceVar(flags, teaching, "learn", "which settled rides teach the model: live ones, those of files too, or none",
		model.TeachLive, model.TeachAll, model.TeachNone)
}

func (f *processorFlags) check() error {
	var named bool
	if f.worker.Start, named = map[string]int64{"earliest": stream.Earliest, "latest": stream.Latest}[f.start]; !named {
		var err error
		if f.worker.Start, err = strconv.ParseInt(f.start, 10, 64); err != nil || f.worker.Start < 0 {
			return usagef("--start-offset must be earliest, latest or an offset")
		}
	}
	switch w := f.worker; {
	case w.Shards < 0:
		return usagef("--shards cannot be negative")
	case w.Join.Window <= 0, w.Join.TipWait <= 0, w.Join.Remember <= 0, w.CheckpointEvery <= 0, w.LakeEvery <= 0:
		return usagef("--window, --tip-wait, --remember, --checkpoint-every and --lake-every must be longer than 0s")
	case w.Join.Budget < 1 || w.Join.Budget > 1e9:
		return usagef("--budget must be from 1 to a billion")
	}
	return nil
}

// processor is a running worker, and the brokers that were started for it.
type processor struct {
	*stream.Worker
	config   broker.Config
	embedded *embedded.Brokers
	web      *web.Server // nil if it is off
	lake     string      // "" if it is off
	// dropsCache is set if the worker's state is in the folder that has its checkpoints too.
	dropsCache bool
	// running ends when the worker stops, for whatever reason.
	running context.Context
	stop    func() error
}

// startProcessor starts a worker, and whichever brokers the flags do not name.
func (a *app) startProcessor(ctx context.Context, flags processorFlags) (_ *processor, err error) {
	if flags.worker.Model, err = readModel(ctx, flags.model); err != nil {
		return nil, err
	}
	if flags.model != "" && a.flags.Changed("learn") && flags.worker.Learn.Teaching != model.TeachNone {
		a.notef("the model of --model is never replaced, so this worker learns nothing")
	}
	if len(flags.sinks) == 0 {
		flags.sinks = a.file.Sinks
	}
	if flags.worker.Sinks, err = target.Parse(flags.sinks, a.brokers, a.log); err != nil {
		return nil, usageError{err}
	}
	p := &processor{embedded: &embedded.Brokers{}}
	if p.web, err = a.listen(flags); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = cmp.Or(p.embedded.Err(), err)
			p.release()
		}
	}()
	limitHeapGrowth(workerHeapGrowth)
	own := a.embeddedConfig()
	own.MaxKafkaBytes, own.KafkaInMemory = flags.maxKafka, flags.kafkaInMemory
	if len(a.brokers.Kafka) == 0 {
		own.KafkaListen = flags.kafkaListen
	}
	if a.brokers.NATS == "" {
		own.NATSListen = flags.natsListen
	}
	if own.KafkaListen+own.NATSListen != "" {
		limitHeapGrowth(embeddedHeapGrowth)
		started, err := embedded.Start(own)
		if err != nil {
			return nil, err
		}
		p.embedded = started
		ctx = started.UntilFailure(ctx)
	}
	p.config = a.brokersWith(p.embedded.Addresses)
	flags.worker.Brokers, flags.worker.Log = p.config, a.log
	if flags.worker.Lake, err = a.workerLake(ctx, p.config, flags.worker.Accept); err != nil {
		return nil, err
	}
	if flags.worker.Topics, err = a.topics(); err != nil {
		return nil, err
	}
	flags.worker.MappingDigest, flags.worker.FilesKeep = a.file.Digest(), len(a.file.Files.Keep) > 0
	flags.worker.StateDir = a.stateDir(flags.worker.StateDir)
	topics, _ := p.config.Resolve() // The names have been checked.
	disk := p.embedded.Disk(topics, target.Topics(flags.worker.Sinks)...)
	if disk != nil {
		flags.worker.Input = disk
	}
	flags.worker.Trimming = a.trimming(p.embedded, disk, flags.wholeStream)
	p.lake, p.dropsCache = flags.worker.Lake, p.embedded.NATS != "" && !a.flags.Changed("state-dir")
	if flags.worker.Atlas, err = a.readAtlas(ctx); err == nil {
		p.Worker, err = stream.NewWorker(ctx, flags.worker)
	}
	if err == nil {
		err = web.Reply(p.Worker)
	}
	if err != nil {
		return nil, err
	}

	var cancel context.CancelFunc
	p.running, cancel = context.WithCancel(ctx)
	if p.embedded.NATS != "" {
		go embedded.LimitMemory(p.running, p.Ready)
	}
	result := make(chan error, 1)
	go func() { defer cancel(); result <- p.Run(p.running) }()
	p.stop = sync.OnceValue(func() error {
		cancel()
		stopped := <-result
		return cmp.Or(p.embedded.Err(), stopped) // A broker's failure explains the worker's.
	})
	if p.web != nil {
		p.web.Show(p.running, p.Worker)
		a.notef("the dashboard is at %s", p.web.URL())
	}
	return p, nil
}

// trimming keeps each embedded broker small, unless the user has said how large it may be.
func (a *app) trimming(brokers *embedded.Brokers, disk *embedded.Disk, wholeStream bool) (trimming stream.Trimming) {
	if disk != nil && !a.flags.Changed("max-kafka-size") {
		trimming.Input = disk
	}
	if brokers.NATS != "" && !a.flags.Changed("max-stream-size") && !wholeStream {
		trimming.StreamBytes = embedded.KeptStreamBytes
	}
	trimming.DenseState = brokers.NATS != ""
	if brokers.CanSyncNATS() {
		trimming.SyncNATS = brokers.SyncNATS
	}
	return trimming
}

// listen starts HTTP. If the usual port is taken, as by another worker, it takes a free one.
func (a *app) listen(flags processorFlags) (*web.Server, error) {
	if flags.http == off {
		return nil, nil
	}
	config := web.Config{Address: flags.http, Key: flags.apiKey, Log: a.log}
	server, err := web.Listen(config)
	switch {
	case err == nil:
		return server, nil
	case !errors.Is(err, web.ErrCannotListen):
		return nil, usageError{err}
	case a.flags.Changed("http"):
		return nil, err
	}
	config.Address = embedded.FreePort
	return web.Listen(config)
}

// close stops everything. The worker's failure, if any, explains err.
func (p *processor) close(err error) error {
	failure := p.stop()
	if p.dropsCache {
		p.DropLargeCache()
	}
	p.release()
	return cmp.Or(failure, err)
}

func (p *processor) release() {
	if p.web != nil {
		p.web.Close()
	}
	if p.Worker != nil {
		p.Close()
	}
	p.embedded.Close()
}

func (a *app) announce(p *processor) {
	a.notef("reading %s from Kafka at %s", strings.Join(p.Kafka.Topics(), " and "), strings.Join(p.Kafka.Kafka, ","))
	a.notef("publishing %s to NATS at %s; Ctrl-C stops", p.NATS.Subject(broker.Predictions), p.NATS.Address())
}
