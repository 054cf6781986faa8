package web

import (
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream"
)

func newScraper(a *api) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{a}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

func (a *api) metrics(w http.ResponseWriter, r *http.Request) error {
	a.scrape.ServeHTTP(w, r)
	return nil
}

// collector reads the metrics when they are asked for.
type collector struct{ *api }

// Describe names none, since which there are depends on what the brokers answer.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	m := meter{out, prometheus.Labels{"pipeline": c.worker.NATS.Name}}
	m.latency(c.worker.Latencies())
	m.gauge("ready", "Whether this worker has recovered its shards.", oneIf(c.worker.Ready()))
	m.with("model", model.Family(c.worker.Model().Name)).gauge("model_info", "The model that this worker serves.", 1)
	// A scrape must not wait for a broker that is known to be down.
	var status *stream.Status
	if c.samples.fresh() {
		status, _ = c.lastCounts.get(nothing{})
	}
	if m.gauge("brokers_up", "Whether Kafka and NATS answer this worker.", oneIf(status != nil)); status != nil {
		m.ledger(status)
		m.state(status)
		m.accuracy(status)
	}
}

// meter sends metrics that have some labels.
type meter struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (m meter) with(name, value string) meter {
	m.labels = maps.Clone(m.labels)
	m.labels[name] = value
	return m
}

func (m meter) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("tipstream_"+name, help, nil, m.labels)
}

func (m meter) gauge(name, help string, value float64) {
	m.out <- prometheus.MustNewConstMetric(m.describe(name, help), prometheus.GaugeValue, value)
}

func (m meter) counter(name, help string, value float64) {
	m.out <- prometheus.MustNewConstMetric(m.describe(name+"_total", help), prometheus.CounterValue, value)
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

func (m meter) latency(l stream.Latencies) {
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, millis := range stream.LatencyBounds {
		below += l.Counts[i]
		buckets[float64(millis)/1000] = below
	}
	about := m.describe("latency_seconds", "From the arrival of a ride's second half until this worker's prediction is acknowledged.")
	m.out <- prometheus.MustNewConstHistogram(about, l.Total(), float64(l.SumMillis)/1000, buckets)
}

func (m meter) ledger(status *stream.Status) {
	for _, side := range event.Sides {
		account, topic := status.Side(side), m.with("topic", side.String())
		topic.counter("records_read", "Records read from Kafka.", float64(account.Read))
		topic.gauge("waiting_halves", "Halves that wait for their partners.", float64(account.Waiting))
		for outcome, count := range map[string]int64{
			"joined":    account.Joined,
			"settling":  account.Settling,
			"revising":  account.Revising,
			"malformed": account.Malformed,
			"duplicate": account.Duplicate,
			"unmatched": account.Unmatched,
			"skipped":   account.Skipped,
		} {
			topic.with("outcome", outcome).counter("records", "Records, by what became of them.", float64(count))
		}
	}
	m.counter("predictions", "Rides predicted.", float64(status.Predictions))
	m.counter("settled", "Rides whose tip is known, or no longer awaited.", float64(status.Settled))
	if recent := status.RecentRejects; recent.Rejected > 0 {
		cause := m.with("cause", recent.CommonestCause)
		cause.gauge("many_rejects", "Whether a fifth or more of recent records were rejected.", oneIf(recent.Many()))
	}
	m.counter("incidents", "Times that data was skipped or made again, or a change accepted.", float64(status.Incidents.Count))
	var lastIncident float64
	if latest := status.Incidents.Latest; len(latest) > 0 {
		lastIncident = float64(latest[len(latest)-1].Time.Unix())
	}
	m.gauge("last_incident_timestamp_seconds", "When the last of them was, or 0.", lastIncident)
	m.gauge("lag_records", "Offsets in Kafka that have yet to be read.", float64(status.Lag))
}

func (m meter) state(status *stream.Status) {
	m.gauge("open_rides", "Rides that wait for their tips.", float64(status.Predictions-status.Settled))
	remembered := status.Remembered
	m.gauge("remembered_rides", "Settled rides that can still be revised.", float64(remembered.Rides))
	m.gauge("remembered_ids", "Older rides from files, of which only the ids are kept.", float64(remembered.IDs))
	m.gauge("remembered_bytes", "The size of the state that --max-state-size caps.", float64(remembered.Bytes))
	m.counter("forgotten_early", "Rides and ids that went to keep within that cap.", float64(remembered.ForgottenEarly))
	for _, s := range status.Shards {
		shard := m.with("shard", strconv.Itoa(s.Shard))
		shard.gauge("shard_owned", "Whether a worker runs the shard.", oneIf(s.Worker != ""))
		shard.gauge("shard_paused", "Whether the shard waits for room.", oneIf(s.Paused != ""))
		if !s.Checkpoint.IsZero() {
			shard.gauge("checkpoint_age_seconds", "The age of the shard's newest checkpoint.", time.Since(s.Checkpoint).Seconds())
			shard.gauge("state_bytes", "The size of the shard's newest checkpoint.", float64(s.StateBytes))
			shard.gauge("checkpoint_uploaded_bytes", "The part of it that was new.", float64(s.UploadedBytes))
		}
	}
	if lake := status.Lake; lake != nil {
		m.gauge("lake_rides", "Rides in the lake.", float64(lake.Rides))
		m.gauge("lake_set_aside", "Messages that the lake could not read.", float64(lake.SetAside))
		m.gauge("lake_paused", "Whether the lake cannot be written.", oneIf(lake.Paused != ""))
	}
	for _, s := range status.Sinks {
		sink := m.with("sink", s.Name)
		sink.gauge("sink_lag_messages", "Messages from the sink's place to the newest output.", float64(s.Lag))
		sink.gauge("sink_paused", "Whether the sink cannot be written.", oneIf(s.Paused != ""))
	}
}

func (m meter) accuracy(status *stream.Status) {
	m.gauge("recent_rides", "The last card rides with a tip, up to 10,000.", float64(status.Recent.Rides))
	if status.Recent.Rides > 0 {
		own, baseline := status.Recent.Errors()
		m.gauge("recent_model_mae_dollars", "The mean absolute error of the predictions on those rides.", own)
		m.gauge("recent_baseline_mae_dollars", "A flat rate's mean absolute error on those rides.", baseline)
	}
	if learner := status.Learner; learner != nil {
		m.gauge("learned_rides", "Card rides that the learner has learned from.", float64(learner.Rides))
		m.gauge("learner_paused", "Whether a promoted model or a failure stops the learner.", oneIf(learner.Paused != ""))
	}
	for _, a := range status.Accuracy {
		model := m.with("model", a.Model)
		model.counter("judged_rides", "Card rides that have settled with a tip.", float64(a.Rides))
		model.counter("right_class_rides", "Judged rides whose class of tip was predicted.", float64(a.RightClass))
		model.counter("model_error_dollars", "The model's absolute errors on the judged rides.", float64(a.ErrorCents)/100)
		model.counter("baseline_error_dollars", "A flat rate's absolute errors on the judged rides.", float64(a.BaselineCents)/100)
	}
}
