//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/internal/testbed/pgserver"
	"github.com/tipstream/tipstream/internal/testbed/proxy"
	"github.com/tipstream/tipstream/internal/testbed/s3test"
	"github.com/tipstream/tipstream/state"
)

// The places that -lake names.
const onDisk, inMemoryS3, inSeaweedFS = "disk", "s3", "seaweedfs"

const (
	freePort  = "127.0.0.1:0"
	sinkTopic = "taxi.out"
)

// objectStore holds the lake, unless that is on disk.
type objectStore struct {
	server  *s3test.Server
	seaweed *s3test.SeaweedFS // nil if the bucket is in memory
	bucket  *s3test.Bucket
	proxy   *proxy.Proxy
}

func (c *cluster) startObjectStore(ctx context.Context) (err error) {
	if c.lake == onDisk {
		return nil
	}
	s := &objectStore{server: s3test.Start()}
	c.objects = s
	if s.proxy, err = c.addProxy(freePort, s.server.Addr()); err != nil {
		return err
	}
	for _, variable := range s3test.Environment(s.server.Addr()) { // for the checker, which needs no proxy
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	if c.lake == inMemoryS3 {
		s.bucket = s.server.NewBucket()
		return nil
	}
	if err := os.Mkdir(c.path("seaweedfs"), 0o700); err != nil {
		return err
	}
	seaweed, err := s3test.StartSeaweedFS(c.path("seaweedfs"))
	if err != nil {
		return err
	}
	s.seaweed = seaweed
	s.bucket, err = s.server.NewBucketIn(ctx, seaweed)
	return err
}

// lakeAddress returns the address of a lake.
func (c *cluster) lakeAddress(name string) string {
	if c.objects == nil {
		return c.path(name)
	}
	return c.objects.bucket.Address(name)
}

// watchedTable is the start of a table, to which the sink has to add its columns. It notes each row that goes back.
const watchedTable = `
	CREATE TABLE taxi_rides (id text PRIMARY KEY, settled boolean, revision bigint);
	CREATE TABLE went_back (id text);
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN INSERT INTO went_back VALUES (old.id); RETURN NULL; END';
	CREATE TRIGGER watch AFTER UPDATE ON taxi_rides FOR EACH ROW
		WHEN ((new.settled, new.revision) < (old.settled, old.revision)) EXECUTE FUNCTION note()`

func (c *cluster) startPostgres(ctx context.Context) (err error) {
	if c.postgres, err = pgserver.New(); err != nil {
		return err
	}
	if c.postgresProxy, err = c.addProxy(freePort, c.postgres.Host); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, c.postgres.Address())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, watchedTable)
	return err
}

func (c *cluster) sinkFlags() []string {
	return []string{
		"--sink", "kafka:" + sinkTopic + "?with=settled,revised",
		"--sink", pgserver.AddressAt(c.postgresProxy.Addr()),
	}
}

func (c *cluster) stopSinks() {
	if c.postgres != nil {
		_ = c.postgres.Close() // It is in a temporary folder.
	}
	if c.objects != nil {
		c.objects.server.Close()
		if c.objects.seaweed != nil {
			c.objects.seaweed.Close()
		}
	}
}

// checkSinksHave fails while the lake or another sink lacks a message up to a sequence.
func (c *cluster) checkSinksHave(ctx context.Context, sequence uint64) error {
	store, err := state.Open(ctx, c.nats.JetStream, c.nats.Name)
	if err != nil {
		return err
	}
	identity, err := store.Identity(ctx)
	if err != nil {
		return err
	}
	var behind []error
	for _, name := range identity.AllSinks() {
		records, err := store.Sinks(ctx, name)
		if err != nil {
			return err
		}
		for shard, record := range records {
			if store.Passed(record, identity.Stream) < sequence {
				behind = append(behind, fmt.Errorf("%s is not at %d for shard %d: %+v", name, sequence, shard, record))
			}
		}
	}
	return errors.Join(behind...)
}
