package database

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/go-sql-driver/mysql"
)

var mySQL = dialect{
	scheme:     "mysql",
	locate:     locateMySQL,
	prepare:    prepareMySQL,
	openQuote:  "`",
	closeQuote: "`",
	parameter:  func(int) string { return "?" },
	kinds: map[string]kind{
		"TINYINT": exact, "SMALLINT": exact, "MEDIUMINT": exact, "INT": exact, "BIGINT": exact, "DECIMAL": exact,
		"FLOAT":     single,
		"DATE":      date,
		"DATETIME":  wallTime,
		"TIMESTAMP": utcText,
		"CHAR":      padded,
		"BIT":       bits,
		"BINARY":    binaryID, "VARBINARY": binaryID,
		"TINYBLOB": binary, "BLOB": binary, "MEDIUMBLOB": binary, "LONGBLOB": binary, "GEOMETRY": binary,
	},
	preparesStatements: true, // As text, a FLOAT has six digits, which moves a longitude by metres.
}

func locateMySQL(location *url.URL, options url.Values) (server, error) {
	user, password := takeLogin(location, options, "user", "password")
	client, err := readMyCnf()
	if err != nil {
		return server{}, err
	}
	config := mysql.NewConfig()
	config.User = cmp.Or(user, client["user"])
	config.Passwd = cmp.Or(password, client["password"], os.Getenv("MYSQL_PWD"))
	config.DBName = strings.TrimPrefix(location.Path, "/")
	config.Timeout = connectTimeout
	config.Logger = &mysql.NopLogger{}

	host := cmp.Or(location.Hostname(), "localhost")
	config.Net, config.Addr = "tcp", net.JoinHostPort(host, cmp.Or(location.Port(), "3306"))
	if socket := take(options, "socket"); socket != "" {
		config.Net, config.Addr = "unix", socket
	}
	if err := secureMySQL(config, host, take(options, "tls"), take(options, "ssl-ca")); err != nil {
		return server{}, err
	}
	if len(options) > 0 { // The driver would paste any other into a SET statement.
		return server{}, errors.New("its options can be only table, query, since, user, password, socket, tls and ssl-ca")
	}
	connector, err := mysql.NewConnector(config)
	return server{connector: connector, place: config.Addr + "/" + config.DBName, view: config.User}, err
}

// secureMySQL uses TLS where the server has it, as the mysql command does, unless it is asked for more.
func secureMySQL(config *mysql.Config, host, mode, authorityFile string) error {
	switch mode {
	case "", "preferred", "true", "skip-verify", "false":
		config.TLSConfig = cmp.Or(mode, "preferred")
	default:
		return errors.New("its tls must be true, skip-verify, preferred or false")
	}
	if authorityFile == "" {
		return nil
	}
	certificates, err := os.ReadFile(authorityFile)
	if err != nil {
		return fmt.Errorf("ssl-ca: %w", err)
	}
	config.TLS = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: host}
	if !config.TLS.RootCAs.AppendCertsFromPEM(certificates) {
		return fmt.Errorf("ssl-ca: %s holds no certificate in PEM", authorityFile)
	}
	return nil
}

var (
	myCnfGroup   = regexp.MustCompile(`^\[\s*([^\]\s]+)\s*\]`)
	myCnfSetting = regexp.MustCompile(`^(user|password)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^#]*))`)
	myCnfEscapes = strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\'`, `'`, `\s`, " ", `\t`, "\t", `\n`, "\n")
)

// readMyCnf returns the user and the password under [client] in ~/.my.cnf.
func readMyCnf() (map[string]string, error) {
	settings := map[string]string{}
	home, err := os.UserHomeDir()
	if err != nil {
		return settings, nil //nolint:nilerr // With no home there is no such file.
	}
	text, err := os.ReadFile(filepath.Join(home, ".my.cnf"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var group string
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if heading := myCnfGroup.FindStringSubmatch(line); heading != nil {
			group = heading[1]
		}
		if setting := myCnfSetting.FindStringSubmatch(line); setting != nil && strings.EqualFold(group, "client") {
			settings[setting[1]] = myCnfEscapes.Replace(cmp.Or(setting[2], setting[3], strings.TrimSpace(setting[4])))
		}
	}
	return settings, nil
}

// prepareMySQL has each TIMESTAMP sent in UTC. It comes with no offset, so in a zone whose clocks go back
// two instants would look alike.
func prepareMySQL(ctx context.Context, conn *sql.Conn) (session, error) {
	_, err := conn.ExecContext(ctx, "SET time_zone = '+00:00'")
	return session{transaction: sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}}, err
}
