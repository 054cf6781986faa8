package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/tipstream/tipstream/event"
)

// write puts rides in the table. If it refuses a value, the ride that has it is found by halving, and set aside.
func (s *Sink) write(ctx context.Context, rides []event.Prediction) error {
	var refusal *pgconn.PgError
	err := s.call(ctx, func(ctx context.Context) (err error) {
		refusal, err = s.try(ctx, rides)
		return err
	})
	last := &rides[len(rides)-1]
	switch {
	case err != nil:
		return err
	case refusal == nil:
		s.witness = witness{last.ID.String(), stepOf(last)}
		return nil
	case len(rides) == 1:
		s.refused++
		return s.call(ctx, func(ctx context.Context) error {
			return s.setAside(ctx, refusal.Message, last.AppendJSON(nil))
		})
	}
	if err := s.write(ctx, rides[:len(rides)/2]); err != nil {
		return err
	}
	return s.write(ctx, rides[len(rides)/2:])
}

// try writes all of some rides, or else none, and leaves the transaction fit to go on after a refusal.
func (s *Sink) try(ctx context.Context, rides []event.Prediction) (refusal *pgconn.PgError, err error) {
	if _, err := s.tx.Exec(ctx, "SAVEPOINT rides"); err != nil {
		return nil, err
	}
	err = s.waiting.write(ctx, s.tx, s.upsert, rides)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && isOfOneRide(refusal) {
		_, err := s.tx.Exec(ctx, "ROLLBACK TO rides; RELEASE rides")
		return refusal, err
	} else if err != nil {
		return nil, err
	}
	_, err = s.tx.Exec(ctx, "RELEASE rides")
	return nil, err
}

// isOfOneRide reports whether an error is about a value: one that the database's encoding lacks, say,
// or that breaks a user's constraint. Any other pauses the sink.
func isOfOneRide(err *pgconn.PgError) bool {
	const dataException, constraintViolation, notNullViolation, limitExceeded = "22", "23", "23502", "54000"
	if err.Code == notNullViolation { // A user's own column with no default refuses every ride.
		return isOurs(err.ColumnName)
	}
	return strings.HasPrefix(err.Code, dataException) || strings.HasPrefix(err.Code, constraintViolation) ||
		err.Code == limitExceeded
}

// setAside keeps a message, with what [Forget] needs to find it.
func (s *Sink) setAside(ctx context.Context, cause string, message []byte) error {
	found := map[string]string{}
	_ = jx.DecodeBytes(message).Obj(func(d *jx.Decoder, name string) (err error) { // It may be broken anywhere.
		if d.Next() != jx.String {
			return d.Skip()
		}
		found[name], err = d.Str()
		return err
	})
	_, err := s.tx.Exec(ctx, fmt.Sprintf(`
		INSERT INTO %s (table_name, cause, id, medallion, hack_license, message)
		VALUES ($1, $2, nullif($3, ''), nullif($4, ''), nullif($5, ''), $6)`, s.marks.setAside),
		s.marks.key, inASCII(cause), inASCII(found["id"]), inASCII(found["medallion"]), inASCII(found["hack_license"]),
		inASCII(string(message)))
	return err
}

// inASCII escapes other characters as JSON does, so that a database of any encoding takes a text.
func inASCII(text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if unit == 0 || unit >= utf8.RuneSelf {
			b = fmt.Appendf(b, `\u%04x`, unit)
		} else {
			b = append(b, byte(unit))
		}
	}
	return string(b)
}
