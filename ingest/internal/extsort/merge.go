package extsort

import (
	"bufio"
	"bytes"
	"container/heap"
	"encoding/binary"
	"io"
	"iter"
	"slices"
)

// merge yields the records of sorted runs, none of which is empty. Their buffers share some memory.
func merge(runs []*io.SectionReader, memory int) iter.Seq2[[]byte, error] {
	const leastBuffer, mostBuffer = 8 << 10, 128 << 10
	buffer := min(max(memory/len(runs), leastBuffer), mostBuffer)
	return func(yield func([]byte, error) bool) {
		var heads cursors
		for _, run := range runs {
			c := &cursor{in: bufio.NewReaderSize(io.NewSectionReader(run, 0, run.Size()), buffer), left: run.Size()}
			if err := c.advance(); err != nil {
				yield(nil, err)
				return
			}
			heap.Push(&heads, c)
		}
		for len(heads) > 0 && yield(heads[0].record, nil) {
			if heads[0].left == 0 {
				heap.Pop(&heads)
				continue
			}
			if err := heads[0].advance(); err != nil {
				yield(nil, err)
				return
			}
			heap.Fix(&heads, 0)
		}
	}
}

// cursor is at one record of a stored run.
type cursor struct {
	in     *bufio.Reader
	record []byte
	left   int64 // bytes after the record
}

func (c *cursor) advance() error {
	header, err := c.in.Peek(lengthBytes)
	if err != nil {
		return err
	}
	length := int(binary.LittleEndian.Uint32(header))
	_, _ = c.in.Discard(lengthBytes) // They are in the buffer.
	c.record = slices.Grow(c.record[:0], length)[:length]
	c.left -= int64(lengthBytes + length)
	_, err = io.ReadFull(c.in, c.record)
	return err
}

// cursors is a heap, with the least record first.
type cursors []*cursor

func (h *cursors) Len() int           { return len(*h) }
func (h *cursors) Less(i, j int) bool { return bytes.Compare((*h)[i].record, (*h)[j].record) < 0 }
func (h *cursors) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *cursors) Push(c any)         { *h = append(*h, c.(*cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
