package event

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// MaxAttributes bounds how many attributes a pipeline may ask for. Each value is at most [MaxTextBytes].
const MaxAttributes = 32

// Attributes are a user's own named texts, as one JSON object with its names in order. Empty is null.
type Attributes string

// AttributesOf leaves out the values that are empty.
func AttributesOf(values map[string]string) Attributes {
	var b []byte
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name] != "" {
			b = appendJSONString(append(b, ','), name)
			b = appendJSONString(append(b, ':'), values[name])
		}
	}
	if b == nil {
		return ""
	}
	b[0] = '{' // over the first comma
	return Attributes(append(b, '}'))
}

// Map returns the values by name.
func (a Attributes) Map() map[string]string {
	values := map[string]string{}
	_ = json.Unmarshal([]byte(a), &values) // Null has none.
	return values
}

// With returns the attributes with later ones laid over them.
func (a Attributes) With(later Attributes) Attributes {
	if a == "" || later == "" {
		return a + later
	}
	values := a.Map()
	maps.Copy(values, later.Map())
	return AttributesOf(values)
}

// Null implements [Value].
func (a *Attributes) Null() bool { return *a == "" }

// AppendTo implements [Value].
func (a *Attributes) AppendTo(b []byte) []byte { return append(b, *a...) }

// Parse implements [Value].
func (a *Attributes) Parse(text []byte) error {
	var values map[string]string
	if json.Unmarshal(text, &values) != nil {
		return errors.New("not a JSON object of texts")
	}
	for name, value := range values {
		if len(name) > MaxTextBytes || len(value) > MaxTextBytes {
			return fmt.Errorf("%s is over the limit of %d bytes", quote([]byte(name)), MaxTextBytes)
		}
	}
	*a = AttributesOf(values)
	return nil
}

func (a *Attributes) pack(b []byte) []byte { return (*Text)(a).pack(b) }

func (a *Attributes) unpack(s string) string { return (*Text)(a).unpack(s) }
