package main

import (
	"slices"

	"github.com/tipstream/tipstream/event"
)

// rideColumns returns the columns of a file of rides, with those that the pipeline file adds.
func (a *app) rideColumns() event.Columns[event.Ride] {
	return slices.Concat(event.RideColumns, event.OwnColumns.Only(a.file.OwnColumns()...))
}

// predictionColumns returns the columns of predictions, with those that the pipeline file adds
// and any others of [event.OwnColumns] that are named.
func (a *app) predictionColumns(more ...string) event.Columns[event.Prediction] {
	names := slices.Concat(a.file.OwnColumns(), more)
	columns := slices.Clone(event.PredictionColumns)
	for _, column := range event.OwnPredictionColumns {
		if slices.Contains(names, column.Name) {
			columns = append(columns, column)
		}
	}
	return columns
}

// ownColumnsOf names those of [event.OwnColumns] in which a ride has a value.
func ownColumnsOf(ride *event.Prediction) (names []string) {
	for _, column := range event.OwnPredictionColumns {
		if !column.Field(ride).Null() {
			names = append(names, column.Name)
		}
	}
	return names
}
