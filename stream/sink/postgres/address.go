package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// maxNameBytes is where PostgreSQL cuts a name short, without an error.
	maxNameBytes   = 63
	connectTimeout = 10 * time.Second
)

// Table is a table of rides, and the way to its server.
type Table struct {
	config *pgx.ConnConfig
	// path is the table's name, after that of its schema if one was given.
	path pgx.Identifier
}

// IsAddress reports whether an address is meant for PostgreSQL.
func IsAddress(address string) bool {
	return strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://")
}

// CheckSyntax refuses an address of which a part of the password could be taken for a host, a
// database or an option, and so be shown. It reads no file.
func CheckSyntax(address string) error {
	_, rest, _ := strings.Cut(address, "://")
	if login, place, found := strings.Cut(rest, "@"); found {
		if strings.ContainsAny(login, "/?") || strings.Contains(place, "@") {
			return errors.New("in a user, a password or an option, write @ as %40, / as %2F and ? as %3F")
		}
		rest = place
	}
	_, options, _ := strings.Cut(rest, "?")
	for option := range strings.SplitSeq(options, "&") {
		if _, err := url.PathUnescape(option); err != nil || option != "" && strings.Count(option, "=") != 1 {
			return errors.New("its options must be like table=rides&sslmode=require: " +
				"in a value, write & as %26, = as %3D and % as %25")
		}
	}
	return nil
}

// Parse reads an address as psql would, with the PG variables and the password file. The option
// table names the table, which is otherwise called after the pipeline. No error shows a password.
func Parse(address, pipeline string) (*Table, error) {
	if err := CheckSyntax(address); err != nil {
		return nil, err
	}
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, withoutAddress(err)
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	config.DefaultQueryExecMode = pgx.QueryExecModeExec // A pooler may not keep prepared statements.
	settings := config.RuntimeParams
	settings["application_name"] = cmp.Or(settings["application_name"], "tipstream")
	settings["client_encoding"] = "UTF8"

	name, named := settings["table"]
	delete(settings, "table")
	if !named {
		name = pipeline + "_rides"
	}
	path := strings.Split(name, ".")
	if len(path) > 2 || slices.ContainsFunc(path, isBadName) || path[len(path)-1] == marksTable {
		return nil, fmt.Errorf("the table cannot be %q: name one with table=NAME or table=SCHEMA.NAME, "+
			"of up to %d bytes each", name, maxNameBytes)
	}
	return &Table{config, path}, nil
}

func isBadName(name string) bool {
	return name == "" || len(name) > maxNameBytes || strings.ContainsRune(name, 0)
}

// withoutAddress returns the reason in an error of pgx, which hides a password only as best it can.
func withoutAddress(err error) error {
	const endOfAddress = "`: "
	text := err.Error()
	if at := strings.LastIndex(text, endOfAddress); at >= 0 {
		return errors.New(text[at+len(endOfAddress):])
	}
	return errors.New("it is not like postgres://USER:PASSWORD@HOST:PORT/DATABASE")
}

// String returns the table's address with only what says where it is: no user, password or setting.
func (t *Table) String() string {
	hosts := []string{hostAndPort(t.config.Host, t.config.Port)}
	for _, other := range t.config.Fallbacks {
		hosts = append(hosts, hostAndPort(other.Host, other.Port))
	}
	return fmt.Sprintf("postgres://%s/%s?table=%s", strings.Join(slices.Compact(hosts), ","),
		url.PathEscape(cmp.Or(t.config.Database, t.config.User)), url.PathEscape(strings.Join(t.path, ".")))
}

func hostAndPort(host string, port uint16) string {
	return net.JoinHostPort(strings.ReplaceAll(host, "/", "%2F"), strconv.Itoa(int(port))) // It may be a socket's folder.
}

func (t *Table) connect(ctx context.Context) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, t.config)
	if err != nil {
		// pgx gives a line for each attempt, with TLS and without, and the last says most.
		lines := strings.Split(err.Error(), "\n")
		return nil, fmt.Errorf("cannot connect: %s", strings.TrimSpace(lines[len(lines)-1]))
	}
	return conn, nil
}

func disconnect(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed either way.
}
