package config

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/spelling"
)

// attribute is one entry under attributes.
type attribute struct {
	decode.Formula
	name    string
	readers []reader // of its inputs
	warned  sync.Once
}

// reader returns an input of an attribute, as text.
type reader func(p *event.Prediction, kept map[string]string) string

// keep reports whether there is room for a field among a ride's attributes.
func (l *loader) keep(s setting, name string) bool {
	if slices.Contains(l.kept, name) {
		return true
	}
	fits := l.fits(s, name, len(l.kept))
	if fits {
		l.kept = append(l.kept, name)
	}
	return fits
}

func (l *loader) fits(s setting, name string, others int) bool {
	switch {
	case name == "" || len(name) > event.MaxTextBytes:
		l.failf(s, "an attribute's name must have 1 to %d bytes", event.MaxTextBytes)
	case others >= event.MaxAttributes:
		l.failf(s, "%q is one too many: a ride has up to %d attributes, kept and derived together",
			name, event.MaxAttributes)
	default:
		return true
	}
	return false
}

func (l *loader) readAttributes(s setting) {
	var all []*attribute
	for i, entry := range l.entries(s) {
		if !l.fits(entry, entry.key, len(l.kept)+i) {
			return
		}
		// A ride is derived again when it is revised, and would then read its own result.
		if slices.Contains(l.kept, entry.key) {
			l.failf(entry, "a field of this name is kept: give the attribute another")
			continue
		}
		readers := map[string]reader{}
		compiled, ok := l.compile(entry, formula.Scope{TypeOf: func(name string) (typ formula.Type, err error) {
			readers[name], typ, err = l.readerOf(name)
			return typ, err
		}})
		if !ok {
			continue
		}
		a := &attribute{Formula: compiled, name: entry.key}
		for _, input := range compiled.Inputs {
			a.readers = append(a.readers, readers[input])
		}
		all = append(all, a)
	}
	if len(all) > 0 {
		l.file.Derive = func(p *event.Prediction) { derive(all, p) }
	}
}

// enrichedColumns are those of a prediction, with its ride_id.
var enrichedColumns = slices.Concat(event.PredictionColumns, event.OwnPredictionColumns.Only("ride_id"))

// comesLater reports whether a column is filled in only after a ride's attributes.
func comesLater(name string) bool {
	return event.ScoreColumns.Index(name) >= 0 || name == "settled" || name == "revision"
}

// readerOf finds a name among the ride's columns, and then among its kept fields.
func (l *loader) readerOf(name string) (reader, formula.Type, error) {
	if at := enrichedColumns.Index(name); at >= 0 && !comesLater(name) {
		column := &enrichedColumns[at]
		read := func(p *event.Prediction, _ map[string]string) string { return textOf(column.Field(p)) }
		return read, typeOf(column.Field(&event.Prediction{})), nil
	}
	for _, field := range []string{name, strings.TrimPrefix(name, "attributes.")} {
		if slices.Contains(l.kept, field) {
			return func(_ *event.Prediction, kept map[string]string) string { return kept[field] }, formula.Any, nil
		}
	}
	if comesLater(name) {
		return nil, formula.Any, fmt.Errorf("%s is not known yet: attributes are derived before a ride is scored", name)
	}
	known := slices.AppendSeq(slices.Clone(l.kept), maps.Keys(l.lookups))
	for _, column := range enrichedColumns {
		known = append(known, column.Name)
	}
	hint := "list a field of your own under keep"
	if closest := spelling.Closest(name, known); closest != "" {
		hint = "did you mean " + closest + "?"
	}
	return nil, formula.Any, fmt.Errorf("%q is not a column of a ride, a kept field or a lookup: %s", name, hint)
}

func typeOf(field event.Value) formula.Type {
	switch field.(type) {
	case *event.Int, *event.Float, *event.Money:
		return formula.Number
	case *event.Bool:
		return formula.Truth
	case *event.Time:
		return formula.Time
	case *event.Flags:
		return formula.Any
	}
	return formula.Text
}

func textOf(field event.Value) string {
	switch field := field.(type) {
	case *event.Text:
		return string(*field)
	case *event.Flags:
		list, _ := json.Marshal(append([]string{}, *field...)) // Strings cannot fail.
		return string(list)
	}
	if field.Null() {
		return ""
	}
	return string(field.AppendTo(nil))
}

// derive replaces whatever it has derived for the ride before.
func derive(all []*attribute, p *event.Prediction) {
	values := map[string]string{}
	if p.Trip.Attributes != "" {
		values = p.Trip.Attributes.Map()
	}
	inputs := make([]string, 0, 4)
	for _, a := range all {
		inputs = inputs[:0]
		for _, read := range a.readers {
			inputs = append(inputs, read(p, values))
		}
		text, err := a.evaluate(inputs)
		if err != nil {
			a.warned.Do(func() {
				slog.Warn("an attribute is left out of the rides for which it fails; this is logged once",
					"attribute", a.name, "expression", a.Source, "error", err)
			})
		}
		values[a.name] = text
	}
	p.Trip.Attributes = event.AttributesOf(values)
}

func (a *attribute) evaluate(inputs []string) (string, error) {
	if a.Evaluate == nil {
		return inputs[0], nil
	}
	result, err := a.Evaluate(inputs)
	if err != nil {
		return "", err
	}
	var text event.Text
	err = text.Parse([]byte(result))
	return string(text), err
}
