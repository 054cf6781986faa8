package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"net/url"
	"strings"
	"time"
)

// connectTimeout is how long a server may take to let us in.
const connectTimeout = 30 * time.Second

// dialect is what differs between the kinds of database.
type dialect struct {
	scheme string
	// locate reads an address and the environment. Its errors hold no password.
	locate func(location *url.URL, options url.Values) (server, error)
	// prepare readies a new connection, and says how to read from it.
	prepare func(context.Context, *sql.Conn) (session, error)

	openQuote, closeQuote string
	parameter             func(number int) string // from 1
	// kinds has the types that are more than text, under the driver's names for them.
	kinds map[string]kind
	// preparesStatements is set where only a prepared statement gives exact values.
	preparesStatements bool
}

var dialects = map[string]*dialect{
	"postgres":   &postgres,
	"postgresql": &postgres,
	"mysql":      &mySQL,
	"sqlserver":  &sqlServer,
}

// server is where an address leads.
type server struct {
	connector driver.Connector
	place     string // the host and the database
	view      string // what else decides which rows a name gives, such as the user
}

// session is what a connection has said of itself.
type session struct {
	transaction sql.TxOptions
	zone        *time.Location // in which it shows instants, or nil if each has its own
	moneyScale  int            // the digits after the point of PostgreSQL's money
	locks       bool           // reading makes writers wait
}

func (d *dialect) quote(name string) string {
	return d.openQuote + strings.ReplaceAll(name, d.closeQuote, d.closeQuote+d.closeQuote) + d.closeQuote
}

// takeLogin removes the user and the password from an address, or from the options of these names.
func takeLogin(location *url.URL, options url.Values, userOption, passwordOption string) (user, password string) {
	user, password = take(options, userOption), take(options, passwordOption)
	if user == "" {
		user = location.User.Username()
	}
	if password == "" {
		password, _ = location.User.Password()
	}
	location.User = nil
	return user, password
}

// encode writes a space as %20, which every driver reads.
func encode(options url.Values) string { return strings.ReplaceAll(options.Encode(), "+", "%20") }
