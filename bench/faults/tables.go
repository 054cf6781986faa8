//go:build linux

package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// These checks hold the lake and PostgreSQL to each ride's last message.

var rowColumns = slices.Concat(
	[]string{"revision", "settled"}, keyColumns, halfColumns[trips], halfColumns[fares], scoreColumns,
)

// table is one that must have a row for each predicted ride.
type table struct {
	name string
	rows map[*story]int
}

func (k *checker) checkLake(ctx context.Context, c *cluster) error {
	sql := "SELECT " + strings.Join(rowColumns, ", ") + " FROM rides"
	rows, err := c.command(ctx, "query", sql).Output()
	if err != nil {
		return fmt.Errorf("%s: %w", sql, err)
	}
	lake := table{"the lake", map[*story]int{}}
	for line := range bytes.Lines(rows) {
		if err := k.addRow(lake, line); err != nil {
			return err
		}
	}
	k.checkWhole(lake)
	return nil
}

func (k *checker) checkPostgres(ctx context.Context, c *cluster) error {
	conn, err := pgx.Connect(ctx, c.postgres.Address())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	columns := strings.ReplaceAll(strings.Join(rowColumns, ", "), "_datetime", "_datetime::text")
	rows, _ := conn.Query(ctx, "SELECT to_json(ride)::text FROM (SELECT "+columns+" FROM taxi_rides) ride")
	postgres := table{"PostgreSQL", map[*story]int{}}
	var row []byte
	if _, err := pgx.ForEachRow(rows, []any{&row}, func() error { return k.addRow(postgres, row) }); err != nil {
		return err
	}
	k.checkWhole(postgres)

	rows, _ = conn.Query(ctx, "SELECT id FROM went_back")
	wentBack, err := pgx.CollectRows(rows, pgx.RowTo[string])
	for _, id := range wentBack {
		k.problems.expect(false, "a row of PostgreSQL went back", id)
	}
	return err
}

func (k *checker) addRow(t table, json []byte) error {
	all, err := readFields(json)
	if err != nil {
		return fmt.Errorf("the row %s of %s: %w", json, t.name, err)
	}
	s, row := k.stories[all.ride()], all.snapshot()
	if s == nil {
		k.problems.expect(false, t.name+" has a ride that was never sent", all)
		return nil
	}
	t.rows[s]++
	current := row.halves == s.last.halves && row.settled
	k.problems.expect(current, "a row of "+t.name+" lacks its ride's last values", []any{row, s.key, s.last})
	// Output that is made again may reach the same values by other steps than those that the table has.
	if current && !s.spansAny(k.losses) {
		k.problems.expect(row == s.last, "a row of "+t.name+" has another revision or score", []any{row, s.key, s.last})
	}
	return nil
}

func (k *checker) checkWhole(t table) {
	for _, s := range k.stories {
		k.problems.expect(t.rows[s] == min(s.predicted, 1), t.name+" does not have one row for a ride", s)
	}
}

// spansAny reports whether the ride was under way at any of some moments: it had been sent,
// and its last message was yet to come.
func (s *story) spansAny(moments []time.Time) bool {
	sent := max(s.halves[trips].first, s.halves[fares].first)
	return slices.ContainsFunc(moments, func(moment time.Time) bool {
		return sent <= moment.UnixMilli() && moment.UnixNano() <= s.lastStamp
	})
}
