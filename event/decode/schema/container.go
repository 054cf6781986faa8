package schema

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/klauspost/compress/snappy"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

var containerMagic = []byte("Obj\x01")

// containerReader reads records that are each a whole Avro file, with its own schema.
type containerReader struct {
	last atomic.Pointer[containerSchema]
}

type containerSchema struct {
	text     string
	compiled *avroSchema
}

type container struct {
	schema, block []byte
	codec         string
}

func (c *containerReader) read(value []byte, into *decode.Record) error {
	file, err := splitContainer(value)
	if err != nil {
		return fmt.Errorf("not an Avro file of one record: %w", err)
	}
	schema := c.last.Load()
	if schema == nil || schema.text != string(file.schema) {
		schema = &containerSchema{text: string(file.schema)}
		if schema.compiled, err = compileAvro([]source{{text: schema.text}}); err != nil {
			return err
		}
		c.last.Store(schema)
	}
	body, err := file.unpack()
	if err != nil {
		return fmt.Errorf("the Avro file cannot be unpacked: %w", err)
	}
	return schema.compiled.read(body, into)
}

func splitContainer(value []byte) (file container, err error) {
	const markerBytes = 16
	r := avroReader{rest: value[len(containerMagic):], out: &cells{}}
	r.eachItem(func() {
		switch key, entry := string(r.sized()), r.sized(); key {
		case "avro.schema":
			file.schema = entry
		case "avro.codec":
			file.codec = string(entry)
		}
	})
	marker := r.take(markerBytes)
	records := r.long()
	file.block = r.sized()
	switch closing := r.take(markerBytes); {
	case r.out.err != nil:
		return file, r.out.err
	case !bytes.Equal(closing, marker):
		return file, errors.New("its block does not end with its marker")
	case records != 1 || len(r.rest) > 0:
		return file, errors.New("send each ride as a record of its own")
	}
	return file, nil
}

func (c container) unpack() ([]byte, error) {
	const checksumBytes = 4
	switch c.codec {
	case "", "null":
		return c.block, nil
	case "deflate":
		body, err := io.ReadAll(io.LimitReader(flate.NewReader(bytes.NewReader(c.block)), event.MaxRecordBytes+1))
		if len(body) > event.MaxRecordBytes {
			return nil, errTooLarge
		}
		return body, err
	case "snappy":
		packed := c.block[:max(len(c.block)-checksumBytes, 0)]
		if size, _ := snappy.DecodedLen(packed); size > event.MaxRecordBytes {
			return nil, errTooLarge
		}
		return snappy.Decode(nil, packed)
	}
	return nil, fmt.Errorf("its codec %.40q is none of null, deflate and snappy", c.codec)
}
