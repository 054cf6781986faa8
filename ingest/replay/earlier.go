package replay

import (
	"maps"
	"slices"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest/batch"
	"github.com/tipstream/tipstream/operators/model"
)

// earlierRides compares predictions that were made before this command with what it asks for.
//
// A model that the user named must have made every one. Otherwise the pipeline chooses the model,
// and its choice may have changed during a replay. Then the model that serves must have had a part
// in each replay, and the built-in model and the learner's versions count as one.
type earlierRides struct {
	recipe batch.Recipe
	pinned bool

	served map[event.ReplayID]bool   // the replays in which the serving model had a part
	others map[event.ReplayID]string // another model of each replay that has one
}

func newEarlierRides(recipe batch.Recipe, pinned bool) *earlierRides {
	return &earlierRides{recipe, pinned, map[event.ReplayID]bool{}, map[event.ReplayID]string{}}
}

// check takes one prediction. The caller must call checkReplays after the last.
func (e *earlierRides) check(replay event.ReplayID, stored *event.Prediction) error {
	serving := e.recipe.Model.Name
	switch {
	case e.pinned:
		if err := e.recipe.CheckModel(stored); err != nil {
			return err
		}
	case stored.Model == serving, learnersChoice(stored.Model) && learnersChoice(serving):
		e.served[replay] = true
	default:
		e.others[replay] = stored.Model
	}
	return e.recipe.CheckReference(stored)
}

func (e *earlierRides) checkReplays() error {
	for _, replay := range slices.Sorted(maps.Keys(e.others)) {
		if !e.served[replay] {
			return batch.OtherModel(e.others[replay], e.recipe.Model.Name)
		}
	}
	return nil
}

func learnersChoice(name string) bool { return name == model.BuiltinName || model.IsLearned(name) }
