package decode

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/tipstream/tipstream/event"
)

// pointHints read the coordinates that come as a pair in one field, or within an object.
var pointHints = withFoldedNames(pointsOf("pickup", "start"), pointsOf("dropoff", "end"))

// pointsOf returns the hints of one end of a trip, under our word for it and another.
func pointsOf(end, other string) []hint {
	var points []string
	for _, noun := range []string{"location", "point", "coordinates", "coords", "geom", "geometry", "position"} {
		points = append(points, end+"_"+noun, other+"_"+noun)
	}
	points = append(points, end+"_centroid_location")
	within := func(fields ...string) (names []string) {
		for _, point := range points {
			for _, field := range fields {
				names = append(names, point+"."+field)
			}
		}
		return names
	}
	longitude, latitude := end+"_longitude", end+"_latitude"
	return []hint{
		{names: points, read: fillsPair(columnOf(longitude), columnOf(latitude), false)},
		{names: within("coordinates"), read: fillsPair(columnOf(longitude), columnOf(latitude), true)},
		{names: append(within("lon", "lng", "long", "longitude"), end+"_lng", end+"_long"), read: fills(longitude)},
		{names: within("lat", "latitude"), read: fills(latitude)},
	}
}

// IsPoint reports whether a name is one under which a pair of coordinates is read.
func IsPoint(name string) bool {
	folded := Fold(name)
	return slices.ContainsFunc(pointHints, func(h hint) bool { return slices.Contains(h.names, folded) })
}

// pair matches [a, b], (a, b), "a,b" and POINT(a b).
var pair = regexp.MustCompile(
	`^(?i:(?:SRID=4326;)?(POINT) ?)?[\[(]?\s*"?([-+.\deE]+)"?(?:\s*,\s*|\s+)"?([-+.\deE]+)"?\s*[\])]?$`)

// fillsPair reads a pair in the order that fits the city. GeoJSON and POINT put the longitude first.
func fillsPair(longitude, latitude *column, geoJSON bool) readHint {
	return func(v *Values, ride *event.Ride, cell string) error {
		parts := pair.FindStringSubmatch(cell)
		if parts == nil || !longitude.Field(ride).Null() || !latitude.Field(ride).Null() {
			return nil // It may be the name of a place.
		}
		first, errFirst := strconv.ParseFloat(parts[2], 64)
		second, errSecond := strconv.ParseFloat(parts[3], 64)
		if errFirst != nil || errSecond != nil || max(math.Abs(first), math.Abs(second)) > 180 {
			return nil // It is not in degrees.
		}
		switch firstFits, secondFits := v.isLongitude(first), v.isLongitude(second); {
		case !firstFits && (secondFits || math.Abs(second) > 90):
			first, second = second, first
		case firstFits && secondFits && first != second && parts[1] == "" && !geoJSON:
			return fmt.Errorf("%s: either number of %s could be it: write POINT(longitude latitude), or two fields",
				longitude.Name, quote(cell))
		}
		*longitude.Field(ride).(*event.Float) = event.FloatOf(first)
		*latitude.Field(ride).(*event.Float) = event.FloatOf(second)
		return nil
	}
}

// isLongitude reports whether a number could be the city's longitude, which its clocks give roughly. People
// write a pair in either order.
func (v *Values) isLongitude(degrees float64) bool {
	const secondsADegree, leeway = 240, 30
	if v.meridian == nil {
		_, winter := time.Date(2020, 1, 1, 0, 0, 0, 0, event.TimeZone()).Zone()
		_, summer := time.Date(2020, 7, 1, 0, 0, 0, 0, event.TimeZone()).Zone()
		v.meridian = new(float64(min(winter, summer)) / secondsADegree)
	}
	return math.Abs(degrees-*v.meridian) <= leeway
}
