package query

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFilesAreToldFromValues(t *testing.T) {
	for statement, want := range map[string][]string{
		`FROM 'a'`: {"a"},
		`select * from "a" x, $$b$$ join 'it''s' on c='d'`:  {"a", "b", "it's"},
		`FROM ('a' JOIN 'b' USING (id)) ORDER BY 1, 'c'`:    {"a", "b"},
		`FROM read_csv(['a', 'b'], names = ['c'], sep='d')`: {"a", "b"},
		`FROM read_parquet('a', filename = 'b'), glob('c')`: {"a", "c"},
		`SELECT 'a', 'b' FROM t WHERE c IN ('d', 'e')`:      nil,
		`FROM t JOIN u ON c IN ('a', 'b'), 'c'`:             {"c"},
		`FROM t SELECT 'a', exists(FROM 'b'), 'c'`:          {"b"},
		`SELECT trim('a' FROM 'b') IS DISTINCT FROM 'c'`:    nil,
		`FROM (VALUES ('a'), ('b'))`:                        nil,
		`SUMMARIZE 'a'; SELECT 'b'; DESCRIBE 'c'`:           {"a", "c"},
		"FROM /* 'a' */ 'b' -- , 'c'":                       {"b"},
		`COPY (FROM 'a') TO 'b'`:                            {"a"},
		`)) FROM '`:                                         nil,
	} {
		assert.Equal(t, want, Files(statement), statement)
	}
}

func TestReadsRides(t *testing.T) {
	for _, statement := range []string{
		`FROM rides`, `select 1 from "RIDES"`, `FROM 'rides'`, `FROM main.rides`, `FROM 'a.csv', rides`, `DESCRIBE rides`,
		`SELECT (SELECT count(*) FROM rides)`, `SELECT 1; COPY rides TO 'a.csv'`, `FROM query('FROM rides')`,
		`PRAGMA table_info('rides')`, `FROM information_schema.columns WHERE table_name = 'rides'`,
		Sample("", 10, nil, 1),
	} {
		assert.True(t, ReadsRides(statement), statement)
	}
	for _, statement := range []string{
		`FROM 's3://bucket/rides.csv'`, `FROM read_csv('rides/*.csv')`, `FROM 'a.csv' -- not rides`,
		`SELECT count(*) AS rides FROM 'a.csv' ORDER BY rides`, `SELECT sum(rides) FROM 'a.csv'`,
		Sample("s3://bucket/rides.csv", 10, nil, 1),
	} {
		assert.False(t, ReadsRides(statement), statement)
	}
}
