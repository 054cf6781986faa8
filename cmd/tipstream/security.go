package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/stream/broker"
)

// secret is a value that comes from the environment or a file. It has no flag of
// its own, since every user of a machine can see a command line.
type secret struct {
	name  string
	file  *string
	value *broker.Secret
}

func (a *app) addSecret(flags *pflag.FlagSet, value *broker.Secret, name, what string) *secret {
	return a.addSecretIn(flags, value, new(string), name, what)
}

// addSecretIn is for a secret whose user must know its file, to read it again.
func (a *app) addSecretIn(flags *pflag.FlagSet, value *broker.Secret, file *string, name, what string) *secret {
	s := &secret{name: name, file: file, value: value}
	flags.StringVar(file, name+"-file", "", fmt.Sprintf("read %s from `FILE`; or set %s", what, variableOf(name)))
	a.secrets = append(a.secrets, s)
	return s
}

func (s *secret) load() (err error) {
	*s.value, err = s.read()
	return err
}

func (s *secret) read() (broker.Secret, error) {
	if *s.file == "" {
		return broker.Secret(os.Getenv(variableOf(s.name))), nil
	}
	content, err := os.ReadFile(*s.file)
	value := broker.Secret(strings.TrimRight(string(content), "\r\n"))
	if err != nil || value == "" {
		// The name is not shown, in case it is the secret itself.
		return "", fmt.Errorf("--%s-file: %w", s.name, cmp.Or(errors.Unwrap(err), errors.New("the file is empty")))
	}
	return value, nil
}

func (a *app) addSecurityFlags(flags *pflag.FlagSet) {
	kafka, nats := &a.brokers.KafkaSecurity, &a.brokers.NATSSecurity
	for name, tls := range map[string]*broker.TLS{"Kafka": &kafka.TLS, "NATS": &nats.TLS} {
		prefix := strings.ToLower(name)
		flags.BoolVar(&tls.On, prefix+"-tls", false, "reach "+name+" over TLS")
		flags.StringVar(&tls.CA, prefix+"-ca", "", "trust the authorities in the PEM `FILE` for "+name)
		flags.StringVar(&tls.Cert, prefix+"-cert", "", "show "+name+" the certificate in the PEM `FILE`")
		flags.StringVar(&tls.Key, prefix+"-key", "", "the PEM `FILE` with that certificate's key")
	}
	choiceVar(flags, &kafka.SASL, "kafka-sasl", "how to log in to Kafka (default: scram-sha-512)",
		broker.Plain, broker.SCRAM256, broker.SCRAM512, broker.OAuthBearer)
	flags.StringVar(&kafka.User, "kafka-user", "", "log in to Kafka as `USER`")
	a.addSecret(flags, &kafka.Password, "kafka-password", "that user's password")
	a.addOAuthFlags(flags, &kafka.OAuth)
	flags.StringVar(&nats.Credentials, "nats-creds", "", "log in to NATS with the credentials `FILE`")
	flags.StringVar(&nats.NKey, "nats-nkey", "", "log in to NATS with the NKey seed in `FILE`")
	a.addSecret(flags, &nats.Token, "nats-token", "a token for NATS")
	flags.StringVar(&nats.User, "nats-user", "", "log in to NATS as `USER`")
	a.addSecret(flags, &nats.Password, "nats-password", "that user's password")
}

func (a *app) addOAuthFlags(flags *pflag.FlagSet, oauth *broker.OAuth) {
	a.addSecretIn(flags, &oauth.Token, &oauth.TokenFile, "kafka-token", "an OAuth token for Kafka")
	flags.StringVar(&oauth.URL, "kafka-oauth-url", "", "get OAuth tokens for Kafka from `URL`")
	flags.StringVar(&oauth.Client, "kafka-oauth-client", "", "the `ID` of the client that asks for them")
	a.addSecret(flags, &oauth.ClientSecret, "kafka-oauth-secret", "that client's secret")
	flags.StringVar(&oauth.Scope, "kafka-oauth-scope", "", "the `SCOPE` to ask for")
	flags.StringVar(&oauth.CA, "kafka-oauth-ca", "", "trust the authorities in the PEM `FILE` for that URL")
	flags.StringSliceVar(&oauth.Extensions, "kafka-oauth-extension", nil, "send Kafka `NAME=VALUE,...` with each token")
}
