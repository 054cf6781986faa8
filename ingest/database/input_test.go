package database

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddressesGiveQuotedStatementsAndNamesWithNoSecret(t *testing.T) {
	const query = "SELECT a + b FROM t WHERE c LIKE '5%' AND d & 1 = 1 AND e = '#hunter2?'"
	for address, want := range map[string][2]string{
		"postgresql://me:hunter2@db:5433/fleet?sslmode=disable&table=Trips": {
			"postgres://db:5433/fleet?table=Trips", `SELECT * FROM "Trips"`,
		},
		`POSTGRES://db:1/fleet?password=hunter2&table=old."2013.""a"""`: {
			`postgres://db:1/fleet?table=old."2013.""a"""`, `SELECT * FROM "old"."2013.""a"""`,
		},
		"mysql://me:hunter2@db/fleet?table=a`%3B drop table b": {
			"mysql://db:3306/fleet?table=a`; drop table b", "SELECT * FROM `a``; drop table b`",
		},
		"sqlserver://me:hunter2@db:1433/fleet?table=dbo.a]b": {
			"sqlserver://db:1433/fleet?table=dbo.a]b", "SELECT * FROM [dbo].[a]]b]",
		},
		"sqlserver://db/EXPRESS?Database=fleet&Password=hunter2&table=a": {
			"sqlserver://db/EXPRESS/fleet?table=a", "SELECT * FROM [a]",
		},
		"mysql://db/fleet?tls=true&query=" + query + ";": {"mysql://db:3306/fleet?query=" + digest(query), query},
		"mysql://db/fleet?query=" + url.QueryEscape(query) + "&tls=true": {
			"mysql://db:3306/fleet?query=" + digest(query), query,
		},
	} {
		input, err := Parse(address)
		require.NoError(t, err, address)
		assert.Equal(t, want, [2]string{input.Name, input.statement})
		assert.NotContains(t, input.Name+input.Stem, "hunter2")
		assert.Equal(t, filepath.Base(input.Stem), input.Stem)
	}
}

func TestBadAddressesAreExplainedWithoutTheirPasswords(t *testing.T) {
	for address, want := range map[string]string{
		"postgres://me:hunter2@db/fleet":                                 "does not say what to read",
		"postgres://me:hunter2@db/fleet?table=a&query=SELECT 1":          "both a table and a query",
		"postgres://me:hunter2@db/fleet?table=a&table=b":                 "an address of its own",
		"postgres://me:hunter2@db/fleet?table=a..b":                      "must be like trips",
		"postgres://me:hunter2@db/fleet?query=DELETE FROM a":             "must start with SELECT",
		"postgres://db/fleet?query=SELECT 1&password=hunter2":            "put query= last",
		"postgres://me:hunter2%@db/fleet?table=a":                        "not a valid URL",
		"postgres://me:12/hunter2@db/fleet?table=a":                      "not a valid URL",
		"postgres://me:12#hunter2@db/fleet?table=a":                      "not a valid URL",
		"postgres://me:12?hunter2@db/fleet?x=1&table=a":                  "not a valid URL",
		"postgres://db/fleet?table=a&password=hunter2%":                  "not a valid URL",
		"postgres://db/fleet?table=a&sslpassword=hunter2&sslmode=always": "sslmode is invalid",
		"mysql://me:hunter2@tcp(db:3306)/fleet?table=a":                  "not a valid URL",
		"mysql://db/fleet?table=a&pwd=hunter2":                           "its options can be only",
		"mysql://me:hunter2@db/fleet?table=a&tls=always":                 "its tls must be",
		"mysql://me:hunter2@db/fleet?table=a&ssl-ca=input_test.go":       "holds no certificate",
		"sqlserver://db;password=hunter2?table=a":                        "not a valid URL",
		"sqlserver://db?database=fleet;password=hunter2&table=a":         "not a valid URL",
		"sqlserver://db/fleet;password=hunter2?table=a":                  "not a valid URL",
		"sqlserver://me:hunter2@db/fleet?table=a&encrypt=always":         "invalid encrypt",
		"sqlserver://db/fleet?table=a&change+password=hunter2":           "must not change a password",
	} {
		_, err := Parse(address)
		if assert.ErrorContains(t, err, want, address) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestOnlyWhatDecidesTheRowsIsInTheIdentity(t *testing.T) {
	identity := func(address string) string {
		input, err := Parse(address)
		require.NoError(t, err)
		return input.Identity
	}
	usual := identity("postgres://me:a@db:5432/fleet?table=t")
	assert.Equal(t, usual, identity("postgresql://me:b@db:5432/fleet?sslmode=require&table=t"))
	for _, other := range []string{
		"postgres://you@db:5432/fleet?table=t",
		"postgres://me@db2:5432/fleet?table=t",
		"postgres://me@db:5432/other?table=t",
		"postgres://me@db:5432/fleet?table=u",
		"postgres://me@db:5432/fleet?table=t&search_path=old",
	} {
		assert.NotEqual(t, usual, identity(other), other)
	}
}

func TestMyCnfGivesTheClientsLogin(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for text, want := range map[string]string{
		"[client]\npassword = hunter2 # the old one\n[mysqldump]\npassword=other": "hunter2",
		"[mysqld]\npassword=other\n[client]\r\npassword=\"a#b\\\"c\"\r\n":         `a#b"c`,
		"[client]\n#password=old\n": "",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(os.Getenv("HOME"), ".my.cnf"), []byte(text), 0o600))
		settings, err := readMyCnf()
		require.NoError(t, err)
		assert.Equal(t, want, settings["password"])
	}
}
