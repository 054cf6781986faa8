package ingest

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tipstream/tipstream/event/decode"
)

// MaxXMLDepth bounds the nesting of elements.
const MaxXMLDepth = 32

// readXML reads <records><record>, and any other document in which a record is
// an element that has a pickup time or a ride id among its attributes or children.
func readXML(text io.Reader, m *matcher, yield func(*record) bool) error {
	limited := &rowLimit{Reader: text}
	decoder := xml.NewDecoder(limited)
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil } // decoded by its byte-order mark

	// open has a record for each open element. The name and text of one that
	// closes become a field of its parent's.
	open := make([]record, 1, MaxXMLDepth+1)
	var held [MaxXMLDepth + 1]int // the bytes in the fields of each open element
	var content []byte
	var other record // the first element with fields that was not a record
	found := false
	for {
		token, err := decoder.Token()
		line, _ := decoder.InputPos()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return fmt.Errorf("the XML element at line %d: %w", max(open[len(open)-1].line, 1), err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > MaxXMLDepth {
				return fmt.Errorf("line %d: XML is nested past the limit of %d levels", line, MaxXMLDepth)
			}
			open, content = open[:len(open)+1], content[:0]
			r := &open[len(open)-1]
			r.empty()
			r.line, held[len(open)-1] = line, 0
			for _, attribute := range token.Attr {
				if attribute.Name.Space == "" && attribute.Name.Local != "xmlns" || isField(attribute.Name.Local) {
					r.names, r.cells = append(r.names, attribute.Name.Local), append(r.cells, attribute.Value)
				}
			}
		case xml.CharData:
			content = append(content, token...)
		case xml.EndElement:
			r := &open[len(open)-1]
			open = open[:len(open)-1]
			if token.Name.Local == "record" || slices.ContainsFunc(r.names, m.marksARecord) {
				if limited.reset(); !yield(r) {
					return nil
				}
				found = true
				continue
			}
			if other.names == nil && len(r.names) > 1 {
				other.names = slices.Clone(r.names)
			}
			parent := &open[len(open)-1]
			add := func(name, cell string) {
				// An element that outgrows a record is one that holds records, and its own fields are of no use.
				held[len(open)-1] += len(name) + len(cell)
				if held[len(open)-1] <= 2*MaxRowBytes {
					parent.names, parent.cells = append(parent.names, name), append(parent.cells, cell)
				}
			}
			if len(r.names) == 0 || !blank(string(content)) || isField(token.Name.Local) {
				add(token.Name.Local, string(content))
			}
			for i, name := range r.names {
				add(token.Name.Local+"."+name, r.cells[i])
			}
			content = content[:0]
		}
	}
	if !found && other.names != nil {
		_, err := m.layoutOf(other.names)
		return err
	}
	return nil
}

func isField(name string) bool { return decode.Named(name) != nil }
