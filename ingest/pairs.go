package ingest

import (
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/dustin/go-humanize/english"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/state/storage"
)

// File is what reading a source found.
type File struct {
	Name string
	// Halves counts its trips and its fares. A whole ride counts as one of each.
	Halves [2]int64
	// Rows counts its good rows, and Bad the others.
	Rows, Bad int64
	// NoMedallion counts, by vendor, the bad rows that lack a medallion. Those of the
	// vendors past the first hundred count as having none.
	NoMedallion map[string]int64
	// Unused names the columns that were not read.
	Unused []string
	// ownZones is set if a row gives a zone beside its coordinates.
	ownZones bool
	// keyless is set if a row has no medallion, and so gets a made-up key.
	keyless bool
	// changes is set for a table of a database, whose rows may never be just these again.
	changes bool
	// digests are of its trips and of its fares. They do not depend on its name, its
	// format or the order of its rows, and a pair has those of its joined export.
	digests [2]uint64

	// alone counts, by side and day of pickup, the halves that need a partner.
	alone [2]map[int64]int64
}

// ShortName is the name without its folder. A table keeps all of its own, or those of a database would be alike.
func (f *File) ShortName() string {
	if f.changes {
		return f.Name
	}
	return storage.Base(f.Name)
}

// Digests returns a digest of each side that the file has.
func (f *File) Digests() []uint64 {
	return slices.DeleteFunc(slices.Clone(f.digests[:]), func(digest uint64) bool { return digest == 0 })
}

// add counts a row. One with twins from earlier runs is another ride than they are, so its digest differs.
func (f *File) add(row *Row, packed [2][]byte, twins int) {
	f.Rows++
	f.keyless = f.keyless || row.Trip.Routing() == ""
	f.ownZones = f.ownZones ||
		row.Trip.PickupLocationID.Valid && row.Trip.PickupLongitude.Valid ||
		row.Trip.DropoffLocationID.Valid && row.Trip.DropoffLongitude.Valid
	for _, side := range event.Sides {
		if !row.Holds[side] {
			continue
		}
		f.digests[side] += xxhash.Sum64(packed[side]) + uint64(twins)
		f.Halves[side]++
	}
}

// addIfAlone counts an item that needs a partner, on the day that it is sorted by.
func (f *File) addIfAlone(it *item) {
	if it.halves == bothHalves {
		return
	}
	side := event.Trips
	if it.halves == fareHalf {
		side = event.Fares
	}
	if f.alone[side] == nil {
		f.alone[side] = map[int64]int64{}
	}
	f.alone[side][it.pickup/secondsADay]++
}

func (f *File) addBad(row *BadRow) {
	f.Bad++
	if !row.noMedallion {
		return
	}
	// There are a handful of vendors, but a shifted column can give each row its own.
	const mostVendors = 100
	vendor := row.vendor
	if f.NoMedallion[vendor] == 0 && len(f.NoMedallion) >= mostVendors {
		vendor = ""
	}
	f.NoMedallion[vendor]++
}

const secondsADay = 24 * 60 * 60

// busiestDay returns the day on which most of a side's lone halves fall.
func (f *File) busiestDay(side event.Side) (busiest int64) {
	for day, halves := range f.alone[side] {
		if most := f.alone[side][busiest]; halves > most || halves == most && day < busiest {
			busiest = day
		}
	}
	return busiest
}

// partners reports whether other has halves on a day on which f needs them. A
// day that holds only the strays of both files does not count.
func (f *File) partners(side event.Side, other *File) bool {
	for day, halves := range f.alone[side] {
		theirs := other.alone[side.Other()][day]
		const stray = 10_000
		if theirs > 0 && min(halves, theirs)*stray >= min(f.Rows, other.Rows) {
			return true
		}
	}
	return false
}

// KeyName says, for a message, what the halves of a ride share.
func KeyName(joinOn decode.JoinKey) string {
	if len(joinOn) == 0 {
		return "medallion, licence and pickup time"
	}
	return english.WordSeries(joinOn, "and")
}

// LoneError means that no file at all holds the partners of a file's halves.
type LoneError struct {
	File string
	Side event.Side
}

func (e *LoneError) Error() string {
	return fmt.Sprintf("%s holds %s, but no file holds their %s: give its %s file too", e.File, e.Side, e.Side.Other(), e.Side.Other().Half())
}

// HasSide reports whether any file holds halves of a side.
func (s *Sorted) HasSide(side event.Side) bool {
	return slices.ContainsFunc(s.Files, func(f File) bool { return f.Halves[side] > 0 })
}

// CheckPairs names the first file whose halves can have no partners.
func (s *Sorted) CheckPairs() error {
	for _, side := range []event.Side{event.Fares, event.Trips} {
		others := slices.DeleteFunc(slices.Clone(s.Files), func(f File) bool { return f.alone[side.Other()] == nil })
		for _, f := range s.Files {
			switch {
			case f.alone[side] == nil || slices.ContainsFunc(others, func(other File) bool { return f.partners(side, &other) }):
				continue
			case len(others) == 0:
				return &LoneError{f.Name, side}
			}
			where := others[0].Name
			if len(others) > 1 {
				where += " or the other " + side.Other().Half() + " files"
			}
			if len(s.joinOn) > 0 {
				return fmt.Errorf("%s: its %d %s have no %s with the same %s in %s: are these a pair?",
					f.Name, f.Halves[side], side, side.Other(), KeyName(s.joinOn), where)
			}
			ours, theirs := time.Unix(f.busiestDay(side)*secondsADay, 0).UTC(), time.Unix(others[0].busiestDay(side.Other())*secondsADay, 0).UTC()
			period, layout := "month", "2006-01"
			if ours.Format(layout) == theirs.Format(layout) {
				period, layout = "days", time.DateOnly
			}
			return fmt.Errorf("%s: its %d %s have no %s in %s (pickups %s against %s): are these the same %s?",
				f.Name, f.Halves[side], side, side.Other(), where, ours.Format(layout), theirs.Format(layout), period)
		}
	}
	return nil
}
