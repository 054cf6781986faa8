package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/spelling"
)

var mappingKeys = []string{"times", "date_order", "fields", "keep"}

// decisions holds, by key, the settings of one mapping in a spelling that does not depend on the file's.
// Two sections that describe one topic share it.
type decisions map[string]decision

type decision struct {
	value string
	from  setting
}

// decide notes a setting's value, unless that is empty, and returns the value that holds.
func (l *loader) decide(made decisions, key, value string, s setting) string {
	earlier, decided := made[key]
	switch {
	case value == "":
		return earlier.value
	case decided && earlier.value != value:
		l.failf(s, "trips and fares are one topic, so this must agree with %s on line %d",
			earlier.from.field, earlier.from.line)
	default:
		made[key] = decision{value, s}
	}
	return value
}

func (l *loader) readFiles(s setting) {
	l.readMapping(l.known(l.entries(s), mappingKeys...), decode.OfRides, decisions{}, &l.file.Files)
}

// readMapping adds a section's settings to a mapping.
func (l *loader) readMapping(section map[string]setting, scope decode.Scope, made decisions, m *decode.Mapping) {
	choose := func(key string, allowed ...string) string {
		return l.decide(made, key, l.choice(section[key], allowed...), section[key])
	}
	m.Times = decode.Times(choose("times", string(decode.Wall), string(decode.UTC)))
	m.DateOrder = decode.DateOrder(choose("date_order", string(decode.MonthFirst), string(decode.DayFirst)))
	for _, s := range l.entries(section["fields"]) {
		if !l.checkField(s, scope) {
			continue
		}
		compiled, ok := l.compile(s, formula.Scope{Result: resultOf(s.key)})
		if !ok {
			continue
		}
		l.decide(made, "fields."+s.key, formula.Canonical(s.value.Value), s)
		if m.Fields == nil {
			m.Fields = map[string]decode.Formula{}
		}
		m.Fields[s.key] = compiled
	}
	for _, name := range l.list(section["keep"]) {
		if l.keep(section["keep"], name) && !slices.Contains(m.Keep, name) {
			l.decide(made, "keep."+name, "kept", section["keep"])
			m.Keep = append(m.Keep, name)
		}
	}
}

// checkField reports whether a key is a field of ours that the section can give.
func (l *loader) checkField(s setting, scope decode.Scope) bool {
	ours := decode.FieldNames(scope)
	switch usual := decode.Named(s.key); {
	case s.key == "ride_id" && !slices.Contains(l.file.JoinOn, s.key):
		l.failf(s, "it counts only as the key: add join_on: ride_id, or list your field under keep")
	case slices.Contains(ours, s.key):
		return true
	case slices.Contains(decode.FieldNames(decode.OfRides), s.key):
		side := event.Side(scope)
		l.failf(s, "a %s has no such field: move it under %s, or give both the same topic if it has whole rides",
			side.Half(), side.Other())
	case usual != nil && slices.Contains(ours, usual.Name):
		l.failf(s, "not one of our fields: did you mean %s? Ours is on the left, and yours on the right", usual.Name)
	case slices.Contains(ours, s.value.Value):
		l.failf(s, "not one of our fields: ours is on the left, as in %s: %s", s.value.Value, formula.Name(s.key))
	default:
		l.failf(s, "not one of our fields: %s", spelling.Hint(s.key, ours))
	}
	return false
}

// resultOf returns the type that a field's expression is read as.
func resultOf(field string) formula.Type {
	if field == "trip_time_in_secs" { // Minutes times 60 are seldom whole.
		return formula.Whole
	}
	at := event.RideColumns.Index(field)
	if at < 0 || typeOf(event.RideColumns[at].Field(&event.Ride{})) == formula.Text {
		return formula.Text
	}
	return formula.Number // also for a time, to which a count of seconds may be added
}

func (l *loader) compile(s setting, scope formula.Scope) (compiled decode.Formula, ok bool) {
	before := len(l.mistakes)
	source := strings.TrimSpace(l.text(s))
	switch {
	case len(l.mistakes) > before:
		return compiled, false
	case s.value.Style&yaml.TaggedStyle != 0 || s.value.Tag == "!":
		l.failf(s, "YAML takes a leading ! for a tag: put the expression between single quotes")
		return compiled, false
	case source == "":
		l.failf(s, "it needs a field's name or an expression")
		return compiled, false
	case l.lookups == nil: // What is wrong with one has been said, and would be echoed here.
		return compiled, false
	}
	scope.Lookups = l.lookups
	compiled, err := scope.Compile(source)
	if err != nil {
		l.failf(s, "%v", err)
		return compiled, false
	}
	compiled.Source = fmt.Sprintf("`%s` (%s:%d)", brief(source), filepath.Base(l.path), s.line)
	return compiled, true
}

// brief fits an expression into a message.
func brief(source string) string {
	const most = 80
	line := []rune(strings.Join(strings.Fields(source), " "))
	if len(line) > most {
		return string(line[:most]) + "…"
	}
	return string(line)
}
