//go:build linux

package main

import (
	"crypto/md5"
	"fmt"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tipstream/tipstream/stream/broker"
)

// The sides.
const trips, fares = 0, 1

func sideOf(topic string) int {
	if strings.HasSuffix(topic, "fares") {
		return fares
	}
	return trips
}

// message is what the checker needs of one in the stream.
type message struct {
	stamp  int64
	shard  int
	feed   broker.Feed // empty for a marker or an hourly row
	ride   ride
	shown  snapshot
	digest digest
	// misnamed is set if its id is not that of its feed, ride and revision.
	misnamed bool
	reject   *reject
}

// digest stands for an output's id and bytes.
type digest uint64

func digestOf(id string, json []byte) digest {
	return digest(xxhash.Sum64String(id) ^ xxhash.Sum64(json))
}

// snapshot is a ride as a message or a table shows it.
type snapshot struct {
	halves   [2]values
	score    values
	revision int // -1 if it is null
	settled  bool
}

func (f fields) snapshot() snapshot {
	revision, err := strconv.Atoi(f["revision"])
	if err != nil {
		revision = -1
	}
	return snapshot{
		halves: f.halves(), score: f.values(scoreColumns), revision: revision, settled: f["settled"] == "true",
	}
}

func (s *snapshot) fare() fields { return s.halves[fares].named(halfColumns[fares]) }

type reject struct {
	reason string
	record content
	half   values
}

// content names a record. Its position cannot, since topics that are made anew use the same again.
type content struct {
	side   int
	digest [16]byte
}

func readMessage(in *broker.Message) (message, error) {
	origin, isOutput := in.Origin()
	m := message{stamp: in.Stamp, shard: origin.Shard}
	feed := broker.Feed(strings.Split(in.Subject, ".")[1])
	if !isOutput || feed == broker.Hourly {
		return m, nil
	}
	m.feed = broker.Feed(strings.Clone(string(feed))) // or the whole subject would be kept
	all, err := readFields(in.Data)
	if err != nil {
		return m, err
	}
	if feed == broker.Rejects {
		side, record := sideOf(all["topic"]), []byte(all["record"])
		half, _ := readFields(record) // Garbage has none.
		m.ride = half.ride()
		m.reject = &reject{all["reason"], content{side, md5.Sum(record)}, half.values(halfColumns[side])}
		return m, nil
	}
	m.ride, m.shown, m.digest = all.ride(), all.snapshot(), digestOf(in.ID(), in.Data)
	m.misnamed = in.ID() != messageID(feed, all["id"], m.shown.revision)
	return m, nil
}

func messageID(feed broker.Feed, id string, revision int) string {
	if feed == broker.Revised {
		return fmt.Sprintf("v:%s:%d", id, revision)
	}
	return string(feed[:1]) + ":" + id
}
