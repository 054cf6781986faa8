package postgres

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/event"
)

// forgetTimeout allows for reading all of a large table, which has no index on drivers.
const forgetTimeout = time.Hour

// Forget deletes a driver's rides from the table of a pipeline's sink, with any that were set aside, and returns
// how many there were. A table that does not exist has none.
func Forget(ctx context.Context, address, pipeline string, driver event.Driver) (rides int64, err error) {
	table, err := Parse(address, pipeline)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, forgetTimeout)
	defer cancel()
	conn, err := table.connect(ctx)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", table, err)
	}
	defer disconnect(conn)
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) (err error) {
		rides, err = table.forget(ctx, tx, driver)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", table, err)
	}
	return rides, nil
}

const ofDriver = "(medallion = nullif($1, '') OR hack_license = nullif($2, ''))"

func (t *Table) forget(ctx context.Context, tx pgx.Tx, driver event.Driver) (int64, error) {
	n, err := t.locate(ctx, tx)
	if err != nil {
		return 0, err
	}
	rides, err := changeIfExists(ctx, tx, n.rides, "DELETE FROM %s WHERE "+ofDriver+" RETURNING id",
		storable(driver.Medallion), storable(driver.License))
	if err != nil {
		return 0, err
	}
	if len(rides) > 0 {
		if err := replaceWitnesses(ctx, tx, n, rides); err != nil {
			return 0, err
		}
	}
	setAside, err := changeIfExists(ctx, tx, n.setAside,
		"DELETE FROM %s WHERE "+ofDriver+" AND table_name = $3 RETURNING coalesce(id, cause)",
		inASCII(driver.Medallion), inASCII(driver.License), n.key)
	rides = append(rides, setAside...)
	slices.Sort(rides)
	return int64(len(slices.Compact(rides))), err
}

// changeIfExists runs a statement on a table, and returns the texts that it does.
func changeIfExists(ctx context.Context, tx pgx.Tx, table, statement string, args ...any) ([]string, error) {
	if found, err := exists(ctx, tx, table); !found {
		return nil, err
	}
	rows, _ := tx.Query(ctx, fmt.Sprintf(statement, table), args...)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// replaceWitnesses keeps the VACUUM FULL that may follow a deletion from looking like a TRUNCATE.
func replaceWitnesses(ctx context.Context, tx pgx.Tx, n names, deleted []string) error {
	if found, err := exists(ctx, tx, n.marks); !found {
		return err
	}
	_, err := tx.Exec(ctx, fmt.Sprintf(`
		UPDATE %s SET witness = (SELECT id FROM %s LIMIT 1), witness_step = 0
		WHERE table_name = $1 AND witness = ANY($2::text[])`, n.marks, n.rides), n.key, deleted)
	return err
}
