package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/config/inspect"
	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
)

// produce makes a topic, and sends it one record as any producer would.
func produce(t *testing.T, kafka []string, topic string, value []byte) {
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka...))
	require.NoError(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, topic)
	require.NoError(t, err)
	require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: value}).FirstErr())
}

func TestYourOwnData(t *testing.T) {
	const page = "docs/own-data.md"
	s := newShell(t)
	kafka := testbed.Embedded(t).Kafka
	s.env = append(s.env, "TIPSTREAM_KAFKA="+kafka[0])
	content, err := os.ReadFile(filepath.Join(fixture.Root(), page))
	require.NoError(t, err)
	text := string(content)
	// This stands in for kcat.
	for _, sent := range regexp.MustCompile(`echo '(.*)' \| kcat .* -t (\S+)`).FindAllStringSubmatch(text, -1) {
		produce(t, kafka, sent[2], []byte(sent[1]))
	}

	output := s.follow(page)
	assert.Regexp(t, `"medallion":"7A21".*"pickup_datetime":"2025-02-03 18:30:00".*"fare_amount":31.50.*`+
		`"predicted_tip":\d.*"ride_id":"r-1001","attributes":\{"long":"true"\}`, output)
	files := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(text, -1)
	require.Len(t, files, 2)
	assert.Contains(t, s.read("tipstream.yaml"), files[0][1])

	s.write("whole.yaml", files[1][1])
	s.write("garages.csv", "medallion,name\n7A21,Loop\n")
	for _, source := range decodeLines[inspect.Report](t, s.ok("inspect", "--config=whole.yaml"))[0].Sources {
		assert.Equal(t, 1, source.Readable, source.Name)
	}
	for _, function := range formula.Functions() {
		assert.Contains(t, text, "`"+function+"`")
	}
}

func TestInspectChangesNothingAndShowsTextAsText(t *testing.T) {
	s := newShell(t)
	s.write("rides.csv", "started,price,\x1b[2Jnote\n2025-02-03 18:30:00,9,\x1b[31m\n2025-02-03 18:30:00,free,\n")
	shown := s.ok("inspect", "rides.csv", "--format=table")
	assert.NotContains(t, shown, "\x1b")
	assert.Contains(t, shown, "Missing: pickup_datetime, fare_amount.\n")
	assert.Regexp(t, `\\x1b\[2Jnote +\\x1b\[31m\n`, shown)
	assert.Contains(t, shown, "With the pipeline file below: 1 of 2 records can be read.\n")
	assert.Contains(t, shown, "    fare_amount: price # a guess\n")
	made, err := os.ReadDir(s.dir)
	require.NoError(t, err)
	assert.Len(t, made, 1)

	s.ok("inspect", "rides.csv", "--out=tipstream.yaml")
	assert.Contains(t, s.fails(exitFailure, "inspect", "rides.csv", "--out=tipstream.yaml"), "exists")
	assert.Contains(t, s.ok("convert", "rides.csv", "--config=tipstream.yaml"), `"fare_amount":9.00`)
	assert.Contains(t, s.fails(exitUsage, "inspect", "rides.csv", "--topic=a"), "not both")

	require.NoError(t, os.Mkdir(s.path("folder"), 0o700))
	s.write("folder/part.csv", s.read("rides.csv"))
	assert.Contains(t, s.ok("inspect", "folder"), "fare_amount: price")
}

func TestInspectAvroThroughARegistry(t *testing.T) {
	s := newShell(t)
	kafka := testbed.Embedded(t).Kafka
	s.env = append(s.env, "TIPSTREAM_KAFKA="+kafka[0], "TIPSTREAM_SCHEMA_REGISTRY_TOKEN=hunter2")
	registry := httptest.NewServer(&standIn{schemas: []registered{{Schema: `{"type":"record","name":"Ride","fields":[
		{"name":"began","type":"string"},{"name":"cents","type":"int"}]}`}}})
	defer registry.Close()
	produce(t, kafka, "rides", []byte("\x00\x00\x00\x00\x01\x262025-02-03 18:30:00\x64"))

	command := []string{"inspect", "--topic=rides", "--schema-registry", registry.URL}
	source := decodeLines[inspect.Report](t, s.ok(command...))[0].Sources[0]
	require.NotNil(t, source.Drafted)
	assert.Contains(t, string(source.Drafted.Records[0].Read), `"fare_amount":0.50`)
	registry.Close()
	assert.Contains(t, s.fails(exitFailure, command...), "does not answer")

	s.env = append(s.env, "TIPSTREAM_SCHEMA_REGISTRY_TOKEN=")
	assert.Contains(t, s.ok("inspect", "--topic=rides"), "--schema-registry")
}
