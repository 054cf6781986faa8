package testbed

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// NATS starts a nats-server on loopback with some lines of configuration, and returns its URL.
// In those lines, STORE stands for a new folder.
func NATS(t testing.TB, config string) string {
	t.Helper()
	dir := t.TempDir()
	file := filepath.Join(dir, "nats.conf")
	config = "listen: \"127.0.0.1:-1\"\n" + strings.ReplaceAll(config, "STORE", fmt.Sprintf("%q", dir))
	require.NoError(t, os.WriteFile(file, []byte(config), 0o600))
	options, err := server.ProcessConfigFile(file)
	require.NoError(t, err)
	options.NoLog, options.NoSigs = true, true
	s, err := server.NewServer(options)
	require.NoError(t, err)
	s.Start()
	t.Cleanup(func() {
		s.Shutdown()
		s.WaitForShutdown()
	})
	require.True(t, s.ReadyForConnections(time.Minute), "nats-server did not start")
	return s.ClientURL()
}

// NATSCluster starts some servers with JetStream, and returns their URLs between commas.
func NATSCluster(t testing.TB, servers int) string {
	t.Helper()
	if servers == 1 {
		return NATS(t, "jetstream { store_dir: STORE }")
	}
	var addresses, routes, urls []string
	for range servers {
		addresses = append(addresses, FreeAddress(t))
		routes = append(routes, fmt.Sprintf("%q", "nats://"+addresses[len(addresses)-1]))
	}
	for i, address := range addresses {
		urls = append(urls, NATS(t, fmt.Sprintf(`
			server_name: s%d
			jetstream { store_dir: STORE }
			cluster { name: test, listen: %q, routes: [%s] }`, i, address, strings.Join(routes, ","))))
	}
	return strings.Join(urls, ",")
}

// FreeAddress returns a port on loopback that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}
