package main

import (
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/event/table"
)

// createRideTable is [createTable] for rides. In the hour that the clocks repeat, a time may need its offset,
// but pandas cannot read a column of CSV in which only some have one. So there, two more columns stand in for it.
func (a *app) createRideTable(
	path string, columns event.Columns[event.Ride], inputs []string,
) (*outTable[event.Ride], error) {
	format, _ := table.FormatOf(path) // Creating the table reports a bad name.
	if format != table.CSV && (path != "" || a.format != formatCSV) {
		return createTable(a, path, columns, inputs)
	}
	out, err := createTable(a, path, csvRideColumns(columns), inputs)
	if err != nil {
		return nil, err
	}
	return &outTable[event.Ride]{Writer: &csvRideWriter{Writer: out.Writer}, file: out.file}, nil
}

// csvRide is a ride whose times have no pass of their own.
type csvRide struct {
	ride                    event.Ride
	pickupPass, dropoffPass event.Int
}

func csvRideColumns(ofRide event.Columns[event.Ride]) (columns event.Columns[csvRide]) {
	for _, c := range ofRide {
		columns = append(columns, event.NewColumn(c.Name, func(r *csvRide) event.Value { return c.Field(&r.ride) }))
	}
	return append(columns,
		event.NewColumn(decode.PickupPass, func(r *csvRide) event.Value { return &r.pickupPass }),
		event.NewColumn(decode.DropoffPass, func(r *csvRide) event.Value { return &r.dropoffPass }),
	)
}

type csvRideWriter struct {
	table.Writer[csvRide]
	row csvRide
}

func (w *csvRideWriter) Write(ride *event.Ride) error {
	w.row.ride = *ride
	w.row.pickupPass = takePass(&w.row.ride.Trip.Pickup)
	w.row.dropoffPass = takePass(&w.row.ride.Trip.Dropoff)
	return w.Writer.Write(&w.row)
}

// takePass leaves a time as a plain reading, and returns which pass it was known to be in.
func takePass(t *event.Time) event.Int {
	pass := t.Pass()
	*t = t.InPass(event.UnknownPass)
	switch pass {
	case event.FirstPass:
		return event.IntOf(1)
	case event.SecondPass:
		return event.IntOf(2)
	}
	return event.Int{}
}
