package storage

import (
	"testing"
	"time"
)

// SetLink replaces os.Link for one test.
func SetLink(t *testing.T, replacement func(from, to string) error) {
	usual := link
	link = replacement
	t.Cleanup(func() { link = usual })
}

// SetStallTimeout changes, for one test, how long a request may make no progress.
func SetStallTimeout(t *testing.T, timeout time.Duration) {
	usual := stallTimeout
	stallTimeout = timeout
	t.Cleanup(func() { stallTimeout = usual })
}
