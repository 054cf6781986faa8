package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Snapshot is an input as it was at one moment.
type Snapshot struct {
	input   *Input
	session session
	tx      *sql.Tx
}

// Row is one row, which is valid until the next.
type Row struct {
	Names, Cells []string
	// Position is set if the rows are read in some [Order].
	Position string
}

// Read connects, and calls read with a snapshot. It returns nil only if the server was there to the end.
// The server's rows are taken as they come, so memory does not grow with their number.
func (in *Input) Read(ctx context.Context, read func(*Snapshot) error) error {
	err := in.read(ctx, read)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%s: %w", in.Name, err)
}

func (in *Input) read(ctx context.Context, read func(*Snapshot) error) error {
	db := sql.OpenDB(in.connector)
	defer db.Close()
	conn, err := connect(ctx, db)
	if err != nil {
		return err
	}
	defer conn.Close()
	s := &Snapshot{input: in}
	if s.session, err = in.dialect.prepare(ctx, conn); err != nil {
		return err
	}
	if s.tx, err = conn.BeginTx(ctx, &s.session.transaction); err != nil {
		return err
	}
	if err := read(s); err != nil {
		_ = s.tx.Rollback() // The connection is about to close.
		return err
	}
	// SQL Server's driver can take a closed connection for the end of the rows. This would not get through.
	if err := s.tx.Rollback(); err != nil {
		return fmt.Errorf("the connection broke, so rows may be missing: %w", err)
	}
	return nil
}

func connect(ctx context.Context, db *sql.DB) (*sql.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot connect: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return conn, nil
}

// Locks reports whether writers have to wait until the snapshot has been read.
func (s *Snapshot) Locks() bool { return s.session.locks }

// All visits every row, in no order.
func (s *Snapshot) All(ctx context.Context, visit func(*Row) error) error {
	return s.each(ctx, s.input.statement, nil, nil, visit)
}

// Describe returns the names of the columns, and the order of one of them.
func (s *Snapshot) Describe(ctx context.Context, name string) (names []string, order Order, err error) {
	rows, err := s.query(ctx, "SELECT * FROM "+s.input.from+" WHERE 1 = 0", nil)
	if err != nil {
		return nil, order, err
	}
	defer rows.Close()
	columns, err := s.columnsOf(rows)
	if err != nil {
		return nil, order, err
	}
	order, err = orderOf(columns, name)
	return namesOf(columns), order, err
}

// From visits the rows at a position and after it, in order. With "", those are all that have a position.
func (s *Snapshot) From(ctx context.Context, order Order, position string, visit func(*Row) error) error {
	if position == "" {
		return s.where(ctx, order, "IS NOT NULL", nil, visit)
	}
	return s.where(ctx, order, ">= "+s.input.dialect.parameter(1), []any{order.argument(position)}, visit)
}

// At visits the rows at some positions, in order if those are.
func (s *Snapshot) At(ctx context.Context, order Order, positions []string, visit func(*Row) error) error {
	const mostParameters = 1000 // SQL Server takes 2,100.
	for some := range slices.Chunk(positions, mostParameters) {
		parameters, arguments := make([]string, len(some)), make([]any, len(some))
		for i, position := range some {
			parameters[i], arguments[i] = s.input.dialect.parameter(i+1), order.argument(position)
		}
		if err := s.where(ctx, order, "IN ("+strings.Join(parameters, ", ")+")", arguments, visit); err != nil {
			return err
		}
	}
	return nil
}

// CountNulls counts the rows that have no position.
func (s *Snapshot) CountNulls(ctx context.Context, order Order) (count int64, err error) {
	statement := fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE %s IS NULL", s.input.from, s.input.dialect.quote(order.Column))
	err = s.tx.QueryRowContext(ctx, statement).Scan(&count)
	return count, err
}

func (s *Snapshot) where(ctx context.Context, order Order, test string, arguments []any, visit func(*Row) error) error {
	name := s.input.dialect.quote(order.Column)
	statement := fmt.Sprintf("SELECT * FROM %s WHERE %s %s ORDER BY %s", s.input.from, name, test, name)
	return s.each(ctx, statement, arguments, &order, visit)
}

func (s *Snapshot) query(ctx context.Context, statement string, arguments []any) (*sql.Rows, error) {
	if !s.input.dialect.preparesStatements {
		return s.tx.QueryContext(ctx, statement, arguments...)
	}
	prepared, err := s.tx.PrepareContext(ctx, statement) //nolint:sqlclosecheck // The transaction closes it.
	if err != nil {
		return nil, err
	}
	return prepared.QueryContext(ctx, arguments...)
}

// each runs a statement. The order may be nil.
func (s *Snapshot) each(
	ctx context.Context, statement string, arguments []any, order *Order, visit func(*Row) error,
) error {
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	rows, err := s.query(ctx, statement, arguments)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := s.columnsOf(rows)
	if err != nil {
		return err
	}
	row := Row{Names: namesOf(columns), Cells: make([]string, len(columns))}
	if order != nil && slices.Index(row.Names, order.Column) != order.index {
		return errors.New("its columns have just changed: run the command again")
	}
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}

	count := 0
	for ; rows.Next(); count++ {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		for i, value := range values {
			row.Cells[i] = s.session.cell(columns[i].kind, value)
		}
		if order != nil {
			row.Position = order.position(values[order.index], row.Cells[order.index])
		}
		if err := visit(&row); err != nil {
			abandon() // or closing would read all the rest
			return err
		}
	}
	if rows.NextResultSet() {
		return errors.New("the query gives several results: make it one SELECT")
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("reading failed after %d rows: %w", count, err)
	}
	return nil
}

type column struct {
	name, typeName string
	kind           kind
}

func (s *Snapshot) columnsOf(rows *sql.Rows) ([]column, error) {
	types, err := rows.ColumnTypes()
	columns := make([]column, len(types))
	for i, t := range types {
		typeName := strings.TrimPrefix(t.DatabaseTypeName(), "UNSIGNED ")
		columns[i] = column{t.Name(), typeName, s.input.dialect.kinds[typeName]}
	}
	return columns, err
}

func namesOf(columns []column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}
