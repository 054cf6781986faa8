package postgres

import (
	"context"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/stream/broker"
)

// transactionSettings make the server give up before we do, and let it end a session whose client has gone.
// A commit must be on disk, since the stream may then drop its rides.
const transactionSettings = `
	SET LOCAL lock_timeout = '5s';
	SET LOCAL statement_timeout = '25s';
	SET LOCAL idle_in_transaction_session_timeout = '60s';
	SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`

// evictSilentHolder ends the session that holds a lock, if it has long been waiting for its client. That is a
// worker which is frozen or cut off. The server's own timeouts miss one that stopped in the middle of a message.
const evictSilentHolder = `
	SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE locktype = 'advisory' AND granted AND datname = current_database() AND usename = session_user
		AND objsubid = 1 AND classid::bigint << 32 | objid::bigint = $1
		AND wait_event IN ('ClientRead', 'ClientWrite') AND state_change < now() - interval '5s'`

// beginExclusive starts a transaction once no other that has the same name is under way.
func beginExclusive(ctx context.Context, conn *pgx.Conn, name string) (pgx.Tx, error) {
	key := int64(xxhash.Sum64String(name) >> 1)
	for {
		tx, err := conn.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
		if err != nil {
			return nil, err
		}
		var locked bool
		if err := tx.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1)", key).Scan(&locked); err != nil {
			return nil, err
		}
		if locked {
			_, err := tx.Exec(ctx, transactionSettings)
			return tx, err
		}
		if _, err := tx.Exec(ctx, evictSilentHolder, key); err != nil {
			return nil, err
		}
		if err := tx.Rollback(ctx); err != nil {
			return nil, err
		}
		if err := broker.Pause(ctx, 50*time.Millisecond); err != nil {
			return nil, err
		}
	}
}
