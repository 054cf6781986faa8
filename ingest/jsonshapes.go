package ingest

import (
	"errors"
	"fmt"
	"regexp"
)

// These match the start of JSON in which a row is not an object of its own.
var (
	pandasColumns = regexp.MustCompile(`^\{\s*"[^"]*"\s*:\s*\{\s*"\d+"\s*:`)
	pandasOthers  = regexp.MustCompile(`^\{\s*("\d+"\s*:\s*\{|"columns"\s*:\s*\[\s*"|"schema"\s*:\s*\{\s*"fields")`)
	listOfLists   = regexp.MustCompile(`^(\{\s*"data"\s*:\s*)?\[\s*\[`)
	wrappedRides  = regexp.MustCompile(`(?i)"(\w+)"\s*:\s*\[\s*\{[^\]]*"[^"]*pickup[^"]*"\s*:`)
	shapesOnAMap  = regexp.MustCompile(`^\{\s*"type"\s*:\s*"(FeatureCollection|Topology)"`)
)

// otherShape names a shape of JSON that cannot be read, by the start of the file.
func otherShape(start []byte) error {
	const remedy = `write it with to_json(orient="records", lines=True)`
	switch {
	case pandasColumns.Match(start):
		return errors.New("it is JSON as pandas writes it by default, column by column: " + remedy)
	case pandasOthers.Match(start):
		return errors.New("it is JSON in pandas' index, split or table form: " + remedy)
	case listOfLists.Match(start):
		return errors.New("it has no header: its rows are JSON lists, and each must be an object with names")
	}
	if list := wrappedRides.FindSubmatch(start); list != nil && start[0] == '{' {
		return fmt.Errorf("its rides are within another JSON object, under %q: take that list out, as with jq", list[1])
	}
	if shapesOnAMap.Match(start) {
		return fmt.Errorf("%w: it is a map, in GeoJSON or TopoJSON", errNotTaxi)
	}
	return nil
}
