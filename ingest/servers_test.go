//go:build integration && unix

package ingest_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/ingest/database"
	"github.com/tipstream/tipstream/internal/testbed"
)

// server is a real one. Its zone is neither UTC nor the city's.
type server struct {
	address string // ends where an option can follow
	run     func(testing.TB, string)
	// million selects so many rows, and kill ends the connection that is reading them.
	million string
	kill    func(testing.TB)
}

func TestRealServers(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	postgresAddress := testbed.Postgres(t, "timezone=Asia/Tokyo", "datestyle=German")
	postgres := server{address: postgresAddress + "&"}
	postgres.million = "SELECT generate_series(1, 1e6), repeat('x', 100)"
	postgres.run = func(t testing.TB, statements string) { testbed.ExecPostgres(t, postgresAddress, statements) }
	postgres.kill = func(t testing.TB) {
		postgres.run(t, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'tipstream'")
	}
	mysqlAddress := testbed.MySQL(t, "--default-time-zone=+09:00", "--sql-mode=")
	mysql := server{address: mysqlAddress + "?", million: "SELECT seq, repeat('x', 100) FROM seq_1_to_1000000"}
	mysql.run = func(t testing.TB, statements string) { testbed.ExecMySQL(t, mysqlAddress, statements) }
	mysql.kill = func(t testing.TB) {
		mysql.run(t, `SELECT id INTO @id FROM information_schema.processlist WHERE info LIKE 'SELECT seq%' LIMIT 1; KILL @id`)
	}

	t.Run("postgres types", func(t *testing.T) { postgres.checkTypes(t, postgresTypes) })
	t.Run("mysql types", func(t *testing.T) { mysql.checkTypes(t, mysqlTypes) })
	t.Run("postgres since", func(t *testing.T) {
		postgres.checkSince(t, "timestamp", map[string]string{
			"bigint": "900719925474099%d", "numeric(9, 3)": "1.%d", "date": "'2013-01-0%d'",
			"timestamp": "'2013-01-02 03:04:05.00000%d'", "timestamptz": "'2013-11-03 01:30:00-0%d'",
		})
	})
	t.Run("mysql since", func(t *testing.T) {
		mysql.checkSince(t, "datetime", map[string]string{
			"bigint": "900719925474099%d", "bigint unsigned": "1844674407370955160%d", "decimal(9, 3)": "1.%d",
			"date": "'2013-01-0%d'", "datetime(6)": "'2013-01-02 03:04:05.00000%d'", "timestamp": "'2013-01-02 03:04:0%d'",
		})
	})
	for name, s := range map[string]server{"postgres": postgres, "mysql": mysql} {
		t.Run(name+" is only read", s.checkReadOnly)
		t.Run(name+" breaks", s.checkBreak)
	}
	t.Run("passwords", func(t *testing.T) {
		postgres.checkPasswords(t, "PGPASSWORD", ".pgpass", "*:*:*:fleet:hunter2\n")
		mysql.checkPasswords(t, "MYSQL_PWD", ".my.cnf", "[client]\npassword=hunter2\n")
	})

	t.Run("trips and fares from different servers", func(t *testing.T) {
		const id = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
		postgres.run(t, `CREATE SCHEMA "Old"; CREATE TABLE "Old"."a"".b" (ride_id uuid, pickup_datetime timestamptz,
				store_and_fwd_flag bool, pickup_location point, trip_duration interval);
			INSERT INTO "Old"."a"".b" VALUES ('`+id+`', '2013-11-03 06:30:00Z', true, '(-73.98,40.75)', '12 minutes')`)
		mysql.run(t, "CREATE TABLE `a``b` (ride_id binary(16), fare_amount decimal(8, 3), payment_type enum('CSH', 'CRD'));"+
			"INSERT INTO `a``b` VALUES (unhex(replace('"+id+"', '-', '')), 12.5, 'CRD')")
		got, _ := withNotes(t, decode.Mapping{JoinOn: decode.JoinKey{"ride_id"}},
			postgres.address+"table="+url.QueryEscape(`Old."a"".b"`), mysql.address+"table=a`b")
		assert.Equal(t, "2013-11-03T01:30:00-05:00 Y -73.98 720 12.50 CRD", got.column(t, "pickup_datetime",
			"store_and_fwd_flag", "pickup_longitude", "trip_time_in_secs", "fare_amount", "payment_type"))
	})
}

// Each is a type, a value in SQL, and its text.
var (
	postgresTypes = [][3]string{
		{"timestamp", "'2013-11-03 01:30:00.25'", "2013-11-03 01:30:00.25"},
		{"timestamptz", "'2013-11-03 01:30:00-05'", "2013-11-03T15:30:00+09:00"},
		{"timestamp", "'infinity'", "infinity"},
		{"date", "'2013-01-02'", "2013-01-02"},
		{"time", "'15:11:48'", "15:11:48"},
		{"numeric(20, 2)", "123456789012345678.05", "123456789012345678.05"},
		{"money", "-1234.5", "-1234.50"},
		{"real", "1.1", "1.1"},
		{"double precision", "-73.978165", "-73.978165"},
		{"bigint", "9007199254740993", "9007199254740993"},
		{"bool", "false", "false"},
		{"bit(1)", "B'1'", "1"},
		{"uuid", "'6F9619FF-8B86-D011-B42D-00C04FC964FF'", "6f9619ff-8b86-d011-b42d-00c04fc964ff"},
		{"char(6)", "'Zoë'", "Zoë"},
		{"bytea", `'\xff00'`, "ff00"},
		{"jsonb", `'{"a": 1}'`, `{"a": 1}`},
		{"int", "NULL", ""},
	}
	mysqlTypes = [][3]string{
		{"datetime(2)", "'2013-11-03 01:30:00.25'", "2013-11-03 01:30:00.25"},
		{"timestamp", "'2013-11-03 15:30:00'", "2013-11-03T06:30:00Z"},
		{"datetime", "'0000-00-00 00:00:00'", ""},
		{"timestamp", "'0000-00-00 00:00:00'", ""},
		{"date", "'0000-00-00'", ""},
		{"date", "'2013-01-02'", "2013-01-02"},
		{"time", "'15:11:48'", "15:11:48"},
		{"decimal(20, 2)", "123456789012345678.05", "123456789012345678.05"},
		{"float", "-73.978165", "-73.978165"},
		{"double", "-73.978165", "-73.978165"},
		{"bigint unsigned", "18446744073709551615", "18446744073709551615"},
		{"int(5) zerofill", "42", "42"},
		{"bool", "true", "1"},
		{"bit(1)", "b'1'", "1"},
		{"bit(1)", "b'0'", "0"},
		{"uuid", "'6F9619FF-8B86-4011-B42D-00C04FC964FF'", "6f9619ff-8b86-4011-b42d-00c04fc964ff"},
		{"char(6) character set latin1", "'Zoë'", "Zoë"},
		{"varchar(6) collate utf8mb4_bin", "'CRD'", "CRD"},
		{"json", `'{"a": 1}'`, `{"a": 1}`},
		{"blob", "x'ff00'", "ff00"},
		{"int", "NULL", ""},
	}
)

func readEach(t *testing.T, address string, visit func(*database.Row) error) error {
	input, err := database.Parse(address)
	require.NoError(t, err)
	return input.Read(t.Context(), func(s *database.Snapshot) error { return s.All(t.Context(), visit) })
}

func readCells(t *testing.T, address string) (cells []string, err error) {
	err = readEach(t, address, func(row *database.Row) error {
		cells = append(cells, row.Cells...)
		return nil
	})
	return cells, err
}

func (s server) checkTypes(t *testing.T, types [][3]string) {
	var columns, values, want []string
	for i, c := range types {
		columns, values, want = append(columns, fmt.Sprintf("c%d %s NULL", i, c[0])), append(values, c[1]), append(want, c[2])
	}
	s.run(t, fmt.Sprintf("CREATE TABLE types (%s); INSERT INTO types VALUES (%s)",
		strings.Join(columns, ", "), strings.Join(values, ", ")))
	for _, what := range []string{"table=types", "query=WITH t AS (SELECT * FROM types) SELECT * FROM t; "} {
		got, err := readCells(t, s.address+what)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

// checkSince takes, for each type of column, a format that gives a greater value for a greater digit.
func (s server) checkSince(t *testing.T, timeType string, formats map[string]string) {
	ingest.SetOverlap(t, 1)
	for typeName, format := range formats {
		s.run(t, "DROP TABLE IF EXISTS trips, fares")
		for table, own := range map[string]string{"trips": "trip_distance", "fares": "fare_amount"} {
			s.run(t, fmt.Sprintf("CREATE TABLE %s (id %s NULL, medallion text, hack_license text, pickup_datetime %s, %s int)",
				table, typeName, timeType, own))
		}
		insert := func(table string, rows ...string) {
			for _, row := range rows {
				s.run(t, fmt.Sprintf("INSERT INTO %s VALUES (%s, '%c', 'L', '2013-01-02 15:11:48', 5)",
					table, fmt.Sprintf(format, row[0]-'0'), row[1]))
			}
		}
		p := &puller{t: t, marks: t.TempDir()}
		p.addresses = []string{s.address + "table=trips", s.address + "query=SELECT * FROM fares -- all"}
		insert("trips", "1A", "2B", "3C", "4D")
		insert("fares", "1B", "2C", "3D")
		assert.Equal(t, "B B C C D D", p.pull(), typeName)
		assert.Empty(t, p.pull(), typeName)
		assert.NotContains(t, p.notes, "no longer", typeName)
		insert("trips", "4E")
		insert("fares", "3A", "4E")
		assert.Equal(t, "A A E E", p.pull(), typeName)
		assert.Empty(t, p.pull(), typeName)
		assert.NotContains(t, p.notes, "left until", typeName)
	}
}

func (s server) checkReadOnly(t *testing.T) {
	s.run(t, "CREATE TABLE kept (n int); INSERT INTO kept VALUES (1); CREATE SEQUENCE counter")
	next := "nextval('counter')"
	if strings.HasPrefix(s.address, "mysql") {
		next = "nextval(counter)"
	}
	_, err := readCells(t, s.address+"query=SELECT "+next)
	require.Error(t, err)
	assert.Regexp(t, "(?i)read.only", err.Error())
	for _, what := range []string{"query=SELECT 1; COMMIT; DELETE FROM kept", "table=kept%3B DELETE FROM kept"} {
		_, err := readCells(t, s.address+what)
		require.Error(t, err, what)
	}
	got, err := readCells(t, s.address+"table=kept")
	require.NoError(t, err)
	assert.Equal(t, []string{"1"}, got)
}

func (s server) checkBreak(t *testing.T) {
	rows := 0
	err := readEach(t, s.address+"query="+s.million, func(*database.Row) error {
		if rows++; rows == 10 {
			s.kill(t)
		}
		return nil
	})
	require.ErrorContains(t, err, fmt.Sprintf("reading failed after %d rows", rows))
}

func (s server) checkPasswords(t *testing.T, variable, file, content string) {
	_, err := readCells(t, strings.Replace(s.address, "hunter2", "hunter22", 1)+"query=SELECT 1")
	require.ErrorContains(t, err, "cannot connect")
	assert.NotContains(t, err.Error(), "hunter2")

	bare := strings.Replace(s.address, ":hunter2", "", 1) + "query=SELECT 1"
	t.Setenv(variable, "hunter2")
	_, err = readCells(t, bare)
	require.NoError(t, err)

	t.Setenv(variable, "")
	_, err = readCells(t, bare)
	require.Error(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HOME"), file), []byte(content), 0o600))
	_, err = readCells(t, bare)
	require.NoError(t, err)
}
