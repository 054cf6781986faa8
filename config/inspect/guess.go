package inspect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/spelling"
)

// guesser matches the fields that are left out with those of ours that are missing.
type guesser struct {
	sample *sample
	file   *config.File
	free   []string // the sample's names that mean nothing yet
}

func (s *sample) guess(file *config.File) {
	anyKey := s.mapping
	anyKey.JoinOn = decode.KeyFields
	s.present = anyKey.Layout(s.names, decode.OfRides)
	g := guesser{s, file, slices.Clone(s.present.Unused)}

	g.each(func(name string) (field, conversion string) { return usualWithin(name), "" })
	for _, r := range rules {
		g.each(r.match)
	}
	ours := decode.FieldNames(decode.OfRides)
	g.each(func(name string) (field, conversion string) { return spelling.Closest(leafOf(name), ours), "" })
}

// each takes the matches whose field is still wanted, and whose values suit it.
func (g *guesser) each(match func(name string) (field, conversion string)) {
	s := g.sample
	for _, name := range slices.Clone(g.free) {
		field, conversion := match(name)
		if _, isMapped := s.mapping.Fields[field]; field == "" || isMapped || s.has(field) {
			continue
		}
		if conversion == "" && !suits(field, s.values[name]) || conversion != "" && !suits("trip_distance", s.values[name]) {
			continue
		}
		s.guesses = append(s.guesses, Guess{field, g.file.Expression(name) + conversion})
		g.free = slices.DeleteFunc(g.free, func(other string) bool { return other == name })
	}
}

// suits reports whether most values can be read as a field. If there are none, nothing speaks against it.
func suits(field string, values []string) bool {
	at := shownColumns.Index(field)
	if at < 0 {
		return false
	}
	reader := (&decode.Mapping{DateOrder: decode.MonthFirst}).NewValues(nil)
	good := 0
	for _, value := range values {
		isTime := strings.HasSuffix(field, "_datetime")
		if isTime && decode.IsTime(value) || decode.Set(reader, &shownColumns[at], &event.Ride{}, value) == nil {
			good++
		}
	}
	return 2*good >= len(values)
}

func leafOf(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// usualWithin returns the field that a name would be without the objects around it, as in data.fare_amount.
func usualWithin(name string) string {
	for nested := true; nested; _, name, nested = strings.Cut(name, ".") {
		if column := decode.Named(name); column != nil {
			return column.Name
		}
	}
	return ""
}

var wordPattern = regexp.MustCompile(`[A-Z]?[a-z]+|[A-Z]+|[0-9]+`)

// wordsOf splits snake_case, camelCase and the like.
func wordsOf(name string) []string {
	words := wordPattern.FindAllString(name, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

func among(word, words string) bool { return slices.Contains(strings.Fields(words), word) }

func (r rule) match(name string) (field, conversion string) {
	words, leaf := wordsOf(name), wordsOf(leafOf(name))
	for _, group := range r.needs {
		if !slices.ContainsFunc(words, func(word string) bool { return among(word, group) }) {
			return "", ""
		}
	}
	// The nearest object tells whose an id or an amount is: trip.cab.id is not the trip's.
	parts := strings.Split(name, ".")
	allowed := strings.Join(r.needs, " ") + " " + r.may
	if len(parts) > 1 {
		leaf = append(leaf, slices.DeleteFunc(wordsOf(parts[len(parts)-2]), func(word string) bool {
			return among(word, wrappers) || r.field != "ride_id" && among(word, rides+" payment fare bill")
		})...)
	}
	for _, word := range leaf {
		unit, isUnit := r.units[word]
		if isUnit {
			conversion = unit
		} else if !among(word, allowed) {
			return "", ""
		}
	}
	if len(leaf) == 0 {
		return "", ""
	}
	return r.field, conversion
}
