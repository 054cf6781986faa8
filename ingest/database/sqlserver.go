package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"strconv"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

var sqlServer = dialect{
	scheme:     "sqlserver",
	locate:     locateSQLServer,
	prepare:    prepareSQLServer,
	openQuote:  "[",
	closeQuote: "]",
	parameter:  func(number int) string { return "@p" + strconv.Itoa(number) },
	kinds: map[string]kind{
		"TINYINT": exact, "SMALLINT": exact, "INT": exact, "BIGINT": exact, "DECIMAL": exact,
		"REAL":          single,
		"DATE":          date,
		"TIME":          timeOfDay,
		"SMALLDATETIME": wallTime, "DATETIME": wallTime, "DATETIME2": wallTime,
		"DATETIMEOFFSET":   instant,
		"CHAR":             padded,
		"NCHAR":            padded,
		"UNIQUEIDENTIFIER": guid,
		"BINARY":           rowVersion,
		"VARBINARY":        binary, "IMAGE": binary, "GEOGRAPHY": binary, "GEOMETRY": binary, "HIERARCHYID": binary,
	},
}

// locateSQLServer takes the path for the database, as the other schemes do. The driver takes it for an
// instance, and so does this where database= is given too.
func locateSQLServer(location *url.URL, options url.Values) (server, error) {
	user, password := takeLogin(location, options, msdsn.UserID, msdsn.Password)
	if take(options, msdsn.ChangePassword) != "" {
		return server{}, errors.New("it must not change a password")
	}
	name := take(options, msdsn.Database)
	if name == "" && location.Path != "" {
		name, location.Path = location.Path[1:], ""
	}
	options.Set(msdsn.Database, name)
	options.Set(msdsn.AppName, cmp.Or(take(options, msdsn.AppName), "tipstream"))
	config, err := msdsn.Parse("sqlserver://" + location.Host + location.EscapedPath() + "?" + encode(options))
	if err != nil {
		return server{}, err
	}
	config.User = cmp.Or(user, os.Getenv("SQLCMDUSER"))
	config.Password = cmp.Or(password, os.Getenv("SQLCMDPASSWORD"))
	config.Encoding.GuidConversion = false // The cells expect the server's own order of bytes.
	return server{
		connector: mssql.NewConnectorConfig(config),
		place:     location.Host + location.Path + "/" + name,
		view:      config.User,
	}, nil
}

// prepareSQLServer finds the gentlest way to see a table as it was at one moment. SQL Server has no
// read-only transactions, but ours is always rolled back.
func prepareSQLServer(ctx context.Context, conn *sql.Conn) (s session, err error) {
	const (
		settings = "SELECT snapshot_isolation_state, is_read_committed_snapshot_on FROM sys.databases WHERE name = DB_NAME()"
		on       = 1
	)
	var snapshots int
	var statementSnapshots bool
	err = conn.QueryRowContext(ctx, settings).Scan(&snapshots, &statementSnapshots)
	switch {
	case snapshots == on:
		s.transaction.Isolation = sql.LevelSnapshot
	case statementSnapshots:
		s.transaction.Isolation = sql.LevelReadCommitted
	default: // At any lower level, a scan misses a row that moves, or reads it twice.
		s.transaction.Isolation, s.locks = sql.LevelSerializable, true
	}
	return s, err
}
