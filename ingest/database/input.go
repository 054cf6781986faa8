// Package database reads a table or a query from PostgreSQL, MySQL or SQL Server, as rows of text.
//
// It never writes. No name and no error that it gives holds a password.
package database

import (
	"crypto/sha256"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
)

// Input is a table or a query in some database.
type Input struct {
	// Name is how messages refer to it. It has no user, no password and only a digest of a query.
	Name string
	// Stem is a short name that suits a file.
	Stem string
	// Identity is the same for two addresses of the same rows, whatever their passwords.
	Identity string
	// Since is the column that the address names with since=, or "".
	Since string

	dialect   *dialect
	connector driver.Connector
	statement string // selects every row
	from      string // stands for those rows after FROM
}

// HasScheme reports whether addresses of a scheme, in lower case, name a database.
func HasScheme(scheme string) bool { return dialects[scheme] != nil }

// Parse reads an address such as postgres://reader@db.example/fleet?table=trips. It makes no connection.
func Parse(address string) (*Input, error) {
	scheme, _, _ := strings.Cut(address, "://")
	scheme = strings.ToLower(scheme)
	input, err := parse(dialects[scheme], address)
	if err != nil { // An address that cannot be read is not shown, since there is no telling where its password is.
		return nil, fmt.Errorf("a %s:// address: %w", scheme, err)
	}
	return input, nil
}

func parse(d *dialect, address string) (*Input, error) {
	if d == nil {
		return nil, errors.New("it names no database that can be read")
	}
	location, options, err := split(address)
	if err != nil {
		return nil, err
	}
	table, query := take(options, "table"), take(options, "query")
	input := &Input{dialect: d, Since: take(options, "since")}
	switch {
	case table != "" && query != "":
		err = errors.New("it names both a table and a query: give one of them")
	case table != "":
		err = input.selectTable(table)
	case query != "":
		err = input.selectQuery(query)
	default:
		err = errors.New("it does not say what to read: end it with ?table=NAME or ?query=SELECT …")
	}
	if err != nil {
		return nil, err
	}

	server, err := d.locate(location, options)
	if err != nil {
		return nil, err
	}
	place := d.scheme + "://" + server.place
	input.Name = place + "?table=" + table
	if query != "" {
		input.Name = place + "?query=" + digest(input.statement)
	}
	input.Identity = strings.Join([]string{place, server.view, input.statement}, "\x00")
	input.connector = server.connector
	return input, nil
}

var (
	errNotAURL = errors.New("it is not a valid URL, like USER:PASSWORD@HOST:PORT/DATABASE?table=NAME; " +
		"in a password, write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25")
	queryOption = regexp.MustCompile(`[?&]query=`)
	laterOption = regexp.MustCompile(`&[A-Za-z_+-]+=`)
)

// split parts an address from its options. A query with a space in it has not been percent-encoded, so
// it is all the rest of the address, as it stands.
func split(address string) (*url.URL, url.Values, error) {
	var plainQuery string
	if at := queryOption.FindStringIndex(address); at != nil && strings.ContainsFunc(address[at[1]:], unicode.IsSpace) {
		address, plainQuery = address[:at[0]], address[at[1]:]
	}
	if laterOption.MatchString(plainQuery) { // The server's error would quote it, and it may be a password.
		return nil, nil, errors.New("an option follows the query: put query= last, and write SQL's & between spaces")
	}
	location, err := url.Parse(address)
	// A password may pass for a port and a path if it has a bare slash, or for a host if it is written as for JDBC.
	if err != nil || strings.Contains(address, "#") || strings.ContainsAny(location.Host+location.Path, "@;=") {
		return nil, nil, errNotAURL
	}
	options, err := url.ParseQuery(location.RawQuery)
	if err != nil {
		return nil, nil, errNotAURL
	}
	if plainQuery != "" {
		options.Add("query", plainQuery)
	}
	for name, values := range options {
		if strings.Contains(name, "@") {
			return nil, nil, errNotAURL
		}
		if len(values) > 1 {
			return nil, nil, errors.New("it gives an option twice: each table needs an address of its own")
		}
	}
	location.RawQuery = ""
	return location, options, nil
}

// take removes an option, in any letter case, and returns its value.
func take(options url.Values, name string) (value string) {
	for other := range options {
		if strings.EqualFold(other, name) {
			value = options.Get(other)
			options.Del(other)
		}
	}
	return value
}

var (
	namePart      = regexp.MustCompile(`"(?:[^"\x00]|"")+"|[^".\x00]+`)
	qualifiedName = regexp.MustCompile(fmt.Sprintf(`^(%[1]s)(\.(%[1]s)){0,2}$`, namePart))
	unfitForAFile = regexp.MustCompile(`[^\pL\pN_.-]+`)
)

// selectTable takes a name such as trips, billing.fares or "2013.trips".
func (in *Input) selectTable(name string) error {
	if !qualifiedName.MatchString(name) {
		return errors.New(`its table must be like trips or billing.fares; put a name with a dot in double quotes`)
	}
	parts := namePart.FindAllString(name, -1)
	for i, part := range parts {
		if strings.HasPrefix(part, `"`) {
			part = strings.ReplaceAll(part[1:len(part)-1], `""`, `"`)
		}
		parts[i] = in.dialect.quote(part)
	}
	in.from = strings.Join(parts, ".")
	in.statement = "SELECT * FROM " + in.from
	in.Stem = unfitForAFile.ReplaceAllString(name, "_")
	return nil
}

var startOfAQuery = regexp.MustCompile(`(?is)^(\s|\(|--[^\n]*\n|/\*.*?\*/)*(SELECT|WITH|TABLE)\b`)

func (in *Input) selectQuery(query string) error {
	if !startOfAQuery.MatchString(query) {
		return errors.New("its query must start with SELECT or WITH")
	}
	in.statement = strings.TrimRight(strings.TrimSpace(query), ";")
	in.from = "(" + in.statement + "\n) AS q" // It may end in a comment.
	in.Stem = "query-" + digest(in.statement)
	return nil
}

// digest tells queries apart without showing them, since one may hold a secret.
func digest(query string) string {
	sum := sha256.Sum256([]byte(query))
	return fmt.Sprintf("%x", sum[:4])
}
