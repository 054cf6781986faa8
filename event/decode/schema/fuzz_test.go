package schema

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
)

// FuzzRead takes schemas too, since a registry or a record can bring any.
func FuzzRead(f *testing.F) {
	f.Add(nestedAvro, avro("A", 1, "B", 0, 1, "C", 0, 1, "fleet", 1, "north", 0))
	f.Add(debeziumAvro, prefixed(1, avro(0, 1, "7A21", "D1", 1, "\x02\x8a", 1, "\x0d", 1, 77, "u")))
	f.Add(nestedAvro, containerOf(nestedAvro, "null", 1, avro("A", 0, 0, 0)))
	f.Add(recordOf("R", "zones", `{"type":"array","items":`+nestedAvro+`}`), avro(1, "A", 0, 0, 0, 0))
	f.Add(everyProto, protobuf(f, everyProto, everyValue))
	f.Add(everyProto, prefixed(1, avro(2, 0, 0, raw("\x0a\x01A"))))
	f.Fuzz(func(t *testing.T, schema string, value []byte) {
		var file File
		var err error
		if json.Valid([]byte(schema)) {
			file, err = compileAvro([]source{{text: schema}})
		} else {
			file, err = compileProtobuf([]source{{text: schema}})
		}
		if err != nil {
			return
		}
		var record decode.Record
		if err := (&Reader{File: file}).Read(t.Context(), value, &record); err != nil {
			require.NotErrorIs(t, err, decode.ErrUnavailable)
			require.Empty(t, record.Names)
		}
		require.Len(t, record.Cells, len(record.Names))
		require.Less(t, len(strings.Join(record.Cells, "")), 1<<20+32*len(value))
	})
}
