package embedded

import (
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/tipstream/tipstream/stream/broker"
)

// KeptStreamBytes is how much of the output that is in the lake the embedded NATS keeps by default.
const KeptStreamBytes = 128 << 20

func (b *Brokers) startNATS(dir, address string, login broker.NATSSecurity) error {
	// The server opens its own port, and would report a failure only to its log.
	probe, err := listen(address, "--nats-listen", login.Token != "" || login.User != "" && login.Password != "", "TIPSTREAM_NATS_TOKEN")
	if err != nil {
		return err
	}
	bound := probe.Addr().(*net.TCPAddr)
	if err := probe.Close(); err != nil {
		return err
	}
	if _, port, _ := net.SplitHostPort(address); port == "0" {
		bound.Port = server.RANDOM_PORT
	}
	options := &server.Options{Host: bound.IP.String(), Port: bound.Port, JetStream: true, StoreDir: dir, NoSigs: true}
	// By default it stops at 75% of the space that was free at its start, however much is freed later.
	options.JetStreamMaxStore = 1 << 60
	if options.Username, options.Password = login.User, string(login.Password); login.User == "" {
		options.Authorization = string(login.Token)
	}
	s, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("starting NATS on %s: %w", dir, err)
	}
	log := natsLog{fatal: make(chan error, 1), failure: &b.failure}
	s.SetLogger(log, false, false)
	b.closers = append(b.closers, func() { s.Shutdown(); s.WaitForShutdown(); removeDeletedStreams(dir) })
	for s.Start(); !s.ReadyForConnections(100*time.Millisecond) || len(log.fatal) > 0; {
		if len(log.fatal) > 0 {
			return fmt.Errorf("starting NATS on %s: %w", dir, <-log.fatal)
		}
	}
	b.NATS = s.ClientURL()
	return nil
}

// removeDeletedStreams finishes what NATS does in the background, and a short command would leave undone.
// It has put a dot before the name of each one's folder.
func removeDeletedStreams(dir string) {
	deleted, _ := fs.Glob(os.DirFS(dir), "jetstream/*/streams/.*") // The pattern is well formed.
	for _, folder := range deleted {
		_ = os.RemoveAll(filepath.Join(dir, folder)) // The next start tries again.
	}
}

// natsLog keeps the server's first fatal error, watches for failed writes, and drops
// the rest. Whatever else goes wrong reaches the clients as errors.
type natsLog struct {
	fatal   chan error
	failure *writeFailure
}

func (natsLog) Noticef(string, ...any) {}
func (natsLog) Debugf(string, ...any)  {}
func (natsLog) Tracef(string, ...any)  {}

func (l natsLog) Warnf(format string, args ...any)  { l.failure.inspect(format, args...) }
func (l natsLog) Errorf(format string, args ...any) { l.failure.inspect(format, args...) }

func (l natsLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}
