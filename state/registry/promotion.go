package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/tipstream/tipstream/operators/model"
)

// Judge returns a *[model.LossError] if a candidate should not replace the model that serves.
type Judge func(serving *model.Model) error

// Challenge returns nil if a model in the registry may be promoted: it serves already, or the
// judge has nothing against it. It changes nothing.
func (r *Registry) Challenge(ctx context.Context, name string, judge Judge) error {
	serving, err := r.LoadServing(ctx)
	if err == nil && serving.Name != name {
		err = judge(serving)
	}
	if _, lost := errors.AsType[*model.LossError](err); lost {
		return fmt.Errorf("%s is in the registry, but was not promoted: %w. "+
			"To have it serve all the same, add --force, or run \"tipstream model promote %[1]s\"", name, err)
	} else if err != nil {
		return fmt.Errorf("comparing %s with the serving model, which --force leaves out: %w", name, err)
	}
	return nil
}

// leastRides is how many card rides it takes to tell two models apart.
const leastRides = 500

// JudgeOnRides judges a candidate that comes with no rides of its own, on the card rides among
// some others. If they are too few to compare on, it calls tooFew and judges without them.
func JudgeOnRides(candidate *model.Model, rides model.Rides, tooFew func()) Judge {
	return func(serving *model.Model) error {
		var byCard []*model.Example
		_, err := new(model.Selection).Each(rides, func(example *model.Example) error {
			if example.ByCard() {
				byCard = append(byCard, example)
			}
			return nil
		})
		if err != nil {
			return err
		}
		if len(byCard) < leastRides {
			byCard = nil
			tooFew()
		}
		return model.CheckPromotion(candidate, serving, byCard)
	}
}
