package target_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/sink/target"
)

func TestANameSaysWhereAndNothingElse(t *testing.T) {
	t.Setenv("PGPORT", "")
	t.Setenv("PGDATABASE", "")
	const usual = "postgres://db:5432/fleet?table=night-shift_rides"
	for address, want := range map[string]string{
		"kafka:out":                      "kafka:out",
		"kafka:out?with=revised,settled": "kafka:out",

		"postgres://db/fleet":                                    usual,
		"postgres://fleet@db":                                    usual,
		"postgresql://me:s3cret@db:5432/fleet":                   usual,
		"postgres://me:s3%40cret#@db/fleet?sslmode=disable":      usual,
		"postgres://db/fleet?password=s3cret&sslpassword=s3cret": usual,
		"postgres://me:s3cret@[::1]:1,db:2/fleet?table=a.Rides":  "postgres://[::1]:1,db:2/fleet?table=a.Rides",
		"postgres:///fleet?host=/run/pg&table=a":                 "postgres://%2Frun%2Fpg:5432/fleet?table=a",
	} {
		targets, err := target.Parse([]string{address}, broker.Config{Name: "night-shift"}, slog.Default())
		require.NoError(t, err, address)
		assert.Equal(t, want, targets[0].Name)
		assert.NoError(t, target.CheckSyntax(want), "a name is an address")
	}
}

func TestAMistakeIsExplainedWithoutThePassword(t *testing.T) {
	for address, want := range map[string]string{
		"":                                "a sink is kafka:TOPIC or postgres://",
		"mysql://me:s3cret@db/fleet":      "a sink is kafka:TOPIC or postgres://",
		"host=db password=s3cret":         "a sink is kafka:TOPIC or postgres://",
		"kafka:":                          "a topic's name is",
		"kafka:me:s3cret@broker":          "a topic's name is",
		"kafka://me:s3cret@broker/out":    "with no host",
		"kafka:out?password=s3cret":       "?with=settled",
		"kafka:out?with=":                 "?with=settled",
		"kafka:out?with=rejects":          "?with=settled",
		"kafka:taxi.fares":                "the pipeline reads the topic taxi.fares",
		"kafka:first?with=settled":        "the sink kafka:first is given twice",
		"postgres://me:1/s3cret@db/x":     "/ as %2F",
		"postgres://me:x@s3cret@db/x":     "@ as %40",
		"postgres://db?password=@s3cret":  "@ as %40",
		"postgres://db?password=a&s3cret": "& as %26",
		"postgres://me:s3cret%zz@db/x":    "password",
		"postgres://me:s3cret/x":          "invalid port",

		"postgres://me:s3cret@db/x?sslmode=maybe":                    "sslmode",
		"postgres://me:s3cret@db/x?table=":                           "table=NAME",
		"postgres://me:s3cret@db/x?table=a.b.c":                      "table=NAME",
		"postgres://me:s3cret@db/x?table=tipstream_marks":            "table=NAME",
		"postgres://me:s3cret@db/x?table=" + strings.Repeat("a", 64): "up to 63 bytes",
	} {
		_, err := target.Parse([]string{"kafka:first", address}, broker.Config{}, slog.Default())
		require.ErrorContains(t, err, want, address)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
