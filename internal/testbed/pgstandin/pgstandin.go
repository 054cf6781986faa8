// Package pgstandin stands in for PostgreSQL in tests that must run with nothing installed. It speaks the
// protocol to the real driver, and knows only the statements that reading a table takes.
package pgstandin

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
)

// Password is the only one that a server takes.
const Password = "hunter2"

// Server holds tables in memory.
type Server struct {
	// Host is 127.0.0.1 and the port.
	Host string

	mu         sync.Mutex
	tables     map[string]table
	breakAfter int
	rowsSent   int
}

type table struct {
	columns []pgproto3.FieldDescription
	rows    [][]string
}

// Start starts a server that lasts as long as the test.
func Start(t testing.TB) *Server {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	s := &Server{Host: listener.Addr().String(), tables: map[string]table{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go s.serve(conn)
		}
	}()
	return s
}

// Address returns the address of a table.
func (s *Server) Address(table string) string {
	const options = "sslmode=disable&default_query_exec_mode=simple_protocol"
	return fmt.Sprintf("postgres://fleet:%s@%s/fleet?%s&table=%s", Password, s.Host, options, table)
}

// Set makes or replaces a table. Columns are like "id int8, began timestamp", and rows like "1,2013-01-02 15:11:48".
// An empty value is null.
func (s *Server) Set(name, columns string, rows ...string) {
	var made table
	for column := range strings.SplitSeq(columns, ", ") {
		name, typeName, _ := strings.Cut(column, " ")
		dataType, _ := pgtype.NewMap().TypeForName(typeName)
		made.columns = append(made.columns, pgproto3.FieldDescription{Name: []byte(name), DataTypeOID: dataType.OID})
	}
	for _, row := range rows {
		made.rows = append(made.rows, strings.Split(row, ","))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tables[name] = made
}

// BreakAfter closes a connection once it has sent so many rows of one result. With 0 it never does.
func (s *Server) BreakAfter(rows int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.breakAfter = rows
}

// RowsSent counts the rows of tables that have been asked for since it was last called.
func (s *Server) RowsSent() (rows int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, s.rowsSent = s.rowsSent, 0
	return rows
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	client := pgproto3.NewBackend(conn, conn)
	if !logIn(client) {
		return
	}
	for {
		client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
		_ = client.Flush() // A client that has gone is noticed next.
		message, _ := client.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok || !s.answer(client, query.String) {
			_ = client.Flush()
			return
		}
	}
}

func logIn(client *pgproto3.Backend) bool {
	if _, err := client.ReceiveStartupMessage(); err != nil {
		return false
	}
	client.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = client.Flush()
	message, _ := client.Receive()
	if given, ok := message.(*pgproto3.PasswordMessage); !ok || given.Password != Password {
		client.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28P01", Message: "password authentication failed"})
		_ = client.Flush()
		return false
	}
	client.Send(&pgproto3.AuthenticationOk{})
	client.Send(&pgproto3.ParameterStatus{Name: "standard_conforming_strings", Value: "on"})
	client.Send(&pgproto3.ParameterStatus{Name: "client_encoding", Value: "UTF8"})
	return true
}

// answer reports whether the connection goes on.
func (s *Server) answer(client *pgproto3.Backend, statement string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	result, err := s.run(statement)
	if err != nil {
		client.Send(&pgproto3.ErrorResponse{Severity: "ERROR", Code: "42000", Message: err.Error()})
		return true
	}
	if result.columns != nil {
		client.Send(&pgproto3.RowDescription{Fields: result.columns})
	}
	for sent, row := range result.rows {
		if sent > 0 && sent == s.breakAfter {
			return false
		}
		values := make([][]byte, len(row))
		for i, value := range row {
			if value != "" {
				values[i] = []byte(value)
			}
		}
		client.Send(&pgproto3.DataRow{Values: values})
	}
	client.Send(&pgproto3.CommandComplete{CommandTag: []byte("OK")})
	return true
}

var (
	selection = regexp.MustCompile(
		`^SELECT (\*|COUNT\(\*\)) FROM "(\w+)"( WHERE 1 = 0)?(?: WHERE "(\w+)" (.*?)(?: ORDER BY "\w+")?)?$`)
	literal = regexp.MustCompile(`\d[\d:.TZ-]*`)
)

func (s *Server) run(statement string) (table, error) {
	text := pgproto3.FieldDescription{DataTypeOID: pgtype.TextOID}
	parts := selection.FindStringSubmatch(statement)
	switch {
	case strings.HasPrefix(statement, "SELECT current_setting('TimeZone')"):
		return table{[]pgproto3.FieldDescription{text, text}, [][]string{{"UTC", "2"}}}, nil
	case statement == "begin isolation level repeatable read read only", statement == "rollback":
		return table{}, nil
	case parts == nil:
		return table{}, fmt.Errorf("the stand-in does not know %q", statement)
	}
	counts, name, none, column, test := parts[1] != "*", parts[2], parts[3] != "", parts[4], parts[5]
	result, exists := s.tables[name]
	switch {
	case !exists:
		return table{}, fmt.Errorf("relation %q does not exist", name)
	case none:
		result.rows = nil
	case column != "":
		result.rows = result.where(column, test)
	}
	if counts {
		return table{[]pgproto3.FieldDescription{text}, [][]string{{strconv.Itoa(len(result.rows))}}}, nil
	}
	s.rowsSent += len(result.rows)
	return result, nil
}

// where returns the rows that pass a test, in order. The column has whole numbers from 0, or times.
func (t table) where(column, test string) [][]string {
	at := slices.IndexFunc(t.columns, func(c pgproto3.FieldDescription) bool { return string(c.Name) == column })
	compare := func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b)) }
	values := literal.FindAllString(test, -1)
	for i, value := range values {
		values[i] = strings.Replace(value, "T", " ", 1)
	}
	rows := slices.DeleteFunc(slices.Clone(t.rows), func(row []string) bool {
		switch value := row[at]; {
		case value == "" || test == "IS NULL":
			return value != "" || test != "IS NULL"
		case strings.HasPrefix(test, ">="):
			return compare(value, values[0]) < 0
		default:
			return strings.HasPrefix(test, "IN") && !slices.Contains(values, value)
		}
	})
	slices.SortStableFunc(rows, func(a, b []string) int { return compare(a[at], b[at]) })
	return rows
}
