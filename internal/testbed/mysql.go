//go:build integration && unix

package testbed

import (
	"database/sql"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"

	_ "github.com/go-sql-driver/mysql" // for ExecMySQL
	"github.com/stretchr/testify/require"
)

// MySQL starts Debian's MariaDB for as long as the test lasts, and returns the address of a user who
// may do anything: mysql://fleet:hunter2@127.0.0.1:PORT/fleet. Each setting is like "--sql-mode=ANSI".
func MySQL(t testing.TB, settings ...string) string {
	t.Helper()
	const program = "/usr/sbin/mariadbd"
	require.FileExists(t, program, "install Debian's mariadb-server")
	me, err := user.Current()
	require.NoError(t, err)
	folder, err := os.MkdirTemp("", "mariadb") // The path of a socket must be short.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	common := []string{
		"--no-defaults", "--user=" + me.Username, "--datadir=" + filepath.Join(folder, "data"),
		"--innodb-log-file-size=8M", "--innodb-flush-method=nosync", "--skip-name-resolve",
	}
	install := exec.CommandContext(t.Context(), "mariadb-install-db", append(common, "--skip-test-db")...)
	output, err := install.CombinedOutput()
	require.NoError(t, err, "%s", output)

	setUp := filepath.Join(folder, "set-up.sql")
	require.NoError(t, os.WriteFile(setUp, []byte(`CREATE DATABASE fleet CHARACTER SET utf8mb4;
		CREATE USER fleet@'127.0.0.1' IDENTIFIED BY 'hunter2';
		GRANT ALL ON *.* TO fleet@'127.0.0.1';`), 0o600))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := listener.Addr().(*net.TCPAddr).Port
	require.NoError(t, listener.Close())
	common = append(common, "--bind-address=127.0.0.1", fmt.Sprint("--port=", port), "--init-file="+setUp,
		"--socket="+filepath.Join(folder, "socket"), "--log-error="+filepath.Join(folder, "log"))
	server := exec.CommandContext(t.Context(), program, append(common, settings...)...)
	require.NoError(t, server.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Wait() // The end of the test kills it.
	}()
	t.Cleanup(func() { <-ended })

	address := fmt.Sprintf("mysql://fleet:hunter2@127.0.0.1:%d/fleet", port)
	Eventually(t, "MariaDB", func() bool {
		select {
		case <-ended:
			log, _ := os.ReadFile(filepath.Join(folder, "log"))
			t.Fatalf("MariaDB did not start: %s", log)
		default:
		}
		return execMySQL(t, address, "SELECT 1") == nil
	})
	return address
}

// ExecMySQL runs statements, which semicolons separate.
func ExecMySQL(t testing.TB, address, statements string) {
	t.Helper()
	require.NoError(t, execMySQL(t, address, statements))
}

func execMySQL(t testing.TB, address, statements string) error {
	location, err := url.Parse(address)
	require.NoError(t, err)
	name := fmt.Sprintf("%s@tcp(%s)%s?multiStatements=true", location.User, location.Host, location.Path)
	db, err := sql.Open("mysql", name)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.ExecContext(t.Context(), statements)
	return err
}
