package lake

import (
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

// Rides is some rides, held as the table's columns.
type Rides = table.Batch[event.Prediction]

// NewRides returns room for [table.BatchRows] rides.
func NewRides() *Rides { return table.NewBatch(event.AllPredictionColumns) }

// AddAll is [Batch.Add] for each of some rides, which came from [NewRides] and may then be reused.
func (b *Batch) AddAll(rides *Rides) error {
	if err := b.addAll(rides); err != nil {
		return b.table.explain(err)
	}
	return nil
}

// addAll leaves the rides as columns in the usual case, that all are new and of one month.
func (b *Batch) addAll(rides *Rides) error {
	ids := rides.IDs("id")
	month, isOne := b.folderOfAll(rides)
	if !isOne || len(ids) < rides.Len() || b.reloads != nil {
		return b.addEach(rides)
	}
	for _, id := range ids {
		switch landed, err := b.isRepeat(month, id); {
		case err != nil:
			return err
		case landed:
			return b.addEach(rides)
		}
	}
	for i := range ids {
		if err := b.addToJournal(&ids[i]); err != nil {
			return err
		}
	}
	return b.files.writeAll(month, rides)
}

func (b *Batch) addEach(rides *Rides) error {
	for ride := range rides.Rows() {
		if err := b.add(ride); err != nil {
			return err
		}
	}
	return nil
}

// folderOfAll names the partition of some rides, if they have one.
func (b *Batch) folderOfAll(rides *Rides) (folder string, ok bool) {
	years, months := rides.Integers(partitionColumns[0]), rides.Integers(partitionColumns[1])
	isConstant := func(values []int64) bool {
		return len(values) == rides.Len() && slices.Min(values) == slices.Max(values)
	}
	if rides.Len() == 0 || !isConstant(years) || !isConstant(months) {
		return "", false
	}
	return b.folderAt(years[0], months[0]), true
}
