//go:build integration && unix

package postgres

import (
	"bytes"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/synthetic"
	"github.com/tipstream/tipstream/internal/testbed"
)

// commitRides is what comes in one interval at the rate that the sink must reach.
const commitRides = 10_000

// BenchmarkRides compares the sink with a plain COPY of the same rows into the same kind of table, from bytes that
// are ready to send. The sink runs twice: for rides that come settled, and for rides that settle a commit later.
// Every column but the two of a pipeline file has a value. One op is a ride.
func BenchmarkRides(b *testing.B) {
	r := newRig(b)
	r.address = testbed.Postgres(b, "fsync=on")
	settled := fullRides(b, b.N)
	report := func(unit string, work func()) float64 {
		r.exec("CHECKPOINT")
		started := time.Now()
		work()
		rate := float64(b.N) / time.Since(started).Seconds()
		b.ReportMetric(rate, unit)
		return rate
	}
	write := func(s *Sink, sequence uint64, rides []*event.Prediction, isSettled bool) {
		for _, ride := range rides {
			ride.Settled = event.BoolOf(isSettled)
		}
		r.commit(s, sequence, rides...)
	}

	once, twice := r.openAt(r.address+"&table=once"), r.openAt(r.address+"&table=twice")
	r.begin(once)
	r.begin(twice)
	sinkRate := report("sink-rides/s", func() {
		for i := 0; i < b.N; i += commitRides {
			write(once, uint64(i+1), settled[i:min(i+commitRides, b.N)], true)
		}
	})
	report("settled-later-rides/s", func() {
		for i := 0; i < b.N; i += commitRides {
			write(twice, uint64(i+1), settled[i:min(i+commitRides, b.N)], false)
			write(twice, uint64(i+2), settled[i:min(i+commitRides, b.N)], true)
		}
	})

	conn, err := pgx.Connect(b.Context(), r.address)
	require.NoError(b, err)
	defer disconnect(conn)
	r.exec("CREATE TABLE copied (LIKE once INCLUDING ALL)")
	var rows bytes.Buffer
	_, err = conn.PgConn().CopyTo(b.Context(), &rows, "COPY once TO STDOUT (FORMAT binary)")
	require.NoError(b, err)
	copyRate := report("copy-rides/s", func() {
		_, err = conn.PgConn().CopyFrom(b.Context(), &rows, "COPY copied FROM STDIN (FORMAT binary)")
		require.NoError(b, err)
	})
	b.ReportMetric(sinkRate/copyRate, "sink/copy")
	b.ReportMetric(0, "ns/op")
	for _, table := range []string{"once", "twice WHERE settled", "copied"} {
		require.Equal(b, b.N, r.count(table))
	}
}

func fullRides(b *testing.B, count int) (rides []*event.Prediction) {
	var filled event.Prediction
	texts := map[columnType]string{
		textType: "Midtown Center", wholeType: "12", realType: "3.25", moneyType: "2.50", booleanType: "false",
	}
	for _, c := range columns[1:len(event.PredictionColumns)] {
		require.NoError(b, c.Set(&filled, []byte(texts[c.stored])))
	}
	fleet := synthetic.NewFleet(1, count, event.Wall(time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC)))
	for range count {
		ride, made := filled, fleet.Next()
		ride.ID, ride.Trip.Key, ride.Trip.Dropoff = made.Trip.ID(), made.Trip.Key, made.Trip.Dropoff
		rides = append(rides, &ride)
	}
	return rides
}
