package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// The sinks of one schema share these two tables.
const (
	marksTable    = "tipstream_marks"
	setAsideTable = "tipstream_set_aside"
)

const marksColumns = `
	table_name text, stream text, shard integer, PRIMARY KEY (table_name, stream, shard),
	sequence bigint NOT NULL, stamp bigint NOT NULL,
	table_file bigint NOT NULL, witness text, witness_step bigint NOT NULL`

const setAsideColumns = `
	table_name text NOT NULL, set_aside_at timestamptz NOT NULL DEFAULT now(), cause text NOT NULL,
	id text, medallion text, hack_license text, message text NOT NULL`

// names are those of a sink's tables, with their schema, ready for SQL.
type names struct {
	rides, marks, setAside string
	// key stands for the table of rides in the other two.
	key string
}

// locate finds the table's schema: the one named, or where the search path finds the table, or else the first.
func (t *Table) locate(ctx context.Context, tx pgx.Tx) (names, error) {
	schema, name := &t.path[0], t.path[len(t.path)-1]
	if len(t.path) == 1 {
		schema = nil
		err := tx.QueryRow(ctx, `
			SELECT coalesce(max(nspname::text), current_schema())
			FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE pg_class.oid = to_regclass($1)`,
			t.path.Sanitize()).Scan(&schema)
		if err != nil {
			return names{}, err
		}
	}
	if schema == nil {
		return names{}, errors.New("the user's search_path has no schema: name one, as in table=SCHEMA.NAME")
	}
	within := func(table string) string { return pgx.Identifier{*schema, table}.Sanitize() }
	return names{within(name), within(marksTable), within(setAsideTable), name}, nil
}

// prepare makes what is missing. It changes nothing that is right, so it needs no right to make tables once they exist.
func (t *Table) prepare(ctx context.Context, conn *pgx.Conn) (names, error) {
	// Even with IF NOT EXISTS, one of two sessions that make a table at once fails.
	tx, err := beginExclusive(ctx, conn, marksTable)
	if err != nil {
		return names{}, err
	}
	n, err := t.locate(ctx, tx)
	if err != nil {
		return n, err
	}
	var rideColumns []string
	for _, c := range columns {
		rideColumns = append(rideColumns, c.quoted()+" "+c.stored.name)
	}
	rideColumns[0] += ` COLLATE "C" PRIMARY KEY`
	for _, table := range [][2]string{
		{n.rides, strings.Join(rideColumns, ", ")}, {n.marks, marksColumns}, {n.setAside, setAsideColumns},
	} {
		if err := createMissing(ctx, tx, table[0], table[1]); err != nil {
			return n, err
		}
	}
	if err := addMissingColumns(ctx, tx, n.rides); err != nil {
		return n, err
	}
	if err := checkKey(ctx, tx, n.rides); err != nil {
		return n, err
	}
	return n, tx.Commit(ctx)
}

func exists(ctx context.Context, tx pgx.Tx, table string) (found bool, err error) {
	err = tx.QueryRow(ctx, "SELECT to_regclass($1) IS NOT NULL", table).Scan(&found)
	return found, err
}

func createMissing(ctx context.Context, tx pgx.Tx, table, definition string) error {
	if found, err := exists(ctx, tx, table); found || err != nil {
		return err
	}
	if _, err := tx.Exec(ctx, fmt.Sprintf("CREATE TABLE %s (%s)", table, definition)); err != nil {
		return fmt.Errorf("cannot make the table %s: %w", table, err)
	}
	return nil
}

func addMissingColumns(ctx context.Context, tx pgx.Tx, table string) error {
	rows, _ := tx.Query(ctx, `
		SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
		WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped`, table)
	types := map[string]string{}
	var name, kind string
	if _, err := pgx.ForEachRow(rows, []any{&name, &kind}, func() error { types[name] = kind; return nil }); err != nil {
		return err
	}
	var additions []string
	for _, c := range columns {
		switch kind, found := types[c.Name]; {
		case !found:
			additions = append(additions, fmt.Sprintf("ADD COLUMN %s %s", c.quoted(), c.stored.name))
		case kind != c.stored.name:
			return fmt.Errorf("the column %s of %s is %s, and must be %s: change its type, rename it, "+
				"or name another table with table=NAME", c.Name, table, kind, c.stored.name)
		}
	}
	if len(additions) == 0 {
		return nil
	}
	if _, err := tx.Exec(ctx, fmt.Sprintf("ALTER TABLE %s %s", table, strings.Join(additions, ", "))); err != nil {
		return fmt.Errorf("cannot add columns to %s (%s): %w", table, additions[0], err)
	}
	return nil
}

func checkKey(ctx context.Context, tx pgx.Tx, table string) error {
	var unique bool
	err := tx.QueryRow(ctx, `
		SELECT count(*) > 0 FROM pg_index JOIN pg_attribute ON attrelid = indrelid AND attnum = indkey[0]
		WHERE indrelid = to_regclass($1) AND attname = 'id' AND indnkeyatts = 1
			AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL`, table).Scan(&unique)
	if err == nil && !unique {
		return fmt.Errorf("%s has no primary key or unique index on id alone: add one, "+
			"or name another table with table=NAME", table)
	}
	return err
}
