//go:build linux

package main

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/tipstream/tipstream/operators"
)

// These checks hold the accuracy to each ride's last message, and the reports to the lake.

func (k *checker) checkAccuracy(models operators.Accuracies) {
	var want, got operators.Accuracy
	for _, accuracy := range models {
		got.Add(accuracy)
	}
	for _, s := range k.stories {
		if s.predicted == 0 {
			continue
		}
		fare, score := s.last.fare(), s.last.score.named(scoreColumns)
		if fare["payment_type"] != "CRD" || fare["tip_amount"] == "" {
			continue
		}
		tip, guess, baseline := fare.cents("tip_amount"), score.cents("tip_if_card"), score.cents("baseline_tip")
		want.Rides++
		want.Synthetic++
		want.ErrorCents += max(guess-tip, tip-guess)
		want.BaselineCents += max(baseline-tip, tip-baseline)
		if tipClass(guess) == tipClass(tip) {
			want.RightClass++
		}
	}
	k.problems.expect(want == got, "the accuracy is wrong", []operators.Accuracy{want, got})
}

func tipClass(cents int64) int {
	class, _ := slices.BinarySearch([]int64{0, 5_00, 10_00, 20_00}, cents)
	return class
}

// reportsInSQL holds what each report must equal.
var reportsInSQL = map[string]string{
	"vendor-totals": `SELECT vendor_id, sum(passenger_count) passengers,
		round(sum(trip_time_in_secs) / 60, 2) AS minutes, round(sum(trip_distance), 2) miles,
		sum(total_amount) total_amount FROM rides GROUP BY 1 ORDER BY 1`,
	"tip-classes": `SELECT tip_class, count(*) trips FROM rides WHERE tip_amount IS NOT NULL GROUP BY 1 ORDER BY 1`,
	"tipped": `SELECT (tip_amount > 0)::INT tipped, count(*) trips
		FROM rides WHERE tip_amount IS NOT NULL GROUP BY 1 ORDER BY 1`,
	"trips-by-cab-type": `SELECT cab_type, count(*) trips FROM rides GROUP BY 1`,
	"medallions-by-month": `SELECT pickup_year AS year, pickup_month AS month, count(*) trips,
		count(DISTINCT medallion) medallions FROM rides GROUP BY ALL ORDER BY ALL`,
	// A completed trip leaves the group of unknown passengers, which must go once it is empty.
	"trips-by-passengers-year": `SELECT passenger_count, pickup_year AS year, count(*) trips
		FROM rides GROUP BY ALL ORDER BY ALL`,
}

func (k *checker) checkReports(ctx context.Context, c *cluster) error {
	for name, sql := range reportsInSQL {
		reported, errReport := ask[map[string]any](ctx, c, "report", name)
		queried, errQuery := ask[map[string]any](ctx, c, "query", sql)
		if err := errors.Join(errReport, errQuery); err != nil {
			return err
		}
		same := reflect.DeepEqual(reported, queried)
		k.problems.expect(same, "a report differs from the lake", []any{name, reported, queried})
	}
	return nil
}
