package batch

import (
	"bytes"
	"fmt"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/operators/model"
)

// Recipe is the model and the reference data that a command asks for. A ride is predicted only
// once, so a prediction that was stored earlier may have been made with others.
type Recipe struct {
	Model *model.Model
	// LearnedModels is set if any version that the learner made will do as well.
	LearnedModels bool
	Atlas         *atlas.Atlas
	// OwnZones is set if the files give zones beside coordinates, which the atlas then does not look up.
	OwnZones bool
}

// MismatchError means that a stored prediction was not made as was asked. It reads as the end
// of a sentence about the rides.
type MismatchError struct{ difference string }

func (e *MismatchError) Error() string { return e.difference }

// OtherModel returns the error for rides that one model scored, where another was asked for.
func OtherModel(stored, asked string) error {
	return &MismatchError{fmt.Sprintf("scored by the model %s and not by %s", stored, asked)}
}

// CheckModel returns a *[MismatchError] unless the recipe's model gives a stored prediction.
func (r *Recipe) CheckModel(stored *event.Prediction) error {
	if stored.Model != r.Model.Name {
		if r.LearnedModels && model.IsLearned(stored.Model) {
			return nil
		}
		return OtherModel(stored.Model, r.Model.Name)
	}
	// Two files may hold different models of one name, so the ride is scored again.
	if !storedAsScored(stored) {
		return nil
	}
	again := *stored
	r.Model.Score(&again)
	if !bytes.Equal(event.ScoreColumns.AppendJSON(nil, stored), event.ScoreColumns.AppendJSON(nil, &again)) {
		return &MismatchError{"scored by a different model that was also named " + stored.Model}
	}
	return nil
}

// storedAsScored reports whether a stored ride is still all that its model saw. A live ride's
// tip may have changed its fare, and a time in the repeated autumn hour has lost its pass.
func storedAsScored(stored *event.Prediction) bool {
	return stored.Replay.Value &&
		stored.Trip.Pickup.Pass() != event.UnknownPass &&
		stored.Trip.Dropoff.Pass() != event.UnknownPass
}

// CheckReference returns a *[MismatchError] unless the recipe's atlas gives a stored
// prediction's zones, tracts and weather.
func (r *Recipe) CheckReference(stored *event.Prediction) error {
	again := event.Prediction{Ride: stored.Ride}
	trip := &again.Trip
	mayOwnZones := r.OwnZones || !stored.Replay.Value
	if !mayOwnZones && trip.PickupLongitude.Valid {
		trip.PickupLocationID = event.Int{}
	}
	if !mayOwnZones && trip.DropoffLongitude.Valid {
		trip.DropoffLocationID = event.Int{}
	}
	r.Atlas.Locate(&again)

	var part string
	switch {
	case trip.PickupLocationID != stored.Trip.PickupLocationID,
		trip.DropoffLocationID != stored.Trip.DropoffLocationID,
		again.From.Zone != stored.From.Zone,
		again.To.Zone != stored.To.Zone:
		part = "zones"
	case again.From.Tract != stored.From.Tract, again.To.Tract != stored.To.Tract:
		part = "census tracts"
	case again.Weather != stored.Weather:
		part = "weather"
	default:
		return nil
	}
	return &MismatchError{"scored with other reference data (" + part + ") than --reference now gives"}
}
