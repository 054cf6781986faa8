package database

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// script is a driver that answers every statement with one row, and notes what it was asked.
type script struct {
	driver.Connector // only Connect is called

	settings []driver.Value // the answer about the session
	typeName string
	value    driver.Value
	broken   bool // the connection has closed, though the rows seemed to end well
	asked    []string
}

func (s *script) Connect(context.Context) (driver.Conn, error) { return s, nil }
func (s *script) Close() error                                 { return nil }
func (s *script) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (s *script) Commit() error                                { return errors.ErrUnsupported }

func (s *script) BeginTx(_ context.Context, options driver.TxOptions) (driver.Tx, error) {
	s.asked = append(s.asked, fmt.Sprint(sql.IsolationLevel(options.Isolation), ", read-only ", options.ReadOnly))
	return s, nil
}

func (s *script) Rollback() error {
	if s.broken {
		return driver.ErrBadConn
	}
	return nil
}

func (s *script) Prepare(text string) (driver.Stmt, error) { return statement{s, text}, nil }

type statement struct {
	*script
	text string
}

func (statement) NumInput() int                              { return -1 }
func (statement) Exec([]driver.Value) (driver.Result, error) { return driver.ResultNoRows, nil }

func (s statement) Query(arguments []driver.Value) (driver.Rows, error) {
	if !strings.HasPrefix(s.text, "SELECT *") {
		return &oneRow{values: s.settings}, nil
	}
	s.asked = append(s.asked, fmt.Sprintf("%s %v", s.text, arguments))
	return &oneRow{typeName: s.typeName, values: []driver.Value{s.value}}, nil
}

type oneRow struct {
	typeName string
	values   []driver.Value
	read     bool
}

func (r *oneRow) Columns() []string                     { return slices.Repeat([]string{"C"}, len(r.values)) }
func (r *oneRow) ColumnTypeDatabaseTypeName(int) string { return r.typeName }
func (r *oneRow) Close() error                          { return nil }

func (r *oneRow) Next(values []driver.Value) error {
	if r.read {
		return io.EOF
	}
	r.read = true
	copy(values, r.values)
	return nil
}

func (s *script) read(t *testing.T, scheme string, read func(*Snapshot) error) error {
	input, err := Parse(scheme + "://db/fleet?table=t")
	require.NoError(t, err)
	input.connector = s
	return input.Read(t.Context(), read)
}

var usualSettings = map[string][]driver.Value{"postgres": {"Europe/Berlin", int64(2)}, "sqlserver": {int64(1), false}}

// The values are as each driver gives them.
func TestEachTypeBecomesItsText(t *testing.T) {
	const id = "6f9619ff-8b86-d011-b42d-00c04fc964ff"
	var identifier mssql.UniqueIdentifier
	require.NoError(t, identifier.Scan(id))
	onTheWire, err := identifier.Value()
	require.NoError(t, err)
	clock := time.Date(2013, 11, 3, 1, 30, 0, 3e6, time.UTC)
	zoned := time.Date(2013, 11, 3, 1, 30, 0, 0, time.FixedZone("", -5*60*60))
	for _, c := range []struct {
		scheme, typeName string
		value            driver.Value
		want             string
	}{
		{"sqlserver", "UNIQUEIDENTIFIER", onTheWire, id},
		{"sqlserver", "DATETIMEOFFSET", zoned, "2013-11-03T01:30:00-05:00"},
		{"sqlserver", "DATETIME", clock, "2013-11-03 01:30:00.003"},
		{"sqlserver", "DATE", clock, "2013-11-03"},
		{"sqlserver", "TIME", clock, "01:30:00.003"},
		{"sqlserver", "MONEY", []byte("-6.5000"), "-6.5000"},
		{"sqlserver", "DECIMAL", []byte("1.125"), "1.125"},
		{"sqlserver", "REAL", float64(float32(1.1)), "1.1"},
		{"sqlserver", "BIT", true, "true"},
		{"sqlserver", "NCHAR", "CRD  ", "CRD"},
		{"sqlserver", "INT", nil, ""},
		{"postgres", "TIMESTAMPTZ", zoned, "2013-11-03T07:30:00+01:00"},
		{"postgres", "790", "-$1,234.50", "-1234.50"},
		{"postgres", "790", "(1.234,50 €)", "-1234.50"},
		{"postgres", "790", "0,05 €", "0.05"},
		{"mysql", "TIMESTAMP", []byte("2013-11-03 06:30:00"), "2013-11-03T06:30:00Z"},
		{"mysql", "TIMESTAMP", []byte("0000-00-00 00:00:00"), ""},
		{"mysql", "DATETIME", []byte("0000-00-00 00:00:00.000"), ""},
		{"mysql", "BIT", []byte{1}, "1"},
		{"mysql", "FLOAT", float32(-73.978165), "-73.978165"},
		{"mysql", "BINARY", identifier[:], id},
		{"mysql", "BLOB", []byte{0xff, 0}, "ff00"},
	} {
		s := &script{settings: usualSettings[c.scheme], typeName: c.typeName, value: c.value}
		var got []string
		require.NoError(t, s.read(t, c.scheme, func(snapshot *Snapshot) error {
			return snapshot.All(t.Context(), func(row *Row) error {
				got = append(got, row.Cells...)
				return nil
			})
		}))
		assert.Equal(t, []string{c.want}, got, "%s %s", c.scheme, c.typeName)
	}
}

func TestSQLServerIsReadAtOneMoment(t *testing.T) {
	for want, settings := range map[string][]driver.Value{
		"Snapshot":       {int64(1), true},
		"Read Committed": {int64(0), true},
		"Serializable":   {int64(0), false},
	} {
		s := &script{settings: settings}
		require.NoError(t, s.read(t, "sqlserver", func(snapshot *Snapshot) error {
			assert.Equal(t, want == "Serializable", snapshot.Locks())
			return nil
		}))
		assert.Equal(t, []string{want + ", read-only false"}, s.asked)
	}
}

func TestSQLServerGetsItsPositionsBack(t *testing.T) {
	for _, c := range []struct {
		typeName string
		value    driver.Value
		want     string
	}{
		{"DATETIME", time.Date(2013, 1, 2, 3, 4, 10, 3e6, time.UTC), "[2013-01-02T03:04:10.003]"},
		{"DATETIMEOFFSET", time.Date(2013, 1, 2, 3, 4, 10, 0, time.FixedZone("", 3600)), "[2013-01-02T02:04:10Z]"},
		{"BINARY", []byte{0, 0, 0, 0, 0, 0, 7, 0x10}, "[[0 0 0 0 0 0 7 16]]"},
		{"DECIMAL", []byte("100.00"), "[100]"},
	} {
		s := &script{settings: usualSettings["sqlserver"], typeName: c.typeName, value: c.value}
		require.NoError(t, s.read(t, "sqlserver", func(snapshot *Snapshot) error {
			var position string
			keep := func(row *Row) error {
				position = row.Position
				return nil
			}
			_, order, err := snapshot.Describe(t.Context(), "c")
			require.NoError(t, err)
			require.NoError(t, snapshot.From(t.Context(), order, "", keep))
			require.NoError(t, snapshot.From(t.Context(), order, position, keep))
			return snapshot.At(t.Context(), order, []string{position}, keep)
		}))
		assert.Equal(t, []string{
			"SELECT * FROM [t] WHERE [C] >= @p1 ORDER BY [C] " + c.want,
			"SELECT * FROM [t] WHERE [C] IN (@p1) ORDER BY [C] " + c.want,
		}, s.asked[3:])
	}
}

func TestAClosedConnectionIsNotTheEndOfTheRows(t *testing.T) {
	s := &script{settings: usualSettings["sqlserver"], broken: true}
	err := s.read(t, "sqlserver", func(snapshot *Snapshot) error {
		return snapshot.All(t.Context(), func(*Row) error { return nil })
	})
	assert.ErrorContains(t, err, "sqlserver://db/fleet?table=t: the connection broke")
}
