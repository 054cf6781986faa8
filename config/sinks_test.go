package config_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/config"
)

func TestSinksAreListedAndLeaveTheDigestAlone(t *testing.T) {
	const database = "postgres://me:s3cret@db/fleet?sslrootcert=/on/the/workers.pem"
	without, err := config.Load(write(t, example))
	require.NoError(t, err)
	for text, want := range map[string][]string{
		"sinks:":           nil,
		"sinks: kafka:out": {"kafka:out"},
		"sinks:\n  - kafka:out?with=settled,revised\n  - " + database: {"kafka:out?with=settled,revised", database},
	} {
		file, err := config.Load(write(t, example+text))
		require.NoError(t, err)
		assert.Equal(t, want, file.Sinks)
		assert.Equal(t, without.Digest(), file.Digest())
	}
}

func TestAMistakeInASinkHasItsLineAndNoPassword(t *testing.T) {
	for text, want := range map[string]string{
		"sinks:\n  - kafka:out\n  - mysql://me:s3cret@db": ":3: sinks: a sink is kafka:TOPIC or postgres://",
		"sinks:\n  - postgres://me:a/s3cret@db":           ":2: sinks: in a user, a password or an option",
		"sinks:\n  - kafka: out":                          "with no space after the colon",
		"sinks:\n  postgres://me:s3cret@db: rides":        ":2: sinks: expected a list of addresses",
		"sink: postgres://me:s3cret@db":                   "sinks",
		"sinks:\n  - 'postgres://me:s3cret@db":            "not YAML",
	} {
		_, err := config.Load(write(t, text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}
