package schema

import (
	"errors"
	"slices"
	"sync"

	"github.com/go-faster/jx"

	"github.com/tipstream/tipstream/event/decode"
)

// place is where a value goes in a [decode.Record]. A value with no place is part of the JSON of a list.
type place struct {
	name string
	// within has the places of a record's fields, or of a union's branches. A record without them is one cell.
	within []place
}

// at returns the place of a field or a branch, or nil.
func (p *place) at(i int) *place {
	if p == nil || p.within == nil {
		return nil
	}
	return &p.within[i]
}

func (p *place) isSpread() bool { return p != nil && p.within != nil }

func (p *place) path(name string) string {
	if p.name == "" {
		return name
	}
	return p.name + "." + name
}

// spreader bounds the places of a schema, whose types can name each other to make any number of them.
type spreader struct {
	places int
	outer  []any // the types that are being spread
}

// enter reports whether the fields of a type get places of their own. If so, leave must follow.
func (s *spreader) enter(at *place, of any, fields int) bool {
	const mostPlaces, deepest, longestPath = 20_000, 8, 256
	if slices.Contains(s.outer, of) {
		return false
	}
	if s.places > mostPlaces || len(s.outer) > deepest || len(at.name) >= longestPath {
		return false
	}
	s.places += fields
	s.outer = append(s.outer, of)
	at.within = make([]place, fields)
	return true
}

func (s *spreader) leave() { s.outer = s.outer[:len(s.outer)-1] }

// cells gathers the text of one record. After the first error, nothing that it holds counts.
type cells struct {
	names []string
	ends  []int // of each cell in text
	text  []byte
	err   error

	// allowance is how many values and bytes of text the record may yet give. A few bytes can claim a
	// list of a billion nulls.
	allowance int
	depth     int
	slots     []slot // a stack, for Protobuf
}

var (
	errTooLarge = errors.New("it unpacks to far more than its size")
	errTooDeep  = errors.New("its values are nested too deeply")
	errCutShort = errors.New("it ends in the middle of a value")
)

var cellPool = sync.Pool{New: func() any { return &cells{} }}

func newCells(recordBytes int) *cells {
	c := cellPool.Get().(*cells)
	*c = cells{names: c.names[:0], ends: c.ends[:0], text: c.text[:0], slots: c.slots[:0]}
	c.allowance = 256<<10 + 16*recordBytes
	return c
}

// finish hands the cells to a record, unless there was an error. They must not be used again.
func (c *cells) finish(into *decode.Record) error {
	const mostKept = 64 << 10
	err := c.err
	if err == nil {
		text, start := string(c.text), 0
		for i, end := range c.ends {
			into.Add(c.names[i], text[start:end])
			start = end
		}
	}
	if cap(c.text)+cap(c.names) <= mostKept {
		cellPool.Put(c)
	}
	return err
}

func (c *cells) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

// spend reports whether reading may go on after so much more work.
func (c *cells) spend(work int) bool {
	c.allowance -= work
	if len(c.text) > c.allowance {
		c.fail(errTooLarge)
	}
	return c.err == nil
}

// descend reports whether reading may go into a value. If so, ascend must follow.
func (c *cells) descend() bool {
	const deepest = 100
	if c.depth == deepest {
		c.fail(errTooDeep)
		return false
	}
	c.depth++
	return true
}

func (c *cells) ascend() { c.depth-- }

// end makes a cell of the text since the last, if the value has a place.
func (c *cells) end(at *place) {
	if at != nil {
		c.names = append(c.names, at.name)
		c.ends = append(c.ends, len(c.text))
	}
}

func (c *cells) null(at *place) {
	if at == nil {
		c.text = append(c.text, "null"...)
	}
	c.end(at)
}

// endText is end for the text from start on, which JSON needs in quotes.
func (c *cells) endText(at *place, start int) {
	if at == nil {
		text := string(c.text[start:])
		c.text = c.text[:start]
		c.quote(text)
	}
	c.end(at)
}

func (c *cells) quote(text string) {
	json := jx.Writer{Buf: c.text}
	json.Str(text)
	c.text = json.Buf
}

// open starts a list or an object of JSON.
func (c *cells) open(bracket byte) { c.text = append(c.text, bracket) }

// item comes before each value of a list.
func (c *cells) item() {
	if last := c.text[len(c.text)-1]; last != '[' && last != '{' {
		c.text = append(c.text, ',')
	}
}

// key comes before each value of an object.
func (c *cells) key(name string) {
	c.item()
	c.quote(name)
	c.text = append(c.text, ':')
}

func (c *cells) close(bracket byte, at *place) {
	c.text = append(c.text, bracket)
	c.end(at)
}

// entry returns the place of a map's value, which is named as a field would be.
func (c *cells) entry(of *place, key string) *place {
	if of == nil {
		c.key(key)
		return nil
	}
	name := of.path(key)
	c.spend(len(name))
	return &place{name: name}
}
