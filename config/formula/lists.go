package formula

import (
	"errors"

	"github.com/expr-lang/expr/ast"
	"github.com/go-faster/jx"
)

// elementsOf reads a list. The fault is null unless it is a failure.
func elementsOf(list value) (elements []value, fault value) {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes([]byte(list.text))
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
	d := jx.DecodeStr(outer.text)
	if d.Next() != jx.Object {
		return elementAt(outer, key.asNumber())
	}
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
	elements, fault := elementsOf(list)
	if fault.kind == failureKind || place.absent() {
		return absentOf(fault, place)
	}
	at := int(max(-maxElements-1, min(place.real(), maxElements)))
	if at < 0 {
		at += len(elements)
	}
	if at < 0 || at >= len(elements) {
		return value{}
	}
	return elements[at]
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
