//go:build integration && unix

package postgres

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/internal/testbed/proxy"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink"
)

func TestEveryColumnHoldsWhatNATSCarries(t *testing.T) {
	full := ride(1)
	for i, c := range columns[1:] {
		text := fmt.Sprint(i)
		switch c.stored {
		case realType, moneyType:
			text = fmt.Sprintf("-%d.05", i)
		case booleanType:
			text = fmt.Sprint(i%2 == 0)
		case timeType:
			text = fmt.Sprintf("2013-03-10 02:30:%02d", i) // The clocks skipped it, and a meter did not.
		case flagsType:
			text = "zero_distance far"
		case attributesType:
			text = `{"garage":"O'Hare \"3\"","fleet":"é"}`
		}
		require.NoError(t, c.Set(full, []byte(text)))
	}
	r := newRig(t)
	r.commit(r.open(), 2, full, ride(2))
	for _, want := range []*event.Prediction{full, ride(2)} {
		row := r.query(fmt.Sprintf("SELECT to_jsonb(r) FROM taxi_rides r WHERE id = '%s'", want.ID))[0]
		var got event.Prediction
		require.NoError(t, json.Unmarshal([]byte(row), &got))
		assert.JSONEq(t, string(want.AppendJSON(nil)), string(got.AppendJSON(nil)))
	}
	assert.Equal(t, []string{"10.00|numeric|timestamp without time zone|{}"}, r.query(
		"SELECT fare_amount, pg_typeof(fare_amount), pg_typeof(pickup_datetime), flags "+
			"FROM taxi_rides WHERE medallion = '2'"))
}

func TestARowOnlyGoesForward(t *testing.T) {
	steps := []struct {
		revision int64
		settled  bool
		want     string // the revision, whether it has settled, and the step that it is from
	}{
		{0, false, "0|f|0"}, {2, false, "2|f|1"}, {1, false, "2|f|1"}, {2, true, "2|t|3"}, {2, false, "2|t|3"},
		{3, false, "2|t|3"}, {3, true, "3|t|6"}, {0, true, "3|t|6"}, {3, true, "3|t|8"},
	}
	const row = "SELECT revision, settled, passenger_count FROM "
	r := newRig(t)
	oneByOne := r.open()
	var outputs []*event.Prediction
	for i, step := range steps {
		output := ride(1)
		output.Revision, output.Settled = event.IntOf(step.revision), event.BoolOf(step.settled)
		output.Trip.Passengers = event.IntOf(int64(i))
		outputs = append(outputs, output)
		r.commit(oneByOne, uint64(i+1), output)
		assert.Equal(t, []string{step.want}, r.query(row+"taxi_rides"))

		table := fmt.Sprint("together", i)
		r.commit(r.openAt(r.address+"&table="+table), 1, outputs...)
		assert.Equal(t, []string{step.want}, r.query(row+table), "in one batch")
	}
}

func TestABatchIsStoredWithItsMarkOrNotAtAll(t *testing.T) {
	r := newRig(t)
	s := r.open()
	r.commit(s, 5, rides(1, 5)...)
	r.begin(s)
	r.put(s, rides(6, chunkRides+10)...)
	assert.Less(t, len(s.waiting.rides), 10, "memory is bounded")
	assert.Equal(t, at(5), r.begin(s))
	assert.Equal(t, 5, r.count("taxi_rides"))

	r.commit(s, 9000, rides(6, chunkRides+10)...)
	assert.Equal(t, at(9000), r.begin(r.open()))
	assert.Equal(t, chunkRides+10, r.count("taxi_rides"))
}

func TestEachTableStreamAndShardHasItsOwnMark(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE SCHEMA other")
	r.commit(r.open(), 5, ride(1))
	for _, table := range []string{"second", "other.taxi_rides", `Odd%20"name%3B`} {
		s := r.openAt(r.address + "&table=" + table)
		assert.Zero(t, r.begin(s))
		r.commit(s, 7, ride(2))
	}
	assert.Equal(t, 1, r.count(`"Odd ""name;"`))
	assert.Equal(t, at(5), r.begin(r.openAt(r.address+"&table=public.taxi_rides")))
	r.feed.Shard = 1
	assert.Zero(t, r.begin(r.open()))
	r.feed.Shard, r.feed.StreamID = 0, "two"
	assert.Zero(t, r.begin(r.open()))
}

func TestADeposedOwnerWritesNothing(t *testing.T) {
	r := newRig(t)
	deposed := r.open()
	r.begin(deposed)
	r.put(deposed, ride(1))
	r.commit(r.open(), 9, ride(2))
	require.ErrorIs(t, deposed.Commit(t.Context(), at(3)), sink.ErrConflict)
	assert.Equal(t, at(9), r.begin(deposed))
	assert.Equal(t, []string{"2"}, r.query("SELECT medallion FROM taxi_rides"))
}

func TestAFrozenOwnerDoesNotHoldUpTheNext(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	frozen := r.open()
	r.begin(frozen)
	r.put(frozen, rides(1, chunkRides)...) // Its transaction is open, and has the rows locked.
	r.commit(r.open(), 9, rides(1, 2)...)
	require.Error(t, frozen.Commit(t.Context(), at(9000)))
	assert.Equal(t, at(9), r.begin(frozen))
	assert.Equal(t, 2, r.count("taxi_rides"))
}

func TestACommitWhoseReplyIsLostIsFoundByTheNextBegin(t *testing.T) {
	r := newRig(t)
	s, wire := r.openBehindProxy()
	r.begin(s)
	r.put(s, ride(1))
	wire.LoseReplies("commit\x00")
	require.Error(t, s.Commit(t.Context(), at(4)))
	wire.LoseReplies("")
	assert.Equal(t, at(4), r.begin(s))
	assert.Equal(t, 1, r.count("taxi_rides"))
}

func TestNoCallHangsOnADeadConnection(t *testing.T) {
	r := newRig(t)
	s, wire := r.openBehindProxy()
	r.begin(s)
	r.put(s, ride(1))
	wire.Set(proxy.Cut)
	s.timeout = 100 * time.Millisecond
	require.ErrorContains(t, s.Commit(t.Context(), at(4)), "PostgreSQL has not answered")
	s.End()
	_, err := s.Begin(t.Context(), r.feed)
	require.ErrorContains(t, err, "PostgreSQL has not answered")

	wire.Set(proxy.Sound)
	s.timeout = callTimeout
	assert.Zero(t, r.begin(s))
}

func TestAStreamThatLostItsTailIsReadAgain(t *testing.T) {
	r := newRig(t)
	s := r.open()
	r.commit(s, 9, rides(1, 9)...)
	r.feed.Rewind = func(mark broker.Mark) (uint64, error) {
		if mark == at(9) {
			return 6, nil
		}
		return mark.Sequence, nil
	}
	assert.Equal(t, broker.Mark{Sequence: 6}, r.begin(s))
	r.commit(s, 8, ride(9), ride(10))
	assert.Equal(t, at(8), r.begin(s))
	assert.Equal(t, 10, r.count("taxi_rides"))
}

func TestShardsMakeTheTableTogether(t *testing.T) {
	r := newRig(t)
	var shards errgroup.Group
	for shard := range 8 {
		s, feed := r.open(), r.feed
		feed.Shard = shard
		shards.Go(func() error {
			_, err := s.Begin(t.Context(), feed)
			return err
		})
	}
	require.NoError(t, shards.Wait())
}

func TestMissingColumnsAreAddedAndOthersLeftAlone(t *testing.T) {
	r := newRig(t)
	r.exec(fmt.Sprintf(`
		CREATE TABLE taxi_rides (note text NOT NULL DEFAULT 'new', id text PRIMARY KEY, fare_amount numeric);
		INSERT INTO taxi_rides VALUES ('checked', '%s', 1)`, ride(1).ID))
	s, own := r.open(), ride(1)
	own.Trip.RideID, own.Trip.Attributes = "r1", `{"fleet":"a"}`
	r.commit(s, 2, own, ride(2))
	assert.Equal(t, []string{"checked|10.00|r1|a", "new|10.00||"},
		r.query("SELECT note, fare_amount, ride_id, attributes->>'fleet' FROM taxi_rides ORDER BY medallion"))

	r.exec("ALTER TABLE taxi_rides DROP COLUMN model")
	r.begin(s)
	r.put(s, ride(3))
	require.Error(t, s.Commit(t.Context(), at(3)))
	r.commit(s, 3, ride(3))
	assert.Equal(t, 3, r.count("taxi_rides WHERE model IS NULL"))
}

func TestAnUnfitTableIsRefusedAndLeftAsItIs(t *testing.T) {
	for definition, want := range map[string]string{
		"id text PRIMARY KEY, tip_amount real": `the column tip_amount of "public"."taxi_rides" is real, and must be numeric`,
		"id text, n serial PRIMARY KEY":        "has no primary key or unique index on id",
	} {
		r := newRig(t)
		r.exec("CREATE TABLE taxi_rides (" + definition + ")")
		_, err := r.open().Begin(t.Context(), r.feed)
		require.ErrorContains(t, err, want)
		assert.Equal(t, 2, r.count("information_schema.columns WHERE table_schema = 'public'"))
	}
}

func TestAUserWhoMayOnlyWriteCanUseTablesThatExist(t *testing.T) {
	r := newRig(t)
	r.commit(r.open(), 1, ride(1))
	r.exec(`CREATE USER writer PASSWORD 'hunter2';
		GRANT SELECT, INSERT, UPDATE ON taxi_rides, tipstream_marks, tipstream_set_aside TO writer`)
	defer r.exec("DROP OWNED BY writer; DROP USER writer")
	r.commit(r.openAt(strings.Replace(r.address, "fleet:", "writer:", 1)), 2, ride(2))
	assert.Equal(t, 2, r.count("taxi_rides"))
}

func TestAMarkGoesWithItsRows(t *testing.T) {
	for statements, want := range map[string]broker.Mark{
		"DROP TABLE taxi_rides":      {},
		"TRUNCATE taxi_rides":        {},
		"DROP TABLE tipstream_marks": {},
		"DROP TABLE taxi_rides; ALTER TABLE older RENAME TO taxi_rides": {},

		"VACUUM FULL taxi_rides": at(3),
		"DELETE FROM taxi_rides": at(3),
		`CREATE TABLE restored (LIKE taxi_rides INCLUDING ALL); INSERT INTO restored TABLE taxi_rides;
			DROP TABLE taxi_rides; ALTER TABLE restored RENAME TO taxi_rides`: at(3),
	} {
		for _, restarted := range []bool{false, true} {
			r := newRig(t)
			s, revised := r.open(), ride(1)
			revised.Revision = event.IntOf(1)
			r.commit(s, 1, ride(1))
			r.exec("CREATE TABLE older (LIKE taxi_rides INCLUDING ALL); INSERT INTO older TABLE taxi_rides")
			r.commit(s, 2, revised)
			r.commit(s, 3) // with no ride of its own
			r.exec(statements)
			if restarted {
				s = r.open()
			}
			assert.Equal(t, want, r.begin(s), statements)
			assert.Equal(t, want, r.begin(s), statements)
			warned := strings.Count(r.logged.String(), "dropped, truncated")
			assert.Equal(t, want.Sequence == 0 && !strings.Contains(statements, marksTable), warned == 1, statements)
			r.commit(s, 4, ride(2))
			assert.Equal(t, at(4), r.begin(s))
		}
	}
}

func TestATruncationInTheMiddleOfABatchIsNoticed(t *testing.T) {
	r := newRig(t)
	s := r.open()
	r.commit(s, 1, ride(1))
	r.begin(s)
	r.put(s, ride(2))
	r.exec("TRUNCATE taxi_rides")
	require.ErrorIs(t, s.Commit(t.Context(), at(2)), sink.ErrConflict)
	assert.Zero(t, r.begin(s))
}

func TestAnyValueFindsAPlace(t *testing.T) {
	odd := ride(1)
	odd.Trip.Vendor, odd.Trip.CabType, odd.Flags = "a\x00b", "a\xffb", event.Flags{"a\x00"}
	odd.Trip.Attributes = event.AttributesOf(map[string]string{"k\x00": "v\x00", "plain": `\u0000`})
	odd.Fare.Amount, odd.Trip.Passengers = event.Cents(math.MinInt64), event.IntOf(math.MaxInt64)
	odd.Trip.Miles = event.FloatOf(math.Inf(1))
	require.NoError(t, odd.Trip.Pickup.Parse([]byte("0000-01-01 00:00:00")))
	require.NoError(t, odd.Trip.Dropoff.Parse([]byte("9999-12-31 23:59:59")))
	r := newRig(t)
	r.commit(r.open(), 1, odd)
	assert.Equal(t, []string{`a�b|a�b|{a�}|{"k�": "v�", "plain": "\\u0000"}`},
		r.query("SELECT vendor_id, cab_type, flags, attributes FROM taxi_rides"))
	assert.Equal(t,
		[]string{"-92233720368547758.08|9223372036854775807|Infinity|0001-01-01 00:00:00 BC|9999-12-31 23:59:59"},
		r.query("SELECT fare_amount, passenger_count, trip_distance, pickup_datetime, dropoff_datetime FROM taxi_rides"))
}

func TestARideThatTheTableRefusesIsSetAsideAndTheRestGoOn(t *testing.T) {
	r := newRig(t, "ENCODING 'LATIN1' TEMPLATE template0")
	s := r.open()
	r.begin(s)
	r.exec("ALTER TABLE taxi_rides ADD CHECK (medallion <> '7')")
	batch := rides(1, 20)
	batch[19].Trip.Vendor = "東京🚕"
	r.put(s, batch...)
	require.NoError(t, s.SetAside(t.Context(), 21, []byte("{\"medallion\":\"21\",\x00")))
	require.NoError(t, s.Commit(t.Context(), at(21)))

	assert.Equal(t, 18, r.count("taxi_rides"))
	assert.Equal(t, []string{"20", "21", "7"}, r.query("SELECT medallion FROM tipstream_set_aside ORDER BY 1"))
	assert.JSONEq(t, string(batch[19].AppendJSON(nil)),
		r.query("SELECT message FROM tipstream_set_aside WHERE medallion = '20'")[0])
	assert.Contains(t, r.logged.String(), "rides=2")
	r.exec("VACUUM FULL taxi_rides")
	assert.Equal(t, at(21), r.begin(s))
}

func TestAUsersColumnThatNoRideCanFillPausesTheSink(t *testing.T) {
	r := newRig(t)
	r.exec("CREATE TABLE taxi_rides (id text PRIMARY KEY, note text NOT NULL)")
	s := r.open()
	r.begin(s)
	r.put(s, ride(1))
	require.ErrorContains(t, s.Commit(t.Context(), at(1)), `"note"`)
	assert.Zero(t, r.begin(s))
}

func TestForget(t *testing.T) {
	r := newRig(t)
	forget := func(driver event.Driver) int64 {
		forgotten, err := Forget(t.Context(), r.address, "taxi", driver)
		require.NoError(t, err)
		return forgotten
	}
	assert.Zero(t, forget(event.Driver{Medallion: "1"}))
	assert.Zero(t, r.count("pg_tables WHERE schemaname = 'public'"))

	s := r.open()
	r.begin(s)
	r.exec("ALTER TABLE taxi_rides ADD CHECK (medallion <> '3')")
	r.commit(s, 7, rides(1, 7)...)
	assert.Zero(t, forget(event.Driver{}))
	assert.Zero(t, forget(event.Driver{Medallion: "' OR ''='"}))
	assert.EqualValues(t, 5, forget(event.Driver{Medallion: "2", License: "L1"}))
	assert.Equal(t, []string{"4", "6"}, r.query("SELECT medallion FROM taxi_rides ORDER BY 1"))
	assert.Zero(t, r.count("tipstream_set_aside"))

	r.exec("VACUUM FULL taxi_rides")
	assert.Equal(t, at(7), r.begin(s), "the last ride written was the driver's")
	r.exec("TRUNCATE taxi_rides")
	assert.Zero(t, r.begin(s))
}

func TestARefusedLoginShowsNoPassword(t *testing.T) {
	r := newRig(t)
	_, err := r.openAt(strings.Replace(r.address, "hunter2", "swordfish", 1)).Begin(t.Context(), r.feed)
	require.ErrorContains(t, err, "password authentication failed")
	assert.NotContains(t, err.Error(), "swordfish")
}
