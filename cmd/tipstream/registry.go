package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/event/decode/schema"
	"github.com/tipstream/tipstream/stream/broker"
)

// registryFlags say how to reach a Schema Registry.
type registryFlags struct {
	url      string
	tls      broker.TLS
	user     string
	password broker.Secret
	token    broker.Secret
	// tokenSource is read again for each request: a new schema may come long after the first token has expired.
	tokenSource *secret
}

func (a *app) addRegistryFlags(flags *pflag.FlagSet) {
	const name = "schema-registry"
	r := &a.schemaRegistry
	flags.StringVar(&r.url, name, "", "find the schemas of Avro and Protobuf records at `URL`")
	flags.StringVar(&r.tls.CA, name+"-ca", "", "trust the authorities in the PEM `FILE` for that registry")
	flags.StringVar(&r.tls.Cert, name+"-cert", "", "show that registry the certificate in the PEM `FILE`")
	flags.StringVar(&r.tls.Key, name+"-key", "", "the PEM `FILE` with that certificate's key")
	flags.StringVar(&r.user, name+"-user", "", "log in to that registry as `USER`")
	a.addSecret(flags, &r.password, name+"-password", "that user's password")
	r.tokenSource = a.addSecret(flags, &r.token, name+"-token", "a bearer token for that registry")
}

// open returns nil if no registry is named.
func (r *registryFlags) open() (*schema.Registry, error) {
	if r.url == "" {
		if r.tls != (broker.TLS{}) || r.user != "" || r.password != "" || r.token != "" {
			return nil, errors.New("its login or certificates are set, but not its URL")
		}
		return nil, nil
	}
	encryption, err := r.tls.Config()
	if err != nil {
		return nil, err
	}
	access := schema.Access{URL: r.url, User: r.user, Password: string(r.password), TLS: encryption}
	if r.token != "" {
		access.Token = func() (string, error) {
			token, err := r.tokenSource.read()
			return string(token), err
		}
	}
	return schema.NewRegistry(access)
}

// topics returns how to read the records of each side's topic.
func (a *app) topics() (topics [2]decode.Topic, err error) {
	registry, err := a.schemaRegistry.open()
	if err != nil {
		return topics, usagef("--schema-registry: %w", err)
	}
	for _, side := range event.Sides {
		topics[side] = a.file.Topics[side].Topic
		topics[side].Schemas, err = schemasOf(registry, a.file.Topics[side], side.String())
		if err != nil {
			return topics, err
		}
	}
	return topics, nil
}

// schemasOf returns nil if there is neither a registry nor a schema's file. Messages call the topic's records what.
func schemasOf(registry *schema.Registry, given config.Topic, what string) (_ decode.Schemas, err error) {
	reader := &schema.Reader{Registry: registry}
	if given.SchemaFile != "" {
		reader.File, err = schema.Open(given.Format, given.SchemaFile, given.Message)
		if err != nil {
			return nil, fmt.Errorf("the schema of %s: %w", what, err)
		}
	}
	switch {
	case reader.Registry != nil || reader.File != nil:
		return reader, nil
	case given.Format == decode.Avro || given.Format == decode.Protobuf:
		return nil, usagef("%s are in %s, which needs their schema: give --schema-registry URL, "+
			"or schema: FILE in the pipeline file", what, given.Format)
	}
	return nil, nil
}
