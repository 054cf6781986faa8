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
	err = transact(ctx, address, pipeline, pgx.ReadWrite, func(ctx context.Context, tx pgx.Tx, n names) (err error) {
		rides, err = forget(ctx, tx, n, driver)
		return err
	})
	if err != nil {
		return 0, err
	}
	return rides, nil
}

// CountRides counts a driver's rows in the table of a pipeline's sink. A table that does not exist has none.
func CountRides(ctx context.Context, address, pipeline string, driver event.Driver) (rides int64, err error) {
	err = transact(ctx, address, pipeline, pgx.ReadOnly, func(ctx context.Context, tx pgx.Tx, n names) error {
		if found, err := exists(ctx, tx, n.rides); !found {
			return err
		}
		statement := fmt.Sprintf("SELECT count(*) FROM %s WHERE %s", n.rides, ofDriver)
		return tx.QueryRow(ctx, statement, storable(driver.Medallion), storable(driver.License)).Scan(&rides)
	})
	return rides, err
}

// transact does some work on a sink's tables in one transaction, on a connection of its own.
func transact(
	ctx context.Context, address, pipeline string, access pgx.TxAccessMode,
	work func(context.Context, pgx.Tx, names) error,
) error {
	table, err := Parse(address, pipeline)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, forgetTimeout)
	defer cancel()
	conn, err := table.connect(ctx)
	if err != nil {
		return fmt.Errorf("%s: %w", table, err)
	}
	defer disconnect(conn)
	options := pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: access}
	err = pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error {
		n, err := table.locate(ctx, tx)
		if err != nil {
			return err
		}
		return work(ctx, tx, n)
	})
	if err != nil {
		return fmt.Errorf("%s: %w", table, err)
	}
	return nil
}

const ofDriver = "(medallion = nullif($1, '') OR hack_license = nullif($2, ''))"

func forget(ctx context.Context, tx pgx.Tx, n names, driver event.Driver) (int64, error) {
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
