// Package replay takes files through a running pipeline: it sends those that the pipeline has not
// had, waits for their outcomes, and reads their predictions back.
package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/outlog"
)

var errInterrupted = errors.New("interrupted: the same command goes on from there")

// Job is some files on their way through a pipeline.
type Job struct {
	Brokers broker.Config
	// Server is the address of the NATS that the user named, or "" for the embedded one, whose port may differ each time.
	Server string
	Inputs *ingest.Inputs
	// JoinOn is what the files were read with.
	JoinOn decode.JoinKey
	// Speed is the seconds of pickup time to a second, or 0 for flat out.
	Speed float64
	// OneSide lets trips or fares go alone, to wait for partners that come another way.
	OneSide bool
	// Paced keeps the replay from getting far ahead of the workers, which must be running.
	Paced bool
	// Rides, if set, is told of every ride of the files.
	Rides *Rides

	// KeepBadRows is called once every bad row has been reported.
	KeepBadRows func() error
	// Notef tells the user something that is not a result.
	Notef func(format string, args ...any)
}

// Send sends those of the files, or of a database's rows, that the pipeline has not had. It does not store marks.
func (j *Job) Send(ctx context.Context) (*ingest.Plan, error) {
	pipeline, err := stream.Open(ctx, j.Brokers)
	if errors.Is(err, state.ErrNoPipeline) {
		return j.send(ctx, j.Brokers, nil)
	} else if err != nil {
		return nil, err
	}
	defer pipeline.Close()
	if err := j.checkReading(ctx, pipeline); err != nil {
		return nil, err
	}
	brokers, err := WithTopicsOf(pipeline, j.Brokers)
	if err != nil {
		return nil, err
	}
	return j.send(ctx, brokers, pipeline)
}

// checkReading refuses to read files in another way than the pipeline reads its events.
func (j *Job) checkReading(ctx context.Context, pipeline *stream.Pipeline) error {
	timeZone, joinOn, err := pipeline.Reading(ctx)
	if err != nil || timeZone == event.TimeZone().String() && slices.Equal(joinOn, j.JoinOn) {
		return err
	}
	return fmt.Errorf("the pipeline has time_zone %s and join_on %s, but this command has %s and %s: "+
		"give it the pipeline's --config or --time-zone", timeZone, joinOn, event.TimeZone(), j.JoinOn)
}

// send reaches the brokers before it reads the files, which may take long. The pipeline is nil if it has never run.
func (j *Job) send(ctx context.Context, brokers broker.Config, pipeline *stream.Pipeline) (*ingest.Plan, error) {
	kafka, err := broker.DialKafka(ctx, brokers)
	if err != nil {
		return nil, err
	}
	defer kafka.Close()
	publisher, err := kafka.Publisher(ctx)
	if err != nil {
		return nil, err
	}
	defer publisher.Close()
	nats, err := broker.DialNATS(ctx, brokers)
	if err != nil {
		return nil, err
	}
	defer nats.Close()

	if pipeline == nil { // A replay's record names the stream.
		if _, err := (outlog.Log{NATS: nats}).Ensure(ctx); err != nil {
			return nil, err
		}
	}
	register, err := nats.Replays(ctx)
	if err != nil {
		return nil, err
	}
	if err := j.takeNew(ctx, register); err != nil {
		return nil, err
	}
	sorted, err := j.Inputs.Sort(ctx)
	if err != nil {
		return nil, err
	}
	defer sorted.Close()
	if err := j.KeepBadRows(); err != nil {
		return nil, err
	}
	if err := j.checkPairs(sorted); err != nil {
		return nil, err
	}

	plan, err := j.plan(ctx, sorted, register, pipeline)
	if err != nil {
		return nil, err
	}
	replayer := ingest.Replayer{
		Publisher: publisher,
		Kafka:     kafka,
		NATS:      nats,
		Register:  register,
		Speed:     j.Speed,
		Progress:  j.Inputs.Report,
	}
	if j.Rides != nil {
		replays := replaysOfFiles(sorted, plan)
		replayer.Saw = func(row *ingest.Row) error { return j.Rides.note(row, replays[row.Source]) }
	}
	if j.Paced && pipeline != nil {
		replayer.Throttle = func(ctx context.Context) error { return awaitWorkers(ctx, kafka, pipeline) }
	}
	err = replayer.Send(ctx, sorted, plan)
	if ctx.Err() != nil {
		return nil, errInterrupted
	} else if err != nil {
		return nil, fmt.Errorf("%w; the same command goes on from there", err)
	}
	return plan, nil
}

// replaysOfFiles returns a replay that has each file's rows.
func replaysOfFiles(sorted *ingest.Sorted, plan *ingest.Plan) []event.ReplayID {
	ids := make([]event.ReplayID, len(sorted.Files))
	for i := range sorted.Files {
		digest := sorted.Files[i].Digests()[0]
		isTheFile := func(file broker.ReplayFile) bool { return slices.Contains(file.Digests, digest) }
		for _, replay := range plan.Replays() {
			if slices.ContainsFunc(replay.Files, isTheFile) {
				ids[i] = replay.ID
			}
		}
	}
	return ids
}

// awaitWorkers returns once they have little left to read, but enough to stay busy until Kafka has more.
func awaitWorkers(ctx context.Context, kafka *broker.Kafka, pipeline *stream.Pipeline) error {
	const mostUnread = 100_000
	ends, err := kafka.Ends(ctx)
	if err != nil {
		return err
	}
	for {
		left, err := pipeline.Backlog(ctx, &broker.Replay{Offsets: ends})
		if err != nil || left.Unread <= mostUnread {
			return err
		}
		if err := broker.Pause(ctx, 50*time.Millisecond); err != nil {
			return err
		}
	}
}

// takeNew asks the register whether the pipeline is still the one that had the last rows of each table.
func (j *Job) takeNew(ctx context.Context, register *broker.Replays) error {
	if !j.Inputs.Incremental() {
		return nil
	}
	earlier, err := register.List(ctx)
	if err != nil {
		return err
	}
	has := func(digest uint64) bool { return ingest.Delivered(earlier, digest) }
	name := "pipeline " + j.Brokers.Name + " at " + j.Server
	return j.Inputs.TakeNew(ctx, ingest.Destination{Name: name, Has: has})
}

func (j *Job) checkPairs(sorted *ingest.Sorted) error {
	err := sorted.CheckPairs()
	lone, isLone := errors.AsType[*ingest.LoneError](err)
	if !isLone || !j.OneSide || sorted.HasSide(lone.Side.Other()) {
		return err
	}
	j.Notef("%s holds %s and comes without its %s file: they will wait for their %s until the window ends",
		lone.File, lone.Side, lone.Side.Other().Half(), lone.Side.Other())
	return nil
}

func (j *Job) plan(
	ctx context.Context, sorted *ingest.Sorted, register *broker.Replays, pipeline *stream.Pipeline,
) (*ingest.Plan, error) {
	earlier, err := register.List(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := sorted.Plan(earlier, func(replay *broker.Replay) (spent bool) {
		if pipeline == nil {
			return false
		}
		left, err := pipeline.Backlog(ctx, replay)
		return err == nil && left.Unread == 0 && left.Waiting == 0
	})
	if err != nil {
		return nil, err
	}
	sorted.NoteSkipped(plan, j.Notef)
	if plan.Resumes {
		sent := humanize.Comma(plan.Replay.Sent)
		j.Notef("resuming an interrupted replay, of which at least %s records were sent", sent)
	}
	return plan, nil
}

// WithTopicsOf returns a config that sends records where a pipeline reads them.
func WithTopicsOf(pipeline *stream.Pipeline, config broker.Config) (broker.Config, error) {
	topics := pipeline.Topics()
	config.TripsTopic = cmp.Or(config.TripsTopic, topics[0])
	config.FaresTopic = cmp.Or(config.FaresTopic, topics[1])
	if topics != [2]string{config.TripsTopic, config.FaresTopic} {
		return config, fmt.Errorf("the pipeline %q reads %s and %s: name those topics or none, or choose another --name",
			config.Name, topics[0], topics[1])
	}
	return config, nil
}
