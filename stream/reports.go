package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream/broker"
)

// A running task answers a report's name with its sums, in pieces that fit a
// NATS message and then an empty one.
const (
	answerBytes   = 512 << 10
	answerTimeout = 5 * time.Second
)

// hourlyEvery is how often the changed rows of the hourly report are published.
const hourlyEvery = 2 * time.Second

func reportSubject(n *broker.NATS, shard int) string {
	return fmt.Sprintf("_tipstream.%s.reports.%d", n.Name, shard)
}

// answerReport is called by the goroutine that owns the pipeline.
func (t *task) answerReport(question *nats.Msg) {
	sums := t.pipeline.Reports.Append(nil, string(question.Data))
	pieces := slices.Chunk(sums, min(answerBytes, int(t.nats.JetStream.Conn().MaxPayload())))
	for _, piece := range append(slices.Collect(pieces), nil) {
		if question.Respond(piece) != nil {
			return // The asker falls back on the checkpoint.
		}
	}
}

// publishHourly publishes the rows of the hourly report that have changed.
func (t *task) publishHourly() bool {
	rows := hourlyRows(t.pipeline.Reports, t.shard)
	for _, row := range rows {
		t.output.addHourly(row)
	}
	return len(rows) > 0
}

// hourlyRows encodes the rows of a shard's hourly report that have changed.
func hourlyRows(sums *report.Set, shard int) (rows [][]byte) {
	changes := sums.Changes()
	for _, values := range changes.Rows {
		row := map[string]any{"shard": shard}
		for i, column := range changes.Columns {
			row[column] = values[i]
		}
		data, _ := json.Marshal(row) // numbers and text cannot fail
		rows = append(rows, data)
	}
	return rows
}

// Report is a report of the whole pipeline.
type Report struct {
	report.Result
	// AsOf is set if a shard's worker has died or does not answer. That shard's
	// part is from a checkpoint of this time.
	AsOf time.Time `json:"as_of,omitzero"`
}

// Report adds up the shards' parts of a report. It leaves out groups with fewer
// rides than least.
func (p *Pipeline) Report(ctx context.Context, r *report.Report, least int64) (*Report, error) {
	sums, result := report.NewSet(), &Report{}
	for shard := range p.store.Layout.Shards {
		if err := p.addShard(ctx, sums, shard, r.Name, result); err != nil {
			return nil, fmt.Errorf("reading the report of shard %d: %w", shard, err)
		}
	}
	if r.Name == report.Quality { // Rows of files that lack a medallion never reach Kafka.
		replays, err := p.replays.List(ctx)
		if err != nil {
			return nil, err
		}
		for _, replay := range replays {
			for _, file := range replay.Files {
				for vendor, rows := range file.NoMedallion {
					sums.AddMissingMedallions(vendor, rows)
				}
			}
		}
	}
	result.Result = sums.Result(r, least)
	return result, nil
}

// addShard adds what a shard's worker says of a report, or else what its checkpoint does.
func (p *Pipeline) addShard(ctx context.Context, sums *report.Set, shard int, name string, result *Report) error {
	if answer, err := p.askForSums(ctx, shard, name); err == nil {
		return sums.Merge(answer, name)
	}
	return p.addStored(ctx, sums, shard, name, result)
}

// addStored adds what a shard's checkpoint says of a report.
func (p *Pipeline) addStored(ctx context.Context, sums *report.Set, shard int, name string, result *Report) error {
	pieces, err := p.storedSums(ctx, shard, result)
	if err != nil {
		return err
	}
	for _, piece := range pieces {
		if err := sums.Merge(piece, name); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) askForSums(ctx context.Context, shard int, name string) (sums []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	conn := p.NATS.JetStream.Conn()
	answers, err := conn.SubscribeSync(conn.NewInbox())
	if err != nil {
		return nil, err
	}
	defer answers.Unsubscribe() //nolint:errcheck // It fails only if the connection has gone.
	if err := conn.PublishRequest(reportSubject(p.NATS, shard), answers.Subject, []byte(name)); err != nil {
		return nil, err
	}
	for {
		piece, err := answers.NextMsgWithContext(ctx)
		if err != nil || len(piece.Data) == 0 {
			return sums, err
		}
		sums = append(sums, piece.Data...)
	}
}

func (p *Pipeline) storedSums(ctx context.Context, shard int, result *Report) (pieces [][]byte, err error) {
	record, err := p.store.Shard(ctx, shard)
	if err != nil {
		return nil, err
	}
	for i, checkpoint := range record.Checkpoints {
		pieces, err = p.loadSums(ctx, &checkpoint)
		if (record.Owner != "" || i > 0) && (result.AsOf.IsZero() || checkpoint.Taken.Before(result.AsOf)) {
			result.AsOf = checkpoint.Taken
		}
		if err == nil || errors.Is(err, operators.ErrNewer) {
			break
		}
	}
	return pieces, err
}

func (p *Pipeline) loadSums(ctx context.Context, checkpoint *state.Checkpoint) (pieces [][]byte, err error) {
	for _, name := range operators.ReportParts {
		blob, has := checkpoint.Parts[name]
		if !has {
			break
		}
		part, err := p.store.Load(ctx, blob)
		if err != nil {
			return nil, err
		}
		piece, err := operators.Unseal(part)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece)
	}
	return pieces, nil
}
