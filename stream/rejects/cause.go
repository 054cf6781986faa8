package rejects

import (
	"regexp"

	"github.com/tipstream/tipstream/event"
)

// These match what a detail says of its own record. That of a malformed record quotes the value, or gives
// its size, and its other numbers are limits. Any other may name a ride and its values.
var (
	valuesOfMalformed = regexp.MustCompile(quotedText + `|\b\d+ bytes is\b`)
	valuesOfOthers    = regexp.MustCompile(quotedText + `|\b[0-9a-f]{32}\b|-?\b\d+([-:.T ]\d+)*\b`)
)

const quotedText = `"([^"\\]|\\.)*"…?`

// causeOf returns a reject's detail without what is particular to its record.
func causeOf(reason event.Reason, detail string) string {
	if reason != event.Malformed {
		return valuesOfOthers.ReplaceAllLiteralString(detail, "…")
	}
	return valuesOfMalformed.ReplaceAllStringFunc(detail, func(value string) string {
		if value[0] == '"' {
			return "…"
		}
		return "… bytes is"
	})
}

// mostCauses bounds a list of counts, in case details differ in ways that causeOf does not foresee.
const mostCauses = 200

// otherCauses stands for the causes that a full list has no room for.
const otherCauses = "(other causes)"

// kind is what the rejects that are counted together share.
type kind struct{ label, topic, cause string }

// tally holds a value for each kind of reject.
type tally[T any] map[kind]*T

// of returns the value of a kind, and whether it is new. It changes the kind's cause if there is no room for it.
func (t tally[T]) of(k *kind) (value *T, isNew bool) {
	if t[*k] == nil && len(t) >= mostCauses {
		k.cause = otherCauses
	}
	isNew = t[*k] == nil
	if isNew {
		t[*k] = new(T)
	}
	return t[*k], isNew
}
