package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/tipstream/tipstream/event"
)

// parquetColumn reads the cells of one column. Its values point into the page that is open,
// so a long value that many rows share is never copied for each of them.
type parquetColumn struct {
	name     string
	index    int // among the file's leaves
	nullable bool
	list     bool // of numbers
	int96    bool // a time that does not say whether it is in UTC
	format   func(parquet.Value) string

	pages  parquet.Pages
	page   parquet.Page
	reader parquet.ValueReader // of page
	buffer [256]parquet.Value
	values []parquet.Value // the unread part of buffer
}

// start turns to the column's chunk of a row group.
func (c *parquetColumn) start(group parquet.RowGroup) {
	c.close()
	c.pages = group.ColumnChunks()[c.index].Pages()
}

func (c *parquetColumn) close() {
	c.releasePage()
	if c.pages != nil {
		_ = c.pages.Close() // It only frees buffers.
	}
	c.pages, c.values = nil, nil
}

func (c *parquetColumn) releasePage() {
	parquet.Release(c.page)
	c.page, c.reader = nil, nil
}

// next returns the value of the next row. It is valid until the next call.
func (c *parquetColumn) next() (parquet.Value, error) {
	value, err := c.peek()
	if err == nil {
		c.values = c.values[1:]
	}
	return value, err
}

// restOfList reads on from the first number of a row's list, and returns the list as JSON.
func (c *parquetColumn) restOfList(first string) (string, error) {
	cell := "[" + first
	for {
		value, err := c.peek()
		if errors.Is(err, io.EOF) || err == nil && value.RepetitionLevel() == 0 {
			return cell + "]", nil
		} else if err != nil {
			return "", err
		}
		c.values = c.values[1:]
		if len(cell) <= event.MaxTextBytes { // By then it is no pair.
			number, _ := c.cell(value)
			cell += "," + number
		}
	}
}

func (c *parquetColumn) peek() (parquet.Value, error) {
	for len(c.values) == 0 {
		if c.page == nil {
			page, err := c.pages.ReadPage()
			if err != nil {
				return parquet.Value{}, err
			}
			c.page, c.reader = page, page.Values()
		}
		n, err := c.reader.ReadValues(c.buffer[:])
		if err != nil && !errors.Is(err, io.EOF) {
			return parquet.Value{}, err
		}
		c.values = c.buffer[:n]
		if n == 0 {
			c.releasePage()
		}
	}
	return c.values[0], nil
}

// cell returns a value as text. Of one that is too long for any field, it returns the start and a fault.
func (c *parquetColumn) cell(value parquet.Value) (cell string, fault error) {
	if value.IsNull() {
		return "", nil
	}
	if kind := value.Kind(); kind == parquet.ByteArray || kind == parquet.FixedLenByteArray {
		if text := bytes.TrimSpace(value.ByteArray()); len(text) > event.MaxTextBytes {
			fault = fmt.Errorf("%s: %d bytes is over the limit of %d", c.name, len(text), event.MaxTextBytes)
			return string(text[:event.MaxTextBytes]), fault
		} else if len(value.ByteArray()) > event.MaxTextBytes {
			return string(text), nil
		}
	}
	return c.format(value), nil
}
