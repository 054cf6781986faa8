package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/stream/broker"
)

// check fails unless the stream, and any lake, has the rides of the backlog. It reads only one
// cab's messages back, since reading all would add much to the length of a run.
func (t *trial) check(ctx context.Context, c contender, rides *backlog) error {
	end, err := t.progress(ctx)
	if err != nil {
		return err
	}
	if end.messages != rides.messages {
		return fmt.Errorf("it has %d messages, and should have %d", end.messages, rides.messages)
	}
	if c.lake {
		if err := t.checkLakeRows(rides.size); err != nil {
			return err
		}
	}
	if rides.ridesOfCab == nil || c.name == passThrough {
		return nil
	}
	if !end.dropped {
		if err := t.checkCabs(ctx, rides.ridesOfCab); err != nil {
			return err
		}
	}
	if c.ownColumns || end.dropped && rides.apart { // Of shuffled rides, any may have been dropped.
		return nil
	}
	return t.checkMessage(ctx, rides.last, c.omitNulls)
}

func (t *trial) checkLakeRows(rides int) error {
	landed, err := lake.Open(filepath.Join(t.dir, "lake"), lake.Latest)
	if err == nil && landed.Rows() != int64(rides) {
		return fmt.Errorf("its lake has %d of the %d rides", landed.Rows(), rides)
	}
	return err
}

func checkFileRows(path string, rides int) error {
	rows := 0
	err := table.ReadParquet(path, event.PredictionColumns.Only("medallion"), func(*event.Prediction) error {
		rows++
		return nil
	})
	if err == nil && rows != rides {
		return fmt.Errorf("its file has %d of the %d rides", rows, rides)
	}
	return err
}

// checkCabs fails unless each cab's subject has as many predictions as the cab had rides.
func (t *trial) checkCabs(ctx context.Context, ridesOfCab map[string]int) error {
	state, err := t.streamState(ctx, t.output.Subject(broker.Predictions))
	if err != nil {
		return err
	}
	for medallion, rides := range ridesOfCab {
		subject := t.output.RideSubject(broker.Predictions, medallion)
		if predictions := int(state.Subjects[subject]); predictions != rides {
			return fmt.Errorf("it has %d messages on %s, and should have %d", predictions, subject, rides)
		}
	}
	return nil
}

// checkMessage fails unless a ride's message has our id, our columns and, but for the score, our values.
func (t *trial) checkMessage(ctx context.Context, ride event.Ride, omitNulls bool) error {
	ours := event.Prediction{
		ID:       ride.Trip.ID(),
		Ride:     ride,
		Replay:   event.BoolOf(false),
		Settled:  event.BoolOf(ride.Fare.Tip.Valid),
		Revision: event.IntOf(0),
	}
	operators.Enrich(&ours, &atlas.Atlas{})
	want := ours.AppendJSON(nil)
	if omitNulls {
		want = ours.AppendSparseJSON(nil)
	}
	receipt := event.RideReceipt(event.Predicted, &ours)
	cab := broker.Span{Subject: t.output.RideSubject(broker.Predictions, ride.Trip.Medallion)}
	for message, err := range t.output.Read(ctx, cab) {
		if err != nil {
			return err
		}
		if message.ID() != receipt.MessageID() {
			continue
		}
		columns, scored := withoutScore(message.Data)
		if wanted, _ := withoutScore(want); !scored || !reflect.DeepEqual(columns, wanted) {
			return fmt.Errorf("its message is %s, and should be this with a score: %s", message.Data, want)
		}
		return nil
	}
	return errors.New("it has no message with the id " + receipt.MessageID())
}

// withoutScore returns a message's other columns, and whether it had all those of the score.
func withoutScore(message []byte) (columns map[string]any, scored bool) {
	_ = json.Unmarshal(message, &columns) // What is not JSON has none.
	scored = true
	for _, score := range event.ScoreColumns {
		scored = scored && columns[score.Name] != nil
		delete(columns, score.Name)
	}
	return columns, scored
}
