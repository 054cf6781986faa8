package decode

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// Layout says what each of a record's names is. It is not safe for concurrent use.
//
// A column takes its value from the first of these that the record has: the inputs of its formula,
// our own name for it, or its other names. Of those, the first that is not null counts.
type Layout struct {
	// Unused lists the names that mean nothing to it.
	Unused []string
	// Strict makes a bad value an error under any name, as suits a file, whose header speaks for all its rows.
	// Otherwise it is one only under our own name, since an event's "tip" or "total" may be something else.
	Strict bool

	names    []string
	used     []bool
	sources  []source
	computed []computed
	hints    []hinted
	kept     []kept
	absent   map[string]string // the formulas whose inputs the names lack, by column
	fault    error             // of every record with these names
}

// source is a cell that holds a column's value.
type source struct {
	cell   int
	column *column
	alias  bool
}

type computed struct {
	Formula
	column *column
	cells  []int // -1 for an input that is absent
	inputs []string
}

type hinted struct {
	cell int
	read readHint
}

type kept struct {
	cell int
	name string
}

// Layout matches names to our columns. It keeps them.
func (m *Mapping) Layout(names []string, scope Scope) *Layout {
	l := &Layout{names: names, used: make([]bool, len(names)), absent: map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(m.Fields)) {
		if scope.has(name) {
			l.addFormula(columnOf(name), m.Fields[name])
		}
	}
	// With "fare_amount: total", total is not the total.
	taken := make([]bool, len(names))
	for _, renamed := range l.sources {
		taken[renamed.cell] = true
	}
	for _, name := range m.reserved {
		if cell := l.find(name); cell >= 0 {
			taken[cell] = true
		}
	}
	wanted := func(c *column) bool {
		return scope.has(c.Name) && (c.Name != rideID || m.JoinOn.usesRideID()) && (c.Name != unreadable || m.Ours)
	}
	l.addOwnNames(wanted)
	l.addOtherNames(wanted, taken)
	l.addHints(scope)
	l.addKept(m)
	for i, name := range names {
		if !l.used[i] {
			l.noteUnused(name, wanted)
		}
	}
	return l
}

// find returns the cell that a pipeline file means by a name, or -1.
func (l *Layout) find(name string) int {
	if exact := slices.Index(l.names, name); exact >= 0 {
		return exact
	}
	folded := Fold(name)
	return slices.IndexFunc(l.names, func(other string) bool {
		return Fold(other) == folded || Fold(bareName(other)) == folded
	})
}

func (l *Layout) addFormula(c *column, formula Formula) {
	cells := make([]int, len(formula.Inputs))
	found := len(cells) == 0 // A constant needs none.
	for i, input := range formula.Inputs {
		if cells[i] = l.find(input); cells[i] >= 0 {
			l.used[cells[i]], found = true, true
		}
	}
	switch {
	case !found:
		l.absent[c.Name] = formula.Source
	case formula.Evaluate == nil:
		l.sources = append(l.sources, source{cell: cells[0], column: c})
	default:
		l.computed = append(l.computed, computed{formula, c, cells, make([]string, len(cells))})
	}
}

func (l *Layout) addOwnNames(wanted func(*column) bool) {
	for i, name := range l.names {
		if at := columns.Index(name); at >= 0 && wanted(&columns[at]) && !l.Has(name) {
			l.sources, l.used[i] = append(l.sources, source{cell: i, column: &columns[at]}), true
		}
	}
}

// addOtherNames puts our own names in another spelling first, so that "total" yields to "Total_Amount".
func (l *Layout) addOtherNames(wanted func(*column) bool, taken []bool) {
	for rank := range ranks {
		var found []source
		for i, name := range l.names {
			c := Named(name)
			if c != nil && wanted(c) && !taken[i] && !l.Has(c.Name) && rankOf(name, c) == rank {
				found, l.used[i] = append(found, source{cell: i, column: c, alias: true}), true
			}
		}
		l.sources = append(l.sources, found...)
	}
}

func (l *Layout) addKept(m *Mapping) {
	for _, name := range m.Keep {
		if cell := l.find(name); cell >= 0 {
			l.kept, l.used[cell] = append(l.kept, kept{cell, name}), true
		}
	}
	for cell, name := range l.names {
		name, isAttribute := strings.CutPrefix(name, "attributes.")
		fits := len(name) <= event.MaxTextBytes && len(l.kept) < 2*event.MaxAttributes
		if m.Ours && !m.NoAttributes && isAttribute && fits {
			l.kept, l.used[cell] = append(l.kept, kept{cell, name}), true
		}
	}
}

func (l *Layout) noteUnused(name string, wanted func(*column) bool) {
	l.Unused = append(l.Unused, name)
	outer, _, nested := strings.Cut(name, ".")
	if at := columns.Index(outer); nested && at >= 0 && wanted(&columns[at]) && !l.Has(outer) {
		l.fault = &event.FieldError{Column: outer, Err: errors.New("an object is not a single value")}
	}
}

// Has reports whether some name gives a column.
func (l *Layout) Has(column string) bool {
	return slices.ContainsFunc(l.sources, func(s source) bool { return s.column.Name == column }) ||
		slices.ContainsFunc(l.computed, func(c computed) bool { return c.column.Name == column })
}

// Idle reports whether a column has a formula, none of whose inputs is among the names.
func (l *Layout) Idle(column string) bool {
	_, idle := l.absent[column]
	return idle
}

// Uses reports whether a cell is read.
func (l *Layout) Uses(cell int) bool { return l.used[cell] }

// ColumnAt returns the column that a cell is as it stands, or nil.
func (l *Layout) ColumnAt(cell int) *event.Column[event.Ride] {
	if i := slices.IndexFunc(l.sources, func(s source) bool { return s.cell == cell }); i >= 0 {
		return l.sources[i].column
	}
	return nil
}

// Fill sets the fields of an empty ride from a record's cells, of which the last may be missing. What both
// halves have goes in the trip: [JoinKey.Apply] comes next.
func (l *Layout) Fill(v *Values, ride *event.Ride, cells []string) error {
	if l.fault != nil {
		return l.fault
	}
	for _, s := range l.sources {
		if s.alias && !s.column.Field(ride).Null() {
			continue
		}
		err := v.setOrFlag(s.column, ride, cellAt(cells, s.cell))
		if err != nil && (!s.alias || l.Strict) {
			return err
		}
	}
	for i := range l.computed {
		if err := l.computed[i].fill(v, ride, cells); err != nil {
			return err
		}
	}
	for _, h := range l.hints {
		if cell := strings.TrimSpace(cellAt(cells, h.cell)); !isNull(cell) {
			if err := h.read(v, ride, cell); err != nil && l.Strict {
				return err
			}
		}
	}
	l.keep(ride, cells)
	return nil
}

func cellAt(cells []string, i int) string {
	if i < 0 || i >= len(cells) {
		return ""
	}
	return cells[i]
}

func (c *computed) fill(v *Values, ride *event.Ride, cells []string) error {
	for i, cell := range c.cells {
		if c.inputs[i] = strings.TrimSpace(cellAt(cells, cell)); isNull(c.inputs[i]) {
			c.inputs[i] = ""
		}
	}
	value, err := c.Evaluate(c.inputs)
	if err != nil {
		return &event.FieldError{Column: c.column.Name, Err: fmt.Errorf("%s: %w", c.Source, err)}
	}
	return v.setOrFlag(c.column, ride, value)
}

func (l *Layout) keep(ride *event.Ride, cells []string) {
	if len(l.kept) == 0 {
		return
	}
	values := make(map[string]string, len(l.kept))
	for _, k := range l.kept {
		if cell := cellAt(cells, k.cell); !isNaN(cell) {
			values[k.name] = fitText(cell)
		}
	}
	ride.Trip.Attributes = event.AttributesOf(values)
}

// fitText cuts a kept value that is too long, and marks that. It is not worth losing a ride for.
func fitText(cell string) string {
	const mark = "…"
	if cell = strings.ToValidUTF8(cell, "\ufffd"); len(cell) <= event.MaxTextBytes {
		return cell
	}
	return strings.ToValidUTF8(cell[:event.MaxTextBytes-len(mark)], "") + mark
}

// Explain adds to the error of a missing field what the record had instead.
func (l *Layout) Explain(err error, v *Values, cells []string) error {
	missing, ok := errors.AsType[event.MissingError](err)
	if !ok {
		return err
	}
	for _, s := range l.sources {
		if s.column.Name != string(missing) {
			continue
		}
		if unfit := Set(v, s.column, &event.Ride{}, cellAt(cells, s.cell)); unfit != nil {
			return fmt.Errorf("%w (it came as %s)", unfit, List(l.names[s.cell:s.cell+1]))
		}
	}
	if formula, isAbsent := l.absent[string(missing)]; isAbsent {
		err = fmt.Errorf("%w, and so is what %s reads", err, formula)
	}
	if len(l.names) == 0 {
		return err
	}
	return fmt.Errorf("%w; the record has %s", err, List(l.names))
}

// List quotes some names for a message.
func List(names []string) string {
	const most = 400
	list := strings.Join(names[:min(len(names), most)], ", ")
	if len(list) > most {
		return strconv.Quote(list[:most]) + "…"
	}
	return strconv.Quote(list)
}
