package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

// place is a shard's row in the table of marks, which is zero if there is none, and the table's file as it is now.
//
// A mark holds only for the rows that it was stored with. DROP and TRUNCATE give the table another file, but so
// do VACUUM FULL and a restore. The witness tells them apart: it is the last ride written, which only those keep.
type place struct {
	broker.Mark
	markedFile, file int64
	witness          witness
}

// witness is a ride that the table has, at this step or a later one. Its id is "" if there is none.
type witness struct {
	id   string
	step int64
}

// marks reads and writes the place of one shard of one stream.
type marks struct {
	names
	feed *sink.Feed
}

const ofShard = "table_name = $1 AND stream = $2 AND shard = $3"

// args returns those of [ofShard], and then others.
func (m marks) args(others ...any) []any {
	return append([]any{m.key, m.feed.StreamID, m.feed.Shard}, others...)
}

// read gives the file 0 to a table that does not exist. One in partitions has none, and its oid stands in.
func (m marks) read(ctx context.Context, conn *pgx.Conn) (p place, err error) {
	err = conn.QueryRow(ctx, fmt.Sprintf(`
		SELECT coalesce(sequence, 0), coalesce(stamp, 0), coalesce(table_file, 0),
			coalesce(pg_relation_filenode(rides), rides::oid, 0)::bigint,
			coalesce(witness, ''), coalesce(witness_step, 0)
		FROM to_regclass($4) rides LEFT JOIN %s ON %s`, m.marks, ofShard), m.args(m.rides)...,
	).Scan(&p.Sequence, &p.Stamp, &p.markedFile, &p.file, &p.witness.id, &p.witness.step)
	return p, err
}

// lock starts the only transaction of the shard, and returns the place, which nobody can change until that ends.
func (m marks) lock(ctx context.Context, conn *pgx.Conn) (pgx.Tx, place, error) {
	tx, err := beginExclusive(ctx, conn, fmt.Sprintln(m.rides, m.feed.StreamID, m.feed.Shard))
	if err != nil {
		return nil, place{}, err
	}
	if _, err := tx.Exec(ctx, fmt.Sprintf("LOCK TABLE %s IN ROW EXCLUSIVE MODE", m.rides)); err != nil {
		return nil, place{}, err
	}
	lockMark := fmt.Sprintf("SELECT FROM %s WHERE %s FOR UPDATE", m.marks, ofShard)
	if _, err := tx.Exec(ctx, lockMark, m.args()...); err != nil {
		return nil, place{}, err
	}
	p, err := m.read(ctx, conn)
	return tx, p, err
}

func (m marks) write(ctx context.Context, tx pgx.Tx, p place) error {
	_, err := tx.Exec(ctx, fmt.Sprintf(`
		INSERT INTO %s (table_name, stream, shard, sequence, stamp, table_file, witness, witness_step)
		VALUES ($1, $2, $3, $4, $5, $6, nullif($7, ''), $8)
		ON CONFLICT (table_name, stream, shard) DO UPDATE
		SET sequence = $4, stamp = $5, table_file = $6, witness = nullif($7, ''), witness_step = $8`, m.marks),
		m.args(int64(p.Sequence), p.Stamp, p.file, p.witness.id, p.witness.step)...)
	return err
}

// verify looks for the witness in a table that has a new file. If that has gone, so has the mark.
func (m marks) verify(ctx context.Context, conn *pgx.Conn) (p place, emptied bool, err error) {
	tx, p, err := m.lock(ctx, conn)
	if err != nil {
		return p, false, err
	}
	if p.markedFile != p.file && p.witness.id != "" {
		lacks := fmt.Sprintf("SELECT count(*) = 0 FROM %s ride WHERE id = $1 AND %s >= $2", m.rides, stepIn("ride"))
		if err := tx.QueryRow(ctx, lacks, p.witness.id, p.witness.step).Scan(&emptied); err != nil {
			return p, false, err
		}
	}
	if emptied {
		p = place{file: p.file}
	}
	p.markedFile = p.file
	if err := m.write(ctx, tx, p); err != nil {
		return p, false, err
	}
	return p, emptied, tx.Commit(ctx)
}
