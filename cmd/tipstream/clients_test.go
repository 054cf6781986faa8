//go:build integration

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/internal/fixture"
	"github.com/tipstream/tipstream/internal/testbed"
	"github.com/tipstream/tipstream/stream"
)

func TestOtherClients(t *testing.T) {
	for _, brokers := range []string{"embedded", "apache"} {
		t.Run(brokers, func(t *testing.T) {
			s := newShell(t)
			if brokers == "apache" {
				s.withBrokers().serve("run")
			} else {
				s.env = append(s.env, "TIPSTREAM_DATA=data")
				s.serve("run")
				own := decodeLines[struct{ Kafka, NATS string }](t, s.read("data/addresses.json"))[0]
				s.brokers.Name, s.brokers.Kafka, s.brokers.NATS = "taxi", []string{own.Kafka}, own.NATS
			}
			name, kafka := s.brokers.Name, s.brokers.Kafka[0]
			example := func(file string) string { return filepath.Join(fixture.Root(), "examples", "python", file) }
			subscriber := s.launch("", fixture.Python(), example("subscribe.py"), s.brokers.NATS, name)
			s.ends(0, s.launch("", fixture.Python(), example("publish.py"), kafka, name))

			// Trips go with no key, and fares under keys that mean nothing.
			s.ok("generate", "--rides=500", "--out=.", "--live")
			s.ends(0, s.launch(s.read("trips.jsonl"), "kcat", "-P", "-b", kafka, "-t", name+".trips", "-z", "snappy", "-X", "sticky.partitioning.linger.ms=0"))
			var keyed strings.Builder
			for line := range strings.Lines(s.read("fares.jsonl")) {
				keyed.WriteString(line[30:40] + "\t" + line)
			}
			s.ends(0, s.launch(keyed.String(), "kcat", "-P", "-b", kafka, "-t", name+".fares", "-K", "\t"))

			status := s.awaitStatus(func(status stream.Status) bool { return status.Fares.Read == 1003 && status.Lag == 0 })
			assert.Equal(t, [3]int64{501, 501, 501}, [3]int64{status.Predictions, status.Settled, status.Fares.Settling})
			assert.EqualValues(t, 1, status.Fares.Revising)
			testbed.Eventually(t, "the Python subscriber", func() bool {
				return strings.Count(subscriber.stdout.String(), "predictions: ") == 501
			})
			assert.Regexp(t, `'7A21' at 2025-01-15 18:30:00: fare \$17.00`, subscriber.stdout.String())
			consumed := s.ends(0, s.launch("", "kcat", "-C", "-e", "-q", "-b", kafka, "-t", name+".trips"))
			assert.Equal(t, 501, strings.Count(consumed.stdout.String(), "\n"))
		})
	}
}
