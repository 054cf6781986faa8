package model

import (
	"math"

	"github.com/tipstream/tipstream/event"
)

// Exported is an example as a row of a file, for training elsewhere.
type Exported struct {
	features      [len(Features)]event.Float
	pickup        event.Time
	tip, rate     event.Float
	tipped, class event.Int
}

// ExportColumns lists the features, and then what is not one.
var ExportColumns = func() (columns event.Columns[Exported]) {
	for i, f := range Features {
		columns = append(columns, event.NewColumn(f.Name, func(e *Exported) event.Value { return &e.features[i] }))
	}
	return append(columns, event.Columns[Exported]{
		event.NewColumn("pickup_datetime", func(e *Exported) event.Value { return &e.pickup }),
		event.NewColumn("tip_amount", func(e *Exported) event.Value { return &e.tip }),
		event.NewColumn("tip_rate", func(e *Exported) event.Value { return &e.rate }),
		event.NewColumn("tipped", func(e *Exported) event.Value { return &e.tipped }),
		event.NewColumn("tip_class", func(e *Exported) event.Value { return &e.class }),
	}...)
}()

// Export returns the example as a row.
func (e *Example) Export() *Exported {
	class, tip := int64(event.TipClass(e.Tip)), e.Tip.Dollars()
	row := &Exported{
		pickup: e.Pickup.InPass(event.UnknownPass), tip: event.FloatOf(tip), rate: event.FloatOf(tip / e.Vector[amountBeforeTip]),
		tipped: event.IntOf(min(class, 1)), class: event.IntOf(class),
	}
	for i, value := range e.Vector {
		row.features[i] = event.Float{Value: value, Valid: !math.IsNaN(value)}
	}
	return row
}
