// Package embedded runs a Kafka broker and a NATS server inside this process,
// with their data in one folder. They are for one machine and for trying things
// out: the Kafka is franz-go's kfake, which speaks the protocol and keeps its
// log on disk, but does not replicate.
package embedded

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tipstream/tipstream/stream/broker"
)

// FreePort is a listen address that lets the system choose the port.
const FreePort = "127.0.0.1:0"

// Config says which brokers to start, and where.
type Config struct {
	// Dir holds their data. It is made if it does not exist.
	Dir string
	// KafkaListen and NATSListen are host:port, or empty to leave that broker out.
	KafkaListen, NATSListen string
	// A login with a user and a password, or a token, is then required of clients.
	// Without one a broker listens only on loopback.
	KafkaLogin broker.KafkaSecurity
	NATSLogin  broker.NATSSecurity
	// MaxKafkaBytes, unless 0, caps Kafka's log. See [Brokers.Disk].
	MaxKafkaBytes int64
	// KafkaInMemory is for a folder that is used only once: what NATS keeps there
	// would refer to records that have gone.
	KafkaInMemory bool
}

// Addresses are where running brokers can be reached.
type Addresses struct {
	Kafka string `json:"kafka,omitempty"` // host:port
	NATS  string `json:"nats,omitempty"`  // a URL
}

// Brokers are running brokers.
type Brokers struct {
	Addresses
	config  Config
	cluster *kfake.Cluster
	closers []func()
	failure writeFailure

	syncing sync.Mutex
	synced  time.Time // when the last sync of NATS began
}

// Start locks the folder and starts the brokers.
func Start(config Config) (_ *Brokers, err error) {
	b := &Brokers{config: config}
	b.failure.dir = config.Dir
	b.failure.happened = make(chan struct{})
	defer func() {
		if err == nil {
			return
		}
		if isDiskFull(err) {
			b.failure.record(err)
		}
		err = cmp.Or(b.Err(), err)
		b.Close()
	}()
	if err := b.lock(config.Dir); err != nil {
		return nil, err
	}
	if err := checkSpace(config.Dir); err != nil {
		return nil, err
	}
	if config.KafkaListen != "" {
		if err := b.startKafka(config); err != nil {
			return nil, err
		}
	}
	if config.NATSListen != "" {
		if err := b.startNATS(filepath.Join(config.Dir, natsFolder), config.NATSListen, config.NATSLogin); err != nil {
			return nil, err
		}
	}
	addresses, _ := json.Marshal(b.Addresses) // two strings cannot fail
	if err := os.WriteFile(filepath.Join(config.Dir, addressFile), addresses, 0o600); err != nil {
		return nil, err
	}
	if err := b.Err(); err != nil {
		return nil, err
	}
	return b, nil
}

// Close stops the brokers and unlocks the folder.
func (b *Brokers) Close() {
	for _, closer := range slices.Backward(b.closers) {
		closer()
	}
	b.closers = nil
}

const (
	lockFile    = "lock"
	addressFile = "addresses.json"
	kafkaFolder = "kafka"
	natsFolder  = "nats"
)

// Exists reports whether brokers have ever run on a folder.
func Exists(dir string) bool { return has(dir, lockFile) }

// HasKafka reports whether a Kafka has ever run on a folder.
func HasKafka(dir string) bool { return has(dir, kafkaFolder) }

// HasNATS reports whether a NATS has ever run on a folder.
func HasNATS(dir string) bool { return has(dir, natsFolder) }

func has(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}

// Running returns the addresses of the brokers that are running on a folder.
func Running(dir string) (addresses Addresses, ok bool) {
	stored, err := os.ReadFile(filepath.Join(dir, addressFile))
	if err != nil || json.Unmarshal(stored, &addresses) != nil {
		return addresses, false
	}
	// The file outlives a process that is killed. Its lock does not.
	lock := flock.New(filepath.Join(dir, lockFile))
	defer lock.Close()
	free, err := lock.TryRLock()
	if err != nil || free {
		return Addresses{}, false
	}
	return addresses, true
}

func (b *Brokers) lock(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot make the data folder (%w): choose another with --data", err)
	}
	lock := flock.New(filepath.Join(dir, lockFile))
	// The wait covers the moment for which Running holds the lock.
	ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
	defer cancel()
	locked, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot lock the data folder (%w): choose another with --data", err)
	}
	if !locked {
		return fmt.Errorf("the folder %s is in use by another tipstream: stop that one, or choose another folder with --data", dir)
	}
	b.closers = append(b.closers, func() { _ = lock.Close() })
	if err := os.Remove(filepath.Join(dir, addressFile)); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// listen opens a port, which must be on loopback unless a login guards it. The flag
// is the one that chooses another.
func listen(address, flag string, guarded bool, login string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s must be host:port: %w", flag, err)
	}
	if !resolved.IP.IsLoopback() && !guarded {
		return nil, fmt.Errorf("%s %s would let anyone on the network read and write rides: use a loopback address, or set %s", flag, address, login)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s (%w): stop what uses the port, or choose another with %s", address, errors.Unwrap(err), flag)
	}
	return listener, nil
}
