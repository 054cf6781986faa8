package formula

import (
	"errors"
	"math"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/go-faster/jx"
)

// decoderOf returns a decoder to give back with [jx.PutDecoder].
func decoderOf(text string) *jx.Decoder {
	d := jx.GetDecoder()
	d.ResetBytes([]byte(text))
	return d
}

// elementsOf reads a list. The fault is null unless it is a failure.
func elementsOf(list value) (elements []value, fault value) {
	d := decoderOf(list.text)
	defer jx.PutDecoder(d)
	err := d.Arr(func(d *jx.Decoder) error {
		if len(elements) == maxElements {
			return errTooMany
		}
		element, err := readJSON(d)
		elements = append(elements, element)
		return err
	})
	switch {
	case errors.Is(err, errTooMany):
		return nil, failure("a list has over %d elements", maxElements)
	case err != nil:
		return nil, failure("%s is not a list", list.quote())
	}
	return elements, value{}
}

var errTooMany = errors.New("too many elements")

// readJSON leaves a number as text, like a field's, so that its use decides what it is.
func readJSON(d *jx.Decoder) (value, error) {
	switch d.Next() {
	case jx.Null:
		return value{}, d.Null()
	case jx.String:
		text, err := d.Str()
		return cellOf(text), err
	}
	raw, err := d.Raw()
	return textOf(string(raw)), err
}

// memberOf returns a list's element, counted from the end if the place is negative, or an object's member.
func memberOf(outer, key value) value {
	if !strings.HasPrefix(strings.TrimSpace(outer.text), "{") {
		return elementAt(outer, key.asNumber())
	}
	d := decoderOf(outer.text)
	defer jx.PutDecoder(d)
	var found value
	sought := key.String()
	err := d.ObjBytes(func(d *jx.Decoder, name []byte) (err error) {
		if string(name) != sought {
			return d.Skip()
		}
		found, err = readJSON(d)
		return err
	})
	if err != nil {
		return failure("%s is not an object", outer.quote())
	}
	return found
}

func elementAt(list, place value) value {
	if place.absent() {
		return place
	}
	at := int(max(math.MinInt32, min(place.real(), math.MaxInt32)))
	if at < 0 {
		elements, fault := elementsOf(list)
		if -at > len(elements) {
			return fault
		}
		return elements[len(elements)+at]
	}
	d := decoderOf(list.text)
	defer jx.PutDecoder(d)
	var found value
	err := d.Arr(func(d *jx.Decoder) (err error) {
		if at--; at != -1 {
			return d.Skip()
		}
		found, err = readJSON(d)
		return err
	})
	if err != nil {
		return failure("%s is not a list", list.quote())
	}
	return found
}

func listOf(elements []value) value {
	var w jx.Writer
	w.ArrStart()
	for i, element := range elements {
		if i > 0 {
			w.Comma()
		}
		switch {
		case element.kind == failureKind:
			return element
		case len(w.Buf)+len(element.text) > maxBuiltBytes:
			return tooLong()
		case element.kind == nullKind:
			w.Null()
		case element.kind == textKind:
			w.Str(element.text)
		default:
			w.RawStr(element.String())
		}
	}
	w.ArrEnd()
	return textOf(string(w.Buf))
}

func (c *compiler) list(node *ast.ArrayNode) term {
	terms := make([]term, len(node.Nodes))
	for i, element := range node.Nodes {
		terms[i] = c.compile(element, Any)
	}
	return term{func(f frame) value {
		elements := make([]value, len(terms))
		for i := range terms {
			elements[i] = terms[i].evaluate(f)
		}
		return listOf(elements)
	}, Any}
}
