package ingest

import (
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// findings are what a pass over a source has learned, beside its rows.
type findings struct {
	unused           []string
	ordering         string // the column of --since, which has its use
	rhythm           rhythm
	parquet          bool
	int96            bool // its times do not say whether they are in UTC
	droppedDurations bool
}

func (f *findings) add(row *Row, pickup decode.Stamp, r *record) {
	f.int96 = f.int96 || r.int96
	if !row.Trip.Pickup.Null() && !row.Trip.Synthetic() {
		f.rhythm.add(pickup, row.Trip.Pickup)
	}
}

func (f *findings) addUnused(names []string) {
	const most = 100 // In JSON and XML, each record may bring new ones.
	for _, name := range names {
		name = strings.ToValidUTF8(startOf(strings.TrimSpace(name), event.MaxTextBytes), "?")
		if len(f.unused) < most && (name == "" || name != f.ordering) && !slices.Contains(f.unused, name) {
			f.unused = append(f.unused, name)
		}
	}
}

// Unused names the columns of the rows so far that were not read.
func (in *Inputs) Unused() []string {
	all := findings{unused: []string{}}
	for _, s := range in.Sources {
		all.addUnused(s.found.unused)
	}
	return all.unused
}

// NoteFindings tells the user, once, how the rows so far were read. Reading to the end calls it.
func (in *Inputs) NoteFindings() {
	if in.noted {
		return
	}
	in.noted = true
	note := func(format string, holds func(*findings) bool) {
		var names []string
		for _, s := range in.Sources {
			if holds(&s.found) {
				names = append(names, s.Name)
			}
		}
		if len(names) > 0 {
			in.options.notef(format, someOf(names, 1))
		}
	}
	if in.options.Mapping.Times == "" {
		note("the times of %s are marked as UTC or another zone, and were moved to the city's clocks: "+
			"if they were local times already, use --times wall",
			func(f *findings) bool { return f.rhythm.moved })
		note("the times of %s are INT96, which has no zone, and were read as local times: "+
			"if they are in UTC, as Spark's often are, use --times utc",
			func(f *findings) bool { return f.int96 })
	}
	note("trip_duration of %s was left out, since the pickup and drop-off times do not bear out any unit for it: "+
		"a pipeline file can give trip_time_in_secs",
		func(f *findings) bool { return f.droppedDurations })
	if unused := in.Unused(); len(unused) > 0 {
		in.options.notef("columns that were not used: %s", decode.List(unused))
	}
}
