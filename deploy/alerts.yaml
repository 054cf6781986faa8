# Alert rules for Prometheus: list this file under rule_files, and scrape the workers as the job "tipstream".
# Every worker reports the whole pipeline's counts, so the rules take the largest and not the sum.
groups:
  - name: tipstream
    rules:
      - alert: TipstreamIsDown
        expr: absent(up{job="tipstream"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "No tipstream worker answers." }
      - alert: TipstreamCannotReachBrokers
        expr: tipstream_brokers_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} gets no answer from Kafka or NATS. Its log says which." }
      - alert: TipstreamShardHasNoWorker
        expr: max by (pipeline, shard) (tipstream_shard_owned) == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "Nothing runs shard {{ $labels.shard }} of {{ $labels.pipeline }}." }
      - alert: TipstreamShardIsPaused
        expr: max by (pipeline, shard) (tipstream_shard_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Shard {{ $labels.shard }} of {{ $labels.pipeline }} waits for room. tipstream status says why." }
      - alert: TipstreamForgetsRidesEarly
        expr: max by (pipeline) (increase(tipstream_forgotten_early_total[1h])) > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.pipeline }} has reached --max-state-size, and forgets its oldest rides." }
      - alert: TipstreamCheckpointIsOld
        expr: min by (pipeline, shard) (tipstream_checkpoint_age_seconds) > 300
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "Shard {{ $labels.shard }} of {{ $labels.pipeline }} has had no checkpoint for five minutes." }
      - alert: TipstreamLagIsGrowing
        expr: max by (pipeline) (tipstream_lag_records) > 10000 and max by (pipeline) (deriv(tipstream_lag_records[10m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.pipeline }} reads more slowly than its producers write." }
      - alert: TipstreamPredictionsAreLate
        expr: histogram_quantile(0.99, sum by (pipeline, le) (rate(tipstream_latency_seconds_bucket[5m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over 1% of the predictions of {{ $labels.pipeline }} take more than ten seconds." }
      - alert: TipstreamRejectsAreMany
        expr: >-
          max by (pipeline, topic, outcome) (rate(tipstream_records_total{outcome=~"malformed|unmatched"}[15m]))
          > on (pipeline, topic) group_left 0.05 * max by (pipeline, topic) (rate(tipstream_records_read_total[15m]))
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over 5% of the {{ $labels.topic }} of {{ $labels.pipeline }} are {{ $labels.outcome }}." }
      - alert: TipstreamRecentRecordsAreRejected
        expr: max by (pipeline, cause) (tipstream_many_rejects) == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.pipeline }} rejects many records, mostly as {{ $labels.cause }}." }
      - alert: TipstreamHadAnIncident
        expr: time() - max by (pipeline) (tipstream_last_incident_timestamp_seconds) < 3600
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.pipeline }} has skipped data or made it again. tipstream status says what." }
      - alert: TipstreamLakeHasSetMessagesAside
        expr: max by (pipeline) (tipstream_lake_set_aside) > 0
        labels: { severity: warning }
        annotations: { summary: "The lake of {{ $labels.pipeline }} has messages in its folder _set_aside." }
      - alert: TipstreamLakeIsPaused
        expr: max by (pipeline) (tipstream_lake_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The lake of {{ $labels.pipeline }} cannot be written. Predictions stop when the stream reaches its cap." }
      - alert: TipstreamSinkIsPaused
        expr: max by (pipeline, sink) (tipstream_sink_paused{sink!="lake"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.pipeline }} cannot write {{ $labels.sink }}. Predictions stop when the stream reaches its cap." }
      - alert: TipstreamModelIsWorseThanAFlatRate
        expr: >-
          max by (pipeline) (tipstream_recent_model_mae_dollars) > 1.05 * max by (pipeline) (tipstream_recent_baseline_mae_dollars)
          and max by (pipeline) (tipstream_recent_rides) > 1000
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "On its last 10,000 card rides, {{ $labels.pipeline }} is over 5% worse than a flat rate. Promote builtin to let it learn, or train another model." }
