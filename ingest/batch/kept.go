package batch

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
)

// keptRides checks the rides of some files that a lake already has, and so will keep as they
// are. Rows come in order of pickup, so it holds the ids of only one month.
type keptRides struct {
	recipe   Recipe
	byFolder map[string][]string // the lake's files

	year  int
	month time.Month
	files []string   // of the month
	ids   []event.ID // of the month's rows, if it has files

	found   bool // the lake has one of the rides
	learned bool // and another version of the model than the recipe's scored it
}

func newKeptRides(files []string, recipe Recipe) *keptRides {
	k := &keptRides{recipe: recipe, byFolder: map[string][]string{}}
	for _, file := range files {
		month := storage.Dir(file)
		folder := storage.Base(storage.Dir(month)) + "/" + storage.Base(month)
		k.byFolder[folder] = append(k.byFolder[folder], file)
	}
	return k
}

// see takes the next row. The caller must call checkMonth after the last.
func (k *keptRides) see(ctx context.Context, row *ingest.Row) error {
	if len(k.byFolder) == 0 || !row.Holds[event.Trips] {
		return nil
	}
	year, month, _ := row.Trip.Pickup.Clock().Date()
	if year != k.year || month != k.month {
		if err := k.checkMonth(ctx); err != nil {
			return err
		}
		k.year, k.month = year, month
		k.files = k.byFolder[fmt.Sprintf("pickup_year=%d/pickup_month=%d", year, month)]
		k.ids = k.ids[:0]
	}
	if len(k.files) > 0 {
		k.ids = append(k.ids, row.Trip.ID())
	}
	return nil
}

func (k *keptRides) checkMonth(ctx context.Context) error {
	slices.SortFunc(k.ids, compareIDs)
	overlapping, err := k.overlappingFiles(ctx)
	if err != nil {
		return err
	}
	return LakeRides(ctx, overlapping)(func(stored *event.Prediction) error {
		if !k.has(stored.ID) {
			return nil
		}
		k.found = true
		k.learned = k.learned || model.IsLearned(stored.Model) && stored.Model != k.recipe.Model.Name
		if err := k.recipe.CheckModel(stored); err != nil {
			return err
		}
		return k.recipe.CheckReference(stored)
	})
}

var idColumn = event.Columns[event.ID]{event.NewColumn("id", func(id *event.ID) event.Value { return id })}

// overlappingFiles reads only ids, so that new rides cost little in a month that has many others.
func (k *keptRides) overlappingFiles(ctx context.Context) (overlapping []string, err error) {
	for _, file := range k.files {
		overlaps := false
		err := lake.ReadRows(ctx, file, idColumn, func(id *event.ID) error {
			overlaps = overlaps || k.has(*id)
			return nil
		})
		if err != nil {
			return nil, err
		}
		if overlaps {
			overlapping = append(overlapping, file)
		}
	}
	return overlapping, nil
}

func (k *keptRides) has(id event.ID) bool {
	_, found := slices.BinarySearchFunc(k.ids, id, compareIDs)
	return found
}

func compareIDs(a, b event.ID) int { return bytes.Compare(a[:], b[:]) }
