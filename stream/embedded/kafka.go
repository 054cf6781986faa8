package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/stream/broker"
)

// KafkaCanUseDisk is false on Windows, because kfake renames files that it has open.
const KafkaCanUseDisk = runtime.GOOS != "windows"

func (b *Brokers) startKafka(config Config) error {
	if !KafkaCanUseDisk && !config.KafkaInMemory {
		return errors.New("on Windows the embedded Kafka cannot use the disk, so only the demo has it: name a Kafka with --kafka, or run the Linux build in WSL")
	}
	dir, login := filepath.Join(config.Dir, kafkaFolder), config.KafkaLogin
	if err := prepareLog(config.Dir); err != nil {
		return fmt.Errorf("starting Kafka on %s: %w", dir, err)
	}
	listener, err := listen(config.KafkaListen, "--kafka-listen", login.User != "" && login.Password != "", "--kafka-user and a password")
	if err != nil {
		return err
	}
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil })}
	options = append(options, kfake.WithLogger(kafkaLog{&b.failure}))
	if !config.KafkaInMemory {
		options = append(options, kfake.DataDir(dir), kfake.SyncWrites())
	}
	segment := int64(segmentBytes)
	if config.MaxKafkaBytes > 0 {
		segment = min(segment, config.MaxKafkaBytes/64+1)
	}
	options = append(options, kfake.BrokerConfigs(map[string]string{"log.segment.bytes": strconv.FormatInt(segment, 10)}))
	if login.User != "" {
		options = append(options, kfake.EnableSASL())
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			options = append(options, kfake.Superuser(mechanism, login.User, string(login.Password)))
		}
	}
	// It stores its users, with their passwords, and would prefer those to ours.
	forgetUsers := func() { _ = os.Remove(filepath.Join(dir, "sasl.json")) }
	forgetUsers()
	if listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		err = errors.New("it tells its clients where it is, so --kafka-listen must be one address of this machine")
	} else if err = os.MkdirAll(dir, 0o700); err == nil {
		b.cluster, err = kfake.NewCluster(options...)
	}
	if forgetUsers(); err != nil {
		_ = listener.Close()
		return fmt.Errorf("starting Kafka on %s: %w", dir, err)
	}
	b.Kafka, b.closers = listener.Addr().String(), append(b.closers, forgetUsers, b.cluster.Close)
	b.cluster.ControlKey(kmsg.Produce.Int16(), b.refuseAfterFailure)
	return nil
}

// refuseAfterFailure hangs up on producers once a write has failed. Otherwise kfake would store a
// small batch that follows a lost one, or acknowledge records of a topic that it could not save.
func (b *Brokers) refuseAfterFailure(kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's order
	b.cluster.KeepControl()
	err := b.Err()
	return nil, err, err != nil
}

// kafkaLog watches kfake's log for failed writes, and drops the rest.
type kafkaLog struct{ failure *writeFailure }

func (l kafkaLog) Logf(level kfake.LogLevel, format string, args ...any) {
	if level <= kfake.LogLevelWarn {
		l.failure.inspect(format, args...)
	}
}

// Disk keeps the embedded Kafka within a cap. It has no retention of its own, as
// that would drop what has not been read. Crowded and Trim are not safe for concurrent use.
type Disk struct {
	cluster *kfake.Cluster
	config  Config
	topics  broker.Config
	refusal *kfake.FaultHandle // while it is full

	sinkTopics []string
	warned     bool // that they are losing their oldest records
	trimming   sync.Once
}

// Disk returns the keeper of a pipeline's topics and of those of its sinks, or nil if there is no cap.
func (b *Brokers) Disk(topics broker.Config, sinkTopics ...string) *Disk {
	if b.cluster == nil || b.config.MaxKafkaBytes == 0 {
		return nil
	}
	return &Disk{cluster: b.cluster, config: b.config, topics: topics, sinkTopics: sinkTopics}
}

// Crowded reports whether Kafka is near its cap. While it is at it, producers get
// an error that tells them to try again, and full says why.
func (d *Disk) Crowded() (near bool, full string) {
	d.trimSinkTopics()
	size := d.size()
	if size >= d.config.MaxKafkaBytes && d.canShrink() {
		full = fmt.Sprintf("the embedded Kafka has reached --max-kafka-size (%s), so producers wait; "+
			"it drops only records of %s and %s that are checkpointed and in the lake and every sink",
			humanize.IBytes(uint64(d.config.MaxKafkaBytes)), d.topics.TripsTopic, d.topics.FaresTopic)
	}
	switch {
	case full != "" && d.refusal == nil:
		d.refusal = d.cluster.Fault(kfake.Fault{
			Keys: []kmsg.Key{kmsg.Produce}, When: d.isNotForSinks, Err: kerr.KafkaStorageError, Count: -1,
		})
	case full == "" && d.refusal != nil:
		d.refusal.Remove()
		d.refusal = nil
	}
	return size > d.config.MaxKafkaBytes/10*8, full
}

func (d *Disk) size() (size int64) {
	if d.config.KafkaInMemory {
		for _, partition := range d.partitions() {
			size += partition.NumBytes
		}
		return size
	}
	_ = filepath.WalkDir(filepath.Join(d.config.Dir, kafkaFolder), func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		return nil // A file may go while it is counted.
	})
	return size
}

func (d *Disk) partitions() []*kfake.PartitionInfo {
	var all []*kfake.PartitionInfo
	for _, topic := range d.topics.Topics() {
		all = append(all, d.cluster.PartitionInfos(topic)...)
	}
	return all
}

// canShrink reports whether waiting could make room. Trim leaves each partition's last record.
func (d *Disk) canShrink() bool {
	return slices.ContainsFunc(d.partitions(), func(p *kfake.PartitionInfo) bool { return p.HighWatermark-p.LogStartOffset > 1 })
}

// Trim drops the records before some positions, and reports whether that made room.
func (d *Disk) Trim(before []event.Position) bool {
	d.dropBefore(before, 0)
	near, _ := d.Crowded()
	return !near
}

// dropBefore keeps a share of each partition's records even so, and always the last: an empty partition
// would restart from offset 0. It reports whether it dropped any.
func (d *Disk) dropBefore(before []event.Position, keptShare float64) (dropped bool) {
	for _, at := range before {
		topic := d.topics.Topic(at.Side)
		p := d.cluster.PartitionInfo(topic, at.Partition)
		if p == nil {
			continue
		}
		kept := max(1, int64(keptShare*float64(p.HighWatermark-p.LogStartOffset)))
		if start := min(at.Offset, p.HighWatermark-kept); start > p.LogStartOffset {
			_ = d.cluster.DeleteRecords(topic, at.Partition, start) // It fails if they have just gone.
			dropped = true
		}
	}
	return dropped
}

const (
	// wholeBytes is the size up to which Release leaves a pipeline's topics whole.
	wholeBytes = 96 << 20
	// keptBytes is what it leaves of larger ones, for other consumers and for rejects that were cut short.
	keptBytes = 16 << 20
)

// Oversize reports whether Release has anything to drop.
func (d *Disk) Oversize() bool {
	size, trimmed := d.inputSize()
	return size > wholeBytes || trimmed && size > 2*keptBytes
}

func (d *Disk) inputSize() (size int64, trimmed bool) {
	for _, p := range d.partitions() {
		size += p.NumBytes
		trimmed = trimmed || p.LogStartOffset > 0
	}
	return size, trimmed
}

// Release drops the records before some positions, but for the newest.
func (d *Disk) Release(before []event.Position) {
	if size, _ := d.inputSize(); size > keptBytes && d.dropBefore(before, keptBytes/float64(size)) {
		d.trimming.Do(func() {
			slog.Info("the embedded Kafka drops records that are checkpointed and in the lake and every sink; "+
				"--max-kafka-size keeps more", "topics", d.topics.Topics())
		})
	}
}
