//go:build integration && unix

package testbed

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/internal/testbed/pgserver"
)

// Postgres starts a PostgreSQL server that lasts as long as the test, and returns its superuser's address:
// postgres://fleet:hunter2@127.0.0.1:PORT/postgres?sslmode=disable. Each setting is like "wal_level=logical".
func Postgres(t testing.TB, settings ...string) string {
	t.Helper()
	server, err := pgserver.New(settings...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	return server.Address()
}

// ExecPostgres runs statements, which semicolons separate, in one transaction.
func ExecPostgres(t testing.TB, address, statements string) {
	t.Helper()
	conn, err := pgconn.Connect(t.Context(), address)
	require.NoError(t, err)
	defer conn.Close(context.Background())
	require.NoError(t, conn.Exec(t.Context(), statements).Close())
}
