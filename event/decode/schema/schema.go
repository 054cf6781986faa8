// Package schema reads Avro and Protobuf records, by a schema from a registry or from a file.
//
// A schema is compiled once, with the name of each of its fields. A record's bytes then go straight to
// the text of a [decode.Record], with no values in between: that is what makes it nearly as fast as JSON,
// and why it does not use a general library.
package schema

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/tipstream/tipstream/event/decode"
)

// layout is a compiled schema. Its methods add a record's fields, or with an error add none.
type layout interface {
	// readPrefixed takes what follows a registry's prefix.
	readPrefixed(body []byte, into *decode.Record) error
}

// File is a compiled schema that does not come from a registry.
type File interface {
	layout
	readBare(value []byte, into *decode.Record) error
}

// Open compiles a schema's file. Message names one in a Protobuf file; the default is the one that a
// record's prefix names, or else the first.
func Open(format decode.Format, path, message string) (File, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var file File
	switch format {
	case decode.Avro:
		file, err = compileAvro([]source{{path, string(text)}})
	case decode.Protobuf:
		file, err = openProtobuf(source{path, string(text)}, message)
	default:
		err = errors.New("a schema needs format: avro or format: protobuf")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// source is the text of a schema. In a list, each comes after those that it refers to.
type source struct{ name, text string }

// Reader implements [decode.Schemas]. It needs a registry, a file or both. With both, the file is for
// records that have no prefix.
type Reader struct {
	Registry *Registry
	File     File

	containers containerReader
}

// prefixBytes is the length of a registry's prefix: a zero, and the schema's id.
const prefixBytes = 5

// Read implements [decode.Schemas].
func (r *Reader) Read(ctx context.Context, value []byte, into *decode.Record) error {
	mayHavePrefix := len(value) >= prefixBytes && value[0] == 0
	switch {
	case bytes.HasPrefix(value, containerMagic):
		return r.containers.read(value, into)
	case mayHavePrefix:
		return r.readEitherWay(ctx, value, into)
	case r.File == nil:
		return errors.New("it has no Schema Registry's prefix: name its schema's file in the pipeline file")
	}
	return r.File.readBare(value, into)
}

// readEitherWay allows for bare Avro, which also starts with a zero if its first field is null, empty or 0.
// A reading must use every byte, which the wrong one seldom does.
func (r *Reader) readEitherWay(ctx context.Context, value []byte, into *decode.Record) error {
	if r.File == nil {
		return r.readPrefixed(ctx, value, into)
	}
	likelyID := value[1] == 0 // Registries count from 1, or from 100,001.
	if !likelyID && r.File.readBare(value, into) == nil {
		return nil
	}
	err := r.readPrefixed(ctx, value, into)
	if err == nil || errors.Is(err, decode.ErrUnavailable) {
		return err
	}
	if likelyID && r.File.readBare(value, into) == nil {
		return nil
	}
	return err
}

func (r *Reader) readPrefixed(ctx context.Context, value []byte, into *decode.Record) error {
	id, body := binary.BigEndian.Uint32(value[1:]), value[prefixBytes:]
	if r.Registry == nil {
		return r.File.readPrefixed(body, into)
	}
	schema, err := r.Registry.find(ctx, id)
	if err != nil {
		return err
	}
	if err := schema.readPrefixed(body, into); err != nil {
		return fmt.Errorf("with schema %d: %w", id, err)
	}
	return nil
}

// jsonSchema stands for any JSON Schema. Records are not checked against it.
type jsonSchema struct{}

func (jsonSchema) readPrefixed(body []byte, into *decode.Record) error {
	err := into.SetJSON(body)
	if err != nil {
		into.Reset()
	}
	return err
}
