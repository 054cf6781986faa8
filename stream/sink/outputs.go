package sink

import (
	"context"

	"github.com/tipstream/tipstream/event"
)

// fewestInColumns rides are worth a batch of columns, whose memory and upkeep are much the same for one ride.
const fewestInColumns = 64

// outputs is as much of a run as a sink takes.
type outputs struct {
	// settled is put first. That keeps the order of each ride's outputs, since only revisions follow a settlement.
	settled []*Columns
	rows    []output
}

type output struct {
	receipt event.Receipt
	ride    event.Prediction
}

func (o *outputs) gather(run Run, sink Sink) {
	columnSink, inColumns := sink.(ColumnSink)
	inColumns = inColumns && countSettled(run) >= fewestInColumns
	for i := range run.Count {
		switch receipt, ride := run.Output(i); {
		case receipt == nil || receipt.Kind == event.Rejected || !sink.Takes(receipt):
		case inColumns && receipt.Settles():
			o.columnsWithRoom(columnSink).Append(ride)
		default:
			o.rows = append(o.rows, output{*receipt, *ride})
		}
	}
}

func countSettled(run Run) (count int) {
	for i := range run.Count {
		if receipt, _ := run.Output(i); receipt != nil && receipt.Settles() {
			count++
		}
	}
	return count
}

func (o *outputs) columnsWithRoom(sink ColumnSink) *Columns {
	for _, columns := range o.settled {
		if !columns.Full() {
			return columns
		}
	}
	o.settled = append(o.settled, sink.NewColumns())
	return o.settled[len(o.settled)-1]
}

func (o *outputs) count() int {
	count := len(o.rows)
	for _, columns := range o.settled {
		count += columns.Len()
	}
	return count
}

func (o *outputs) putIn(ctx context.Context, sink Sink) error {
	for _, columns := range o.settled {
		if columns.Len() == 0 { // It is left from a longer run.
			break
		}
		if err := sink.(ColumnSink).PutSettled(ctx, columns); err != nil {
			return err
		}
	}
	for i := range o.rows {
		if err := sink.Put(ctx, &o.rows[i].receipt, &o.rows[i].ride); err != nil {
			return err
		}
	}
	return nil
}

func (o *outputs) reset() {
	for _, columns := range o.settled {
		columns.Reset()
	}
	o.rows = o.rows[:0]
}
