package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

var postgres = dialect{
	scheme:     "postgres",
	locate:     locatePostgres,
	prepare:    preparePostgres,
	openQuote:  `"`,
	closeQuote: `"`,
	parameter:  func(number int) string { return "$" + strconv.Itoa(number) },
	kinds: map[string]kind{
		"INT2": exact, "INT4": exact, "INT8": exact, "NUMERIC": exact,
		"FLOAT4":      single,
		"MONEY":       localMoney,
		"790":         localMoney, // The driver gives the number of a type that it does not know.
		"DATE":        date,
		"TIMESTAMP":   wallTime,
		"TIMESTAMPTZ": instant,
		"BPCHAR":      padded,
		"BYTEA":       binary,
	},
}

// locatePostgres leaves PGPASSWORD, ~/.pgpass and the other settings of libpq to the driver.
func locatePostgres(location *url.URL, options url.Values) (server, error) {
	user, password := takeLogin(location, options, "user", "password")
	if user != "" {
		options.Set("user", user)
	}
	config, err := pgx.ParseConfig("postgres://" + location.Host + location.EscapedPath() + "?" + encode(options))
	if invalid, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		invalid.ConnString = "its options" // One may be the password of a key.
	}
	if err != nil {
		return server{}, err
	}
	config.Password = cmp.Or(password, config.Password)
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, connectTimeout)
	settings := config.RuntimeParams
	settings["client_encoding"] = "UTF8"
	settings["application_name"] = cmp.Or(settings["application_name"], "tipstream")
	return server{
		connector: stdlib.GetConnector(*config),
		place:     net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))) + "/" + config.Database,
		view:      strings.Join([]string{config.User, settings["search_path"], settings["options"]}, "\x00"),
	}, nil
}

// preparePostgres leaves the session's zone and currency alone, so that a query means what it does in psql.
func preparePostgres(ctx context.Context, conn *sql.Conn) (session, error) {
	s := session{transaction: sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}}
	var zone string
	const settings = "SELECT current_setting('TimeZone'), scale(0::money::numeric)"
	if err := conn.QueryRowContext(ctx, settings).Scan(&zone, &s.moneyScale); err != nil {
		return s, err
	}
	var err error
	if s.zone, err = time.LoadLocation(zone); err != nil { // It is a bare offset. An instant is the same in any zone.
		s.zone = time.UTC
	}
	return s, nil
}
