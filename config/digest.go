package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// Digest returns a short text that changes when records of the topics would be read otherwise, such as
// "trips 5d41402a, fares 7c211433". It is "" for topics that are read with no settings. Pipelines store it,
// so the same settings must give the same text in every release.
//
// It leaves out the topics' names, the time zone and the join key, which a pipeline records by themselves, and
// what may change as it runs: files, attributes, sinks, and what schemas and lookups hold. It also leaves out
// --date-order, which is given for the sake of one file.
func (f *File) Digest() string {
	var parts []string
	for _, side := range event.Sides {
		if digest := f.Topics[side].digest(); digest != "" {
			parts = append(parts, side.String()+" "+digest)
		}
	}
	return strings.Join(parts, ", ")
}

func (t *Topic) digest() string {
	values := map[string]string{}
	for key, made := range t.decisions {
		values[key] = made.value
	}
	delete(values, "schema") // a path
	if t.Format == decode.JSON {
		delete(values, "format")
	}
	if t.Times != "" {
		values["times"] = string(t.Times)
	}
	if len(values) == 0 {
		return ""
	}
	hash := sha256.New()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(hash, "%q=%q\n", key, values[key])
	}
	return fmt.Sprintf("%.4x", hash.Sum(nil))
}
