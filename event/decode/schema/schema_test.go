package schema

import (
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/tipstream/tipstream/event/decode"
)

// raw is bytes that [avro] passes on as they are.
type raw string

// avro encodes values one after another, as a record's fields are. An int is also a count or a choice.
func avro(values ...any) (encoded []byte) {
	for _, value := range values {
		switch value := value.(type) {
		case int:
			encoded = binary.AppendVarint(encoded, int64(value))
		case float32:
			encoded = binary.LittleEndian.AppendUint32(encoded, math.Float32bits(value))
		case float64:
			encoded = binary.LittleEndian.AppendUint64(encoded, math.Float64bits(value))
		case string:
			encoded = append(binary.AppendVarint(encoded, int64(len(value))), value...)
		case raw:
			encoded = append(encoded, value...)
		}
	}
	return encoded
}

func prefixed(id uint32, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, id), body...)
}

// writeFiles takes paths and their contents in turn, and returns where the first is.
func writeFiles(t testing.TB, files ...string) string {
	folder := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(folder, files[i])
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(files[i+1]), 0o600))
	}
	return filepath.Join(folder, files[0])
}

func readerOf(t testing.TB, format decode.Format, schema string) *Reader {
	file, err := Open(format, writeFiles(t, "schema", schema), "")
	require.NoError(t, err)
	return &Reader{File: file}
}

func fieldsOf(t testing.TB, reader *Reader, value []byte) map[string]string {
	t.Helper()
	var record decode.Record
	require.NoError(t, reader.Read(t.Context(), value, &record))
	fields := map[string]string{}
	for i, name := range record.Names {
		fields[name] = record.Cells[i]
	}
	return fields
}

func errorOf(t testing.TB, reader *Reader, value []byte) error {
	t.Helper()
	var record decode.Record
	err := reader.Read(t.Context(), value, &record)
	require.Error(t, err)
	require.Empty(t, record.Names)
	return err
}

// descriptorOf compiles a .proto file with Protobuf's own tools.
func descriptorOf(t testing.TB, schema string) protoreflect.FileDescriptor {
	files := map[string]string{
		"ride.proto": schema,
		"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type;
			message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
		"google/type/money.proto": `syntax = "proto3"; package google.type;
			message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
	}
	resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(files)}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}
	compiled, err := compiler.Compile(t.Context(), "ride.proto")
	require.NoError(t, err)
	return compiled[0]
}

// protobuf encodes the first message of a schema, from its text format.
func protobuf(t testing.TB, schema, text string) []byte {
	message := dynamicpb.NewMessage(descriptorOf(t, schema).Messages().Get(0))
	require.NoError(t, prototext.Unmarshal([]byte(text), message))
	encoded, err := proto.Marshal(message)
	require.NoError(t, err)
	return encoded
}
