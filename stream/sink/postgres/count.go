package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/event"
)

// CountRides counts a driver's rows in the table of a pipeline's sink. A table that does not exist has none.
func CountRides(ctx context.Context, address, pipeline string, driver event.Driver) (rides int64, err error) {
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
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		n, err := table.locate(ctx, tx)
		if err != nil {
			return err
		}
		if found, err := exists(ctx, tx, n.rides); !found {
			return err
		}
		statement := fmt.Sprintf("SELECT count(*) FROM %s WHERE %s", n.rides, ofDriver)
		return tx.QueryRow(ctx, statement, storable(driver.Medallion), storable(driver.License)).Scan(&rides)
	})
	if err != nil {
		return 0, fmt.Errorf("%s: %w", table, err)
	}
	return rides, nil
}
