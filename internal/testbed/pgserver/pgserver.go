//go:build unix

// Package pgserver runs Debian's PostgreSQL on loopback, for tests and the fault test.
package pgserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
)

// The superuser, who owns the database "postgres".
const (
	User     = "fleet"
	Password = "hunter2"
)

// Server is a database cluster in a temporary folder.
type Server struct {
	// Host is 127.0.0.1 and the port.
	Host string

	programs string
	folder   string
	settings string
	owner    syscall.SysProcAttr
}

// New makes a cluster and starts it on a free port. Each setting is like "fsync=on".
func New(settings ...string) (*Server, error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(found) == 0 {
		return nil, errors.New("install Debian's postgresql")
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s := &Server{
		Host:     fmt.Sprintf("127.0.0.1:%d", port),
		programs: filepath.Dir(found[0]),
		settings: fmt.Sprintf("-p %d -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off", port),
	}
	for _, setting := range settings {
		s.settings += " -c " + setting
	}
	if s.folder, err = os.MkdirTemp("", "postgres"); err != nil { // Another user could not enter a test's folder.
		return nil, err
	}
	for _, step := range []func() error{s.leaveRoot, s.initialize, s.Start} {
		if err := step(); err != nil {
			return nil, errors.Join(err, os.RemoveAll(s.folder))
		}
	}
	return s, nil
}

// Address returns the superuser's postgres:// address, which has a query already.
func (s *Server) Address() string { return AddressAt(s.Host) }

// AddressAt is like [Server.Address], for a proxy in front of a server.
func AddressAt(host string) string {
	return fmt.Sprintf("postgres://%s:%s@%s/postgres?sslmode=disable", User, Password, host)
}

// Start starts a server that was killed, and waits for its recovery.
func (s *Server) Start() error {
	return s.run("pg_ctl", "start", "--wait", "--log=log", "--options", s.settings)
}

// Kill ends the server as a crash would.
func (s *Server) Kill() error { return s.run("pg_ctl", "stop", "--mode=immediate") }

// Close kills the server, if it runs, and removes its data.
func (s *Server) Close() error {
	if s.run("pg_ctl", "status") == nil {
		if err := s.Kill(); err != nil {
			return err
		}
	}
	return os.RemoveAll(s.folder)
}

// leaveRoot gives the cluster to nobody, since PostgreSQL refuses to run as root.
func (s *Server) leaveRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner.Credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.folder, uid, gid)
}

func (s *Server) initialize() error {
	if err := os.WriteFile(filepath.Join(s.folder, "password"), []byte(Password), 0o644); err != nil {
		return err
	}
	return s.run("initdb", "--username="+User, "--pwfile=password", "--auth=scram-sha-256",
		"--no-sync", "--locale=C", "--encoding=UTF8")
}

func (s *Server) run(program string, args ...string) error {
	args = append(args, "--pgdata", filepath.Join(s.folder, "data"))
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.programs, program), args...)
	cmd.Dir, cmd.SysProcAttr = s.folder, &s.owner
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, output)
	}
	return nil
}

func freePort() (int, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}
