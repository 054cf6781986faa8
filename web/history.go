package web

import (
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tipstream/tipstream/stream/broker"
)

const (
	sampleEvery = time.Second
	samplesKept = 600
)

// sample is the pipeline at one moment, with the worker's latency since the one before.
type sample struct {
	Time        int64    `json:"time"` // in milliseconds since 1970
	Trips       int64    `json:"trips"`
	Fares       int64    `json:"fares"`
	Predictions int64    `json:"predictions"`
	Settled     int64    `json:"settled"`
	Rejects     int64    `json:"rejects"`
	Lag         int64    `json:"lag"`
	P50         *float64 `json:"latency_p50_ms"`
	P99         *float64 `json:"latency_p99_ms"`
}

type samples struct {
	mu   sync.Mutex
	kept []sample
}

func (s *samples) add(next sample) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept = append(s.kept[max(0, len(s.kept)+1-samplesKept):], next)
}

func (s *samples) after(millis int64) []sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(append([]sample{}, s.kept...), func(old sample) bool { return old.Time <= millis })
}

// fresh reports whether both brokers have answered lately.
func (s *samples) fresh() bool { return len(s.after(time.Now().Add(-brokerPatience).UnixMilli())) > 0 }

func (a *api) keepHistory(ctx context.Context) {
	before := a.worker.Latencies()
	for wait := time.Duration(0); broker.Pause(ctx, wait) == nil; wait = sampleEvery {
		status, err := a.lastCounts.get(nothing{})
		if err != nil {
			continue // which leaves a gap
		}
		next := sample{
			Time: time.Now().UnixMilli(), Trips: status.Trips.Read, Fares: status.Fares.Read, Predictions: status.Predictions,
			Settled: status.Settled, Rejects: status.Trips.Rejected() + status.Fares.Rejected(), Lag: status.Lag,
		}
		now := a.worker.Latencies()
		if since := now.Since(before); since.Total() > 0 {
			next.P50, next.P99 = new(math.Round(10*since.Quantile(0.5))/10), new(math.Round(10*since.Quantile(0.99))/10)
		}
		before = now
		a.samples.add(next)
	}
}

func (a *api) history(w http.ResponseWriter, r *http.Request) error {
	after, err := wholeNumber(r, "after")
	if err == nil {
		writeJSON(w, http.StatusOK, map[string]any{"pipeline": a.worker.NATS.Name, "worker": a.worker.Name(), "samples": a.samples.after(after)})
	}
	return err
}
