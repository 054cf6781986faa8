package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// ErrDiskFull means that the brokers have no space left to write in.
var ErrDiskFull = errors.New("its disk is full")

// UntilFailure returns a context that also ends when a broker fails to write, or when the brokers close.
// After a failure they must be closed: NATS refuses the stream's messages until it is started again.
func (b *Brokers) UntilFailure(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	b.closers = append(b.closers, cancel)
	go func() {
		select {
		case <-b.failure.happened:
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx
}

// Err returns the cause and the remedy once a broker has failed to write, and nil before.
func (b *Brokers) Err() error {
	select {
	case <-b.failure.happened:
		return b.failure.err
	default:
		return nil
	}
}

// writeFailure is the first write that failed. Both brokers tell the cause only to their logs.
type writeFailure struct {
	dir      string
	once     sync.Once
	err      error
	happened chan struct{}
}

// inspect looks for a failed write in a line of a broker's log.
func (f *writeFailure) inspect(format string, args ...any) {
	for _, arg := range args {
		cause, ok := arg.(error)
		if !ok {
			continue
		}
		// Of other lines only the system's own words count, since the rest may quote a client.
		onFile, ok := errors.AsType[*os.PathError](cause)
		if reportsFailedWrite(format) || ok && isDiskFull(onFile.Err) {
			f.record(cause)
		}
	}
}

func (f *writeFailure) record(cause error) {
	f.once.Do(func() {
		f.err = cannotWrite(f.dir, cause)
		close(f.happened)
	})
}

// reportsFailedWrite knows the lines of NATS and of kfake for a write that failed, whatever the cause.
func reportsFailedWrite(format string) bool {
	return strings.Contains(format, "ritical write error") || strings.HasPrefix(format, "persist ")
}

// diskFullTexts are matched as text, because NATS does not always wrap the system's error.
var diskFullTexts = []string{
	"no space left on device",
	"quota exceeded",
	"file too large",
	"not enough space on the disk", // Windows
}

func isDiskFull(err error) bool {
	return slices.ContainsFunc(diskFullTexts, func(text string) bool { return strings.Contains(err.Error(), text) })
}

func cannotWrite(dir string, cause error) error {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	if !isDiskFull(cause) {
		return fmt.Errorf("cannot write in the data folder %s (%w): mend that, and run the same command again",
			dir, cause)
	}
	const remedy = "free some space, or move the folder to a larger disk and name it with --data, " +
		"and run the same command again"
	return fmt.Errorf("cannot write in the data folder %s, because %w (%w): %s", dir, ErrDiskFull, cause, remedy)
}

// checkSpace keeps the brokers from starting on a full disk, where they could not repair their logs.
func checkSpace(dir string) error {
	const leastFreeBytes = 256 << 10
	probe := filepath.Join(dir, "space-probe")
	defer os.Remove(probe)
	return os.WriteFile(probe, make([]byte, leastFreeBytes), 0o600)
}
