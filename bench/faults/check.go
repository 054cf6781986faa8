//go:build linux

package main

import (
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
)

// The checker shares no code with the join. It reads Kafka with another client,
// groups the records by key, and holds the stream to what a batch join gives.

type ride [16]byte

// content names a record. Its position cannot, since topics that are made anew use the same again.
type content struct {
	fares  bool
	digest [16]byte
}

// story is all that was sent of one ride, and all that came of it.
type story struct {
	first, last        int64    // the times of its records, in milliseconds
	sent, kept, gaveUp [2]int32 // by side; kept are those that were not rejected
	tip, settledWith   int64
	predicted, settled int32
}

// problems collects the first few of each kind.
type problems map[string][]string

func (p problems) expect(holds bool, kind string, detail any) {
	if !holds {
		p[kind] = append(p[kind], "")
		if len(p[kind]) <= 3 {
			p[kind][len(p[kind])-1] = fmt.Sprintf("%+v", detail)
		}
	}
}

func (p problems) err() (err error) {
	for kind, all := range p {
		err = errors.Join(err, fmt.Errorf("%d times %s, such as %v", len(all), kind, all[:min(3, len(all))]))
	}
	return err
}

func check(ctx context.Context, c *cluster, messages []message, status stream.Status) error {
	p, rejected := problems{}, map[content][]string{}
	var want operators.Ledger
	accounts := [2]*operators.Account{&want.Trips, &want.Fares}
	for _, m := range messages {
		if m.feed == 'r' {
			rejected[m.record] = append(rejected[m.record], m.reason)
		}
	}
	stories := map[ride]*story{}
	visit := func(record *kgo.Record) {
		at, side := content{record.Topic == c.nats.FaresTopic, md5.Sum(record.Value)}, 0
		if at.fares {
			side = 1
		}
		var half message
		garbage, reason, account := half.read(record.Value) != nil, "", accounts[side]
		if reasons := rejected[at]; len(reasons) > 0 {
			reason, rejected[at] = reasons[0], reasons[1:]
		}
		p.expect(garbage == (reason == "malformed"), "garbage and malformed differ", at)
		account.Read++
		if count := map[string]*int64{"malformed": &account.Malformed, "duplicate": &account.Duplicate, "unmatched": &account.Unmatched}[reason]; count != nil {
			*count++
		}
		if garbage {
			return
		}
		s, sentAt := stories[half.ride], record.Timestamp.UnixMilli()
		if s == nil {
			s = &story{first: sentAt, tip: -1}
			stories[half.ride] = s
		}
		s.first, s.last, s.tip = min(s.first, sentAt), max(s.last, sentAt), max(s.tip, half.tip)
		if s.sent[side]++; reason == "" {
			s.kept[side]++
		} else if reason == "unmatched" {
			s.gaveUp[side]++
		}
	}
	for _, record := range c.deleted {
		visit(record)
	}
	if err := readKafka(ctx, c, status.Read()-int64(len(c.deleted)), visit); err != nil {
		return err
	}
	for record, reasons := range rejected {
		p.expect(len(reasons) == 0, "a record is rejected twice, or was never sent", []any{record, reasons})
	}

	var tips int64
	for _, m := range messages {
		s := stories[m.ride]
		if m.feed != 'p' && m.feed != 's' {
			continue
		} else if s == nil {
			p.expect(false, "a ride was never sent", m)
			continue
		}
		if m.feed == 'p' {
			s.predicted++
		}
		if m.settled {
			s.settled, s.settledWith, tips = s.settled+1, m.tip, tips+max(m.tip, 0)
		}
	}
	for _, s := range stories {
		s.check(p, c.window)
		want.Predictions += int64(s.predicted)
		want.Fares.Settling += int64(s.kept[1] - s.predicted)
	}
	want.Trips.Joined, want.Fares.Joined, want.Settled = want.Predictions, want.Predictions, want.Predictions
	p.expect(want == status.Ledger, "the ledger is wrong", []operators.Ledger{want, status.Ledger})
	return errors.Join(checkTotals(ctx, c, p, want.Predictions, tips), p.err())
}

// check holds a ride to the batch join, unless an outage spread it over more than a
// window. Even then it must have one outcome.
func (s *story) check(p problems, window time.Duration) {
	p.expect(s.predicted <= 1, "a ride is predicted twice", s)
	p.expect(s.settled == s.predicted, "a ride does not settle once", s)
	p.expect(s.kept[0] == s.predicted, "a trip has no outcome, or two", s)
	if s.last-s.first >= window.Milliseconds() {
		return
	}
	if s.sent[0] > 0 && s.sent[1] > 0 {
		p.expect(s.predicted == 1, "a ride is lost", s)
		p.expect(s.gaveUp == [2]int32{}, "a ride is both predicted and unmatched", s)
		p.expect(s.settledWith == s.tip && s.kept[1] <= 2, "a tip is lost", s)
	} else {
		p.expect(s.predicted == 0 && s.gaveUp[0]+s.gaveUp[1] == 1 && s.kept[1] <= 1, "a lone half is not unmatched once", s)
	}
}

func readKafka(ctx context.Context, c *cluster, records int64, visit func(*kgo.Record)) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.brokers.Kafka...), kgo.ConsumeTopics(c.nats.TripsTopic, c.nats.FaresTopic))
	if err != nil {
		return err
	}
	defer client.Close()
	// It reads until nothing more comes, so it would see records that the ledger lacks.
	for {
		patience := 2 * time.Second
		if records > 0 {
			patience = time.Minute
		}
		waiting, cancel := context.WithTimeout(ctx, patience)
		fetched := client.PollFetches(waiting)
		if cancel(); fetched.NumRecords() == 0 && errors.Is(waiting.Err(), context.DeadlineExceeded) {
			return ctx.Err()
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		fetched.EachRecord(visit)
		records -= int64(fetched.NumRecords())
	}
}

// checkTotals holds the lake to the stream, and the reports to the lake.
func checkTotals(ctx context.Context, c *cluster, p problems, rides, tips int64) error {
	type totals struct{ Rides, IDs, Tips int64 }
	lake, err := ask[totals](ctx, c, "query", "SELECT count(*) rides, count(DISTINCT id) ids, (sum(tip_amount) * 100)::BIGINT tips FROM rides")
	if err != nil {
		return err
	}
	p.expect(lake[0] == totals{rides, rides, tips}, "the lake is wrong", []any{lake, rides, tips})
	for name, sql := range map[string]string{
		"vendor-totals": "SELECT vendor_id, sum(passenger_count) passengers, round(sum(trip_time_in_secs) / 60, 2) AS minutes, round(sum(trip_distance), 2) miles, " +
			"sum(total_amount) total_amount FROM rides GROUP BY 1 ORDER BY 1",
		"tip-classes":         "SELECT tip_class, count(*) trips FROM rides GROUP BY 1 ORDER BY 1",
		"trips-by-cab-type":   "SELECT cab_type, count(*) trips FROM rides GROUP BY 1",
		"medallions-by-month": "SELECT pickup_year AS year, pickup_month AS month, count(*) trips, count(DISTINCT medallion) medallions FROM rides GROUP BY ALL ORDER BY ALL",
	} {
		reported, errReport := ask[map[string]any](ctx, c, "report", name)
		queried, errQuery := ask[map[string]any](ctx, c, "query", sql)
		if err := errors.Join(errReport, errQuery); err != nil {
			return err
		}
		p.expect(reflect.DeepEqual(reported, queried), "a report differs from the lake", []any{reported, queried})
	}
	return nil
}
