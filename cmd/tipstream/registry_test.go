package main

import (
	"crypto/tls"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/stream/broker"
)

const cabSchema = `{"type":"record","name":"Cab","fields":[{"name":"id","type":"string"}]}`

func topicsOf(t *testing.T, trips config.Topic, args ...string) ([2]decode.Topic, error) {
	a := &app{}
	a.file.Topics[event.Trips] = trips
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	a.addRegistryFlags(flags)
	require.NoError(t, flags.Parse(args))
	for _, s := range a.secrets {
		require.NoError(t, s.load())
	}
	return a.topics()
}

func TestTopicsNeedTheirSchemas(t *testing.T) {
	topics, err := topicsOf(t, config.Topic{})
	require.NoError(t, err)
	assert.Equal(t, [2]decode.Topic{}, topics)

	inAvro := config.Topic{Topic: decode.Topic{Format: decode.Avro}}
	_, err = topicsOf(t, inAvro)
	assert.ErrorContains(t, err, "trips are in avro, which needs their schema")
	_, err = topicsOf(t, inAvro, "--schema-registry-user=fleet")
	assert.ErrorContains(t, err, "not its URL")

	inAvro.SchemaFile = filepath.Join(t.TempDir(), "cab.avsc")
	_, err = topicsOf(t, inAvro)
	assert.ErrorIs(t, err, os.ErrNotExist)
	require.NoError(t, os.WriteFile(inAvro.SchemaFile, []byte(cabSchema), 0o600))
	topics, err = topicsOf(t, inAvro)
	require.NoError(t, err)
	var record decode.Record
	require.NoError(t, topics[event.Trips].Schemas.Read(t.Context(), []byte("\x087A21"), &record))
	assert.Equal(t, []string{"7A21"}, record.Cells)
	assert.Nil(t, topics[event.Fares].Schemas)
}

func TestARegistryWithMutualTLSAndATokenThatChanges(t *testing.T) {
	own, authority := fixture.Certificate(t, "registry")
	client, clientAuthority := fixture.Certificate(t, "worker")
	encryption, err := broker.TLS{Cert: own, CA: clientAuthority}.Config()
	require.NoError(t, err)
	encryption.ClientCAs, encryption.ClientAuth = encryption.RootCAs, tls.RequireAndVerifyClientCert
	server := httptest.NewUnstartedServer(&standIn{schemas: []registered{{Schema: cabSchema}, {Schema: cabSchema}}})
	server.TLS, server.Config.ErrorLog = encryption, log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte("hunter3\n"), 0o600))
	open := func(flags ...string) func(id byte) error {
		flags = append(flags, "--schema-registry", server.URL, "--schema-registry-token-file", token)
		topics, err := topicsOf(t, config.Topic{}, flags...)
		require.NoError(t, err)
		return func(id byte) error {
			return topics[event.Fares].Schemas.Read(t.Context(), []byte{0, 0, 0, 0, id, 2, 'A'}, &decode.Record{})
		}
	}
	assert.ErrorContains(t, open("--schema-registry-cert", client)(1), "--schema-registry-ca")
	assert.ErrorIs(t, open("--schema-registry-ca", authority)(1), decode.ErrUnavailable)

	read := open("--schema-registry-ca", authority, "--schema-registry-cert", client)
	assert.ErrorContains(t, read(1), "401")
	require.NoError(t, os.WriteFile(token, []byte("hunter2\n"), 0o600))
	assert.NoError(t, read(2))
}
