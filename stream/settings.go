package stream

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/state"
)

// settings are what decides the outcome of a record, and so must be the same for all of a pipeline's workers.
type settings struct {
	window, tipWait, remember time.Duration
	timeZone, mapping         string
	joinOn                    decode.JoinKey
}

func settingsOf(config *Config) settings {
	s := settings{
		window: config.Join.Window, tipWait: config.Join.TipWait, remember: config.Join.Remember,
		mapping: config.MappingDigest, joinOn: config.Topics[event.Trips].JoinOn,
	}
	if !event.InNewYork() {
		s.timeZone = event.TimeZone().String()
	}
	return s
}

func storedSettings(identity *state.Identity) settings {
	return settings{
		window: identity.Window, tipWait: identity.TipWait, remember: identity.Remember,
		timeZone: identity.TimeZone, mapping: identity.Mapping, joinOn: identity.JoinOn,
	}
}

func (s *settings) storeIn(identity *state.Identity) {
	identity.Window, identity.TipWait, identity.Remember = s.window, s.tipWait, s.remember
	identity.TimeZone, identity.Mapping, identity.JoinOn = s.timeZone, s.mapping, s.joinOn
}

// phrases describes each setting.
func (s *settings) phrases() []string {
	mapping := "no mapping of its topics by --config or --times"
	if s.mapping != "" {
		mapping = "the mapping " + s.mapping + " of its topics by --config or --times"
	}
	return []string{
		fmt.Sprint("--window ", s.window),
		fmt.Sprint("--tip-wait ", s.tipWait),
		fmt.Sprint("--remember ", s.remember),
		"--time-zone " + cmp.Or(s.timeZone, event.NewYork),
		"join_on " + s.joinOn.String(),
		mapping,
	}
}

func (s *surroundings) otherSettings(identity *state.Identity) *MismatchError {
	stored := storedSettings(identity)
	var theirs, ours []string
	for i, phrase := range s.settings.phrases() {
		if other := stored.phrases()[i]; other != phrase {
			theirs, ours = append(theirs, other), append(ours, phrase)
		}
	}
	if len(ours) == 0 {
		return nil
	}
	e := &MismatchError{
		Change: ChangedSettings,
		What: fmt.Sprintf("the pipeline runs with %s, but this worker has %s",
			strings.Join(theirs, " and "), strings.Join(ours, " and ")),
		Remedy:  "give it the same",
		Outcome: "change that, also for the trips, fares and rides that it has now",
	}
	if stored.timeZone != s.settings.timeZone || !slices.Equal(stored.joinOn, s.settings.joinOn) {
		e.Outcome = "change that; the trips, fares and rides that it has now may then never meet their later records"
	}
	return e
}
