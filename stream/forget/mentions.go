package forget

import (
	"bytes"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
)

// mentions looks for a driver in bytes that cannot be read as a ride. When in doubt it finds one.
type mentions []mention

// mention is a medallion or a licence.
type mention struct {
	field string // our name for it
	value []byte
	word  *regexp.Regexp
}

func mentionsOf(driver event.Driver) (all mentions) {
	for field, value := range map[string]string{"medallion": driver.Medallion, "hack_license": driver.License} {
		if value == "" {
			continue
		}
		var spellings []string
		for _, spelling := range []string{value, unquoted(strconv.Quote(value)), inJSON(value)} {
			spellings = append(spellings, regexp.QuoteMeta(spelling))
		}
		// A mapping may have changed its case.
		word := regexp.MustCompile(`(?i)(^|[^\pL\pN]|\\[nrt])(` + strings.Join(spellings, "|") + `)($|[^\pL\pN])`)
		all = append(all, mention{field, []byte(value), word})
	}
	return all
}

func inJSON(text string) string {
	quoted, _ := json.Marshal(text) // Text cannot fail.
	return unquoted(string(quoted))
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

// inText reports whether a value is there as a word of its own. One that is a number may as well be an
// amount, so in a JSON object that has a field for it, only that field counts.
func (all mentions) inText(text []byte) bool {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(text, &fields) // Then it is searched as it is.
	for _, m := range all {
		if m.word.Match(m.searched(text, fields)) {
			return true
		}
	}
	return false
}

// searched returns the part of a record in which the value would be the driver's.
func (m *mention) searched(text []byte, fields map[string]json.RawMessage) []byte {
	own, hasField := fields[m.field]
	var decoded string
	if json.Unmarshal(own, &decoded) == nil && m.word.MatchString(decoded) { // however it was escaped
		return []byte(decoded)
	}
	if _, err := strconv.ParseFloat(string(m.value), 64); err == nil && hasField {
		return own
	}
	return text
}

// inBinary is for Avro and Protobuf, which put no mark between their texts.
func (all mentions) inBinary(data []byte) bool {
	data = bytes.ToLower(data)
	for _, m := range all {
		if bytes.Contains(data, bytes.ToLower(m.value)) {
			return true
		}
	}
	return false
}

// inDifferences reports whether a reject's detail gives a value as that of its field.
func (all mentions) inDifferences(detail string) bool {
	for _, m := range all {
		if strings.Contains(detail, m.field+" is "+string(m.value)+", not ") {
			return true
		}
	}
	return false
}
