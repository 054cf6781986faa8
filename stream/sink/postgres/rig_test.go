//go:build integration && unix

package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"log"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/internal/testbed/pgserver"
	"github.com/tipstream/tipstream/internal/testbed/proxy"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

var server *pgserver.Server

func TestMain(m *testing.M) {
	var err error
	if server, err = pgserver.New(); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	if err := server.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

// rig is a database of a test's own, and a stream that has lost nothing.
type rig struct {
	t       testing.TB
	address string
	feed    sink.Feed
	logged  *bytes.Buffer
}

func newRig(t testing.TB, options ...string) *rig {
	name := "test_" + strings.ToLower(rand.Text())
	testbed.ExecPostgres(t, server.Address(), "CREATE DATABASE "+name+" "+strings.Join(options, " "))
	return &rig{
		t:       t,
		address: strings.Replace(server.Address(), "/postgres?", "/"+name+"?", 1),
		feed: sink.Feed{
			StreamID: "one", Shards: 1, Rewind: func(mark broker.Mark) (uint64, error) { return mark.Sequence, nil },
		},
		logged: new(bytes.Buffer),
	}
}

func (r *rig) open() *Sink { return r.openAt(r.address) }

func (r *rig) openAt(address string) *Sink {
	table, err := Parse(address, "taxi")
	require.NoError(r.t, err)
	s := table.Open(slog.New(slog.NewTextHandler(r.logged, nil)))
	r.t.Cleanup(s.Close)
	return s
}

func (r *rig) openBehindProxy() (*Sink, *proxy.Proxy) {
	p, err := proxy.New("127.0.0.1:0", server.Host)
	require.NoError(r.t, err)
	r.t.Cleanup(p.Close)
	return r.openAt(strings.Replace(r.address, server.Host, p.Addr(), 1)), p
}

func at(sequence uint64) broker.Mark {
	return broker.Mark{Sequence: sequence, Stamp: int64(sequence) * 10}
}

// begin returns where a sink would go on.
func (r *rig) begin(s *Sink) broker.Mark {
	r.t.Helper()
	s.End()
	mark, err := s.Begin(r.t.Context(), r.feed)
	require.NoError(r.t, err)
	return mark
}

func (r *rig) put(s *Sink, rides ...*event.Prediction) {
	r.t.Helper()
	for _, ride := range rides {
		require.NoError(r.t, s.Put(r.t.Context(), new(event.RideReceipt(event.Predicted, ride)), ride))
	}
}

func (r *rig) commit(s *Sink, through uint64, rides ...*event.Prediction) {
	r.t.Helper()
	r.begin(s)
	r.put(s, rides...)
	require.NoError(r.t, s.Commit(r.t.Context(), at(through)))
	s.End()
}

func (r *rig) exec(statements string) { testbed.ExecPostgres(r.t, r.address, statements) }

// query returns each row as psql -At would.
func (r *rig) query(sql string) (lines []string) {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.address+"&client_encoding=UTF8")
	require.NoError(r.t, err)
	defer conn.Close(context.Background())
	results, err := conn.PgConn().Exec(r.t.Context(), sql).ReadAll()
	require.NoError(r.t, err)
	for _, row := range results[0].Rows {
		lines = append(lines, string(bytes.Join(row, []byte("|"))))
	}
	return lines
}

func (r *rig) count(table string) int {
	count, _ := strconv.Atoi(r.query("SELECT count(*) FROM " + table)[0])
	return count
}

// ride returns the prediction of a ride whose medallion is its number.
func ride(number int) *event.Prediction {
	p := &event.Prediction{Settled: event.BoolOf(false), Revision: event.IntOf(0)}
	p.Trip.Medallion, p.Trip.HackLicense = strconv.Itoa(number), "L"+strconv.Itoa(number%2)
	p.ID = p.Trip.ID()
	p.Fare.Amount = event.Cents(10_00)
	return p
}

func rides(first, last int) (all []*event.Prediction) {
	for number := first; number <= last; number++ {
		all = append(all, ride(number))
	}
	return all
}
