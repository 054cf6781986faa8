//go:build linux

package main

import (
	"context"
	"crypto/md5"
	"errors"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// checker shares no code with the join. It reads Kafka with another client, groups
// the records by key, and holds the stream to what a batch join gives.
//
// Timing decides whether a change is merged before the prediction, settles the ride or
// revises it. So it checks where each ride ends and each step on the way, but not which steps.
type checker struct {
	problems problems
	stories  map[ride]*story
	// rejected holds the reasons of the rejects that have yet to be matched with a record.
	rejected map[content][]string
	ledger   operators.Ledger
	losses   []time.Time
}

func check(ctx context.Context, c *cluster, messages []message, status stream.Status) error {
	k := &checker{problems: problems{}, stories: map[ride]*story{}, rejected: map[content][]string{}, losses: c.losses}
	for _, m := range messages {
		// An unmatched half includes its changes, so it may be like no record.
		if m.reject != nil && m.reject.reason != "unmatched" {
			k.rejected[m.reject.record] = append(k.rejected[m.reject.record], m.reject.reason)
		}
	}
	for _, record := range c.deleted {
		k.addRecord(record)
	}
	if err := readTopics(ctx, c, c.nats.Topics(), status.Read()-int64(len(c.deleted)), k.addRecord); err != nil {
		return err
	}
	for record, reasons := range k.rejected {
		k.problems.expect(len(reasons) == 0, "a record is rejected twice, or was never sent", []any{record, reasons})
	}
	for i := range messages {
		k.addMessage(&messages[i])
	}
	for _, s := range k.stories {
		s.check(k.problems, c.window)
	}
	k.checkRevisedSome()
	k.checkLedger(status.Ledger)
	k.checkAccuracy(status.Accuracy)
	var failures []error
	for _, check := range []func(context.Context, *cluster) error{
		k.checkLake, k.checkReports, k.checkPostgres, k.checkTopic,
	} {
		failures = append(failures, check(ctx, c))
	}
	return errors.Join(append(failures, k.problems.err())...)
}

func (k *checker) account(side int) *operators.Account {
	if side == fares {
		return &k.ledger.Fares
	}
	return &k.ledger.Trips
}

func (k *checker) addRecord(record *kgo.Record) {
	side := sideOf(record.Topic)
	at := content{side, md5.Sum(record.Value)}
	reason := ""
	if reasons := k.rejected[at]; len(reasons) > 0 {
		reason, k.rejected[at] = reasons[0], reasons[1:]
	}
	all, err := readFields(record.Value)
	garbage := err != nil
	k.problems.expect(garbage == (reason == "malformed"), "garbage and malformed differ", at)
	k.account(side).Read++
	if garbage {
		k.account(side).Malformed++
		return
	}
	s := k.stories[all.ride()]
	if s == nil {
		s = &story{key: all.values(keyColumns)}
		k.stories[all.ride()] = s
	}
	s.halves[side].add(all.values(halfColumns[side]), record.Timestamp.UnixMilli())
	if reason == "duplicate" {
		s.halves[side].duplicates++
	}
}

func (k *checker) addMessage(m *message) {
	if m.feed == "" || m.feed == broker.Rejects && m.reject.reason != "unmatched" {
		return
	}
	s := k.stories[m.ride]
	switch {
	case s == nil:
		k.problems.expect(false, "a ride was never sent", m)
	case m.feed == broker.Rejects:
		h := &s.halves[m.reject.record.side]
		h.unmatched++
		h.givenUpAs = m.reject.half
	default:
		s.show(k.problems, m)
	}
}

// checkRevisedSome keeps a run in which nothing was revised from passing for a test of revisions.
func (k *checker) checkRevisedSome() {
	var rides, revisions int
	for _, s := range k.stories {
		rides += min(s.last.revision, 1)
		revisions += s.last.revision
	}
	log.Printf("%d rides were revised, %d times in all", rides, revisions)
	k.problems.expect(rides > 0, "no ride was revised", len(k.stories))
}

func (k *checker) checkLedger(got operators.Ledger) {
	want := &k.ledger
	for _, s := range k.stories {
		want.Predictions += int64(s.predicted)
		for side, h := range s.halves {
			account := k.account(side)
			account.Joined += int64(s.predicted)
			account.Revising += int64(s.merged(side))
			account.Duplicate += int64(h.duplicates)
			account.Unmatched += int64(h.unmatched)
		}
	}
	want.Settled = want.Predictions
	// Of the fares that settle and those that revise, only the sum is certain.
	want.Fares.Settling = got.Fares.Settling
	want.Fares.Revising -= got.Fares.Settling
	k.problems.expect(*want == got, "the ledger is wrong", []operators.Ledger{*want, got})
}
