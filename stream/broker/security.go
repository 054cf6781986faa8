package broker

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// Secret is text that prints as stars, in logs, errors and JSON alike.
type Secret string

// Format implements [fmt.Formatter].
func (Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte("***")) }

// MarshalText implements [encoding.TextMarshaler].
func (Secret) MarshalText() ([]byte, error) { return []byte("***"), nil }

// TLS says how to encrypt a connection. Setting any field turns it on.
type TLS struct {
	On bool
	// CA is a PEM file of the authorities to trust. The default is the system's.
	CA string
	// Cert and Key are PEM files of the client's own certificate, for mutual TLS.
	Cert, Key string
}

// Config returns nil if TLS is off.
func (t TLS) Config() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		authorities, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" || t.Key != "" {
		own, err := tls.LoadX509KeyPair(t.Cert, cmp.Or(t.Key, t.Cert))
		if err != nil {
			return nil, fmt.Errorf("the client's certificate and key: %w", err)
		}
		config.Certificates = []tls.Certificate{own}
	}
	return config, nil
}

// Mechanism is a kind of SASL.
type Mechanism string

// The mechanisms by which a user can log in to Kafka.
const (
	Plain       Mechanism = "plain"
	SCRAM256    Mechanism = "scram-sha-256"
	SCRAM512    Mechanism = "scram-sha-512"
	OAuthBearer Mechanism = "oauthbearer"
)

// KafkaSecurity says how to reach a Kafka that is secured.
type KafkaSecurity struct {
	TLS TLS
	// SASL defaults to SCRAM-SHA-512 if there is a User, and to OAUTHBEARER if OAuth is set.
	SASL     Mechanism
	User     string
	Password Secret
	OAuth    OAuth
}

func (s KafkaSecurity) mechanism() (sasl.Mechanism, error) {
	byToken := s.SASL == OAuthBearer || s.OAuth.isSet()
	switch {
	case byToken && (s.User != "" || s.Password != "" || cmp.Or(s.SASL, OAuthBearer) != OAuthBearer):
		return nil, errors.New("log in with a password or with OAuth, not both")
	case byToken:
		return s.OAuth.mechanism()
	case s.User == "" && s.Password == "" && s.SASL == "":
		return nil, nil
	case s.User == "" || s.Password == "":
		return nil, errors.New("SASL needs both --kafka-user and a password, in --kafka-password-file or TIPSTREAM_KAFKA_PASSWORD")
	case s.SASL == Plain:
		return plain.Mechanism{Username: s.User, Password: string(s.Password)}, nil
	}
	mechanism, err := scram.Mechanism(map[bool]scram.Algorithm{true: scram.SHA256, false: scram.SHA512}[s.SASL == SCRAM256], s.User, string(s.Password))
	if err != nil { // which quotes the password
		return nil, errors.New("the Kafka user or password has a character that SCRAM does not allow")
	}
	return mechanism, nil
}

// NATSSecurity says how to reach a NATS that is secured. One way to log in will do.
type NATSSecurity struct {
	TLS TLS
	// Credentials is a .creds file, and NKey a file with a seed.
	Credentials, NKey string
	Token             Secret
	User              string
	Password          Secret
}

func (s NATSSecurity) options() (options []nats.Option, err error) {
	encryption, err := s.TLS.Config()
	if encryption != nil {
		options = append(options, nats.Secure(encryption))
	}
	switch {
	case err != nil:
	case s.Password != "" && s.User == "":
		err = errors.New("a password needs --nats-user")
	case s.Credentials != "":
		options = append(options, nats.UserCredentials(s.Credentials))
	case s.NKey != "":
		var option nats.Option
		option, err = nats.NkeyOptionFromSeed(s.NKey)
		options = append(options, option)
	case s.User != "":
		options = append(options, nats.UserInfo(s.User, string(s.Password)))
	case s.Token != "":
		options = append(options, nats.Token(string(s.Token)))
	}
	return options, err
}

// explain turns a failure to connect into one line with its remedy.
func explain(broker, address string, err error) error {
	flag := "--" + strings.ToLower(broker)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(strings.ToLower(err.Error()), part) })
	}
	if noToken, ok := errors.AsType[tokenError](err); ok {
		return noToken
	}
	var remedy string
	switch {
	case has("x509:"):
		return fmt.Errorf("the certificate of %s at %s is not trusted (%w): give its authority with %s-ca, and an address that it names", broker, address, rootCause(err), flag)
	case errors.Is(err, kafka.SASLAuthenticationFailed), has("authorization violation", "authentication"):
		return fmt.Errorf("%s at %s refused the credentials: check the %s-* flags and their secrets", broker, address, flag)
	case errors.Is(err, kafka.UnsupportedSASLMechanism), errors.Is(err, kafka.IllegalSASLState):
		remedy = "check --kafka-sasl"
	case errors.Is(err, kafka.TopicAuthorizationFailed):
		remedy = "grant the permissions that docs/production.md lists"
	case has("tls", "eof", "reset by peer", "secure connection", "broken pipe"):
		remedy = fmt.Sprintf("check whether it wants %[1]s-tls, %[1]s-cert, or another login", flag)
	case has("no such file", "nkey", "permission denied"):
		return fmt.Errorf("the credentials for %s: %w", broker, err)
	default:
		return fmt.Errorf("%w %s at %s (%w): start it or \"tipstream run\", or give its address with %s", ErrUnreachable, broker, address, rootCause(err), flag)
	}
	return fmt.Errorf("%s at %s refused the connection (%w): %s", broker, address, rootCause(err), remedy)
}
