package schema

import (
	"bytes"
	"compress/flate"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tipstream/tipstream/event/decode"
)

// recordOf takes names and types in turn.
func recordOf(name string, fields ...string) string {
	var list []string
	for i := 0; i < len(fields); i += 2 {
		list = append(list, fmt.Sprintf(`{"name":%q,"type":%s}`, fields[i], fields[i+1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(list, ","))
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

const (
	pickupSeconds = 1357053108 // 2013-01-01 15:11:48 in UTC
	cents         = `{"type":"bytes","logicalType":"decimal","precision":8,"scale":2}`
	microReading  = `{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`
)

func TestAvroValues(t *testing.T) {
	for _, c := range []struct {
		schema string
		value  []byte
		want   string
	}{
		{`"boolean"`, []byte{1}, "true"},
		{`"int"`, avro(-64), "-64"},
		{`"long"`, avro(math.MaxInt64), "9223372036854775807"},
		{`"float"`, avro(float32(2.1)), "2.1"},
		{`"double"`, avro(-73.978165), "-73.978165"},
		{`"double"`, avro(2013000001.0), "2013000001"},
		{`"double"`, avro(math.NaN()), ""},
		{`"double"`, avro(math.Inf(-1)), "-Infinity"},
		{`{"type":"string","avro.java.string":"String"}`, avro("é"), "é"},
		{`"bytes"`, avro("\x02\x8a"), "Aoo="},
		{`["null","string"]`, avro(0), ""},
		{`["null","string","long"]`, avro(2, 7), "7"},
		{`{"type":"enum","name":"P","symbols":["CARD","CASH"]}`, avro(1), "CASH"},
		{logical("long", "timestamp-millis"), avro(pickupSeconds*1000 + 5), "2013-01-01T15:11:48.005Z"},
		{logical("long", "timestamp-micros"), avro(-1), "1969-12-31T23:59:59.999999Z"},
		{logical("long", "timestamp-nanos"), avro(int(pickupSeconds * 1e9)), "2013-01-01T15:11:48Z"},
		{logical("long", "local-timestamp-millis"), avro(pickupSeconds * 1000), "2013-01-01 15:11:48"},
		{microReading, avro(int(pickupSeconds * 1e6)), "2013-01-01 15:11:48"},
		{logical("int", "date"), avro(15706), "2013-01-01"},
		{logical("int", "time-millis"), avro(3_661_500), "01:01:01.5"},
		{logical("string", "timestamp-millis"), avro("soon"), "soon"},
		{logical("long", "unheard-of"), avro(1), "1"},
		{cents, avro("\x02\x8a"), "6.50"},
		{cents, avro("\xfb"), "-0.05"},
		{`{"type":"fixed","name":"F","size":9,"logicalType":"decimal","scale":1}`, append(make([]byte, 8), 65), "6.5"},
		{logical("bytes", "big-decimal"), avro(string(avro("\x02\x8a", 2))), "6.50"},
		{
			`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, []byte("0123456789abcdef"),
			"30313233-3435-3637-3839-616263646566",
		},
		{`{"type":"array","items":["null","string"]}`, avro(1, 0, -1, 4, 1, `a"`, 0), `[null,"a\""]`},
		{
			`{"type":"array","items":` + recordOf("S", "at", `"int"`, "tags", `{"type":"map","values":"long"}`) + `}`,
			avro(2, 5, 0, 6, 2, "a", 1, "b", 2, 0, 0), `[{"at":5,"tags":{}},{"at":6,"tags":{"a":1,"b":2}}]`,
		},
	} {
		reader := readerOf(t, decode.Avro, recordOf("R", "v", c.schema))
		assert.Equal(t, map[string]string{"v": c.want}, fieldsOf(t, reader, c.value), c.schema)
	}
}

func TestShortDecimalsAgreeWithLongOnes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10_000 {
		unscaled, scale := make([]byte, 1+random.IntN(8)), random.IntN(24)-2
		for i := range unscaled {
			unscaled[i] = byte(random.IntN(4) * 85)
		}
		var c cells
		c.decimal(nil, unscaled, int64(scale))
		require.Equal(t, decode.Decimal(unscaled, scale), string(c.text), "%x at %d", unscaled, scale)
	}
}

var nestedAvro = recordOf("fleet.Ride",
	"cab", recordOf("Cab", "id", `"string"`, "next", `["null","Cab"]`),
	"spare", `["null","fleet.Cab"]`,
	"tags", `{"type":"map","values":["null","string"]}`)

func TestAvroNamesFieldsWithinOthers(t *testing.T) {
	reader := readerOf(t, decode.Avro, nestedAvro)
	assert.Equal(t, map[string]string{"cab.id": "7A21", "cab.next": "", "spare": "", "tags.fleet": "north"},
		fieldsOf(t, reader, avro("7A21", 0, 0, 1, "fleet", 1, "north", 0)))
	assert.Equal(t, map[string]string{
		"cab.id": "A", "cab.next": `{"id":"B","next":null}`, "spare.id": "C", "spare.next": "",
	}, fieldsOf(t, reader, avro("A", 1, "B", 0, 1, "C", 0, 0)))

	either := readerOf(t, decode.Avro, "["+recordOf("Fare", "fare", `"int"`)+","+recordOf("Tip", "tip", `"int"`)+"]")
	assert.Equal(t, map[string]string{"tip": "2"}, fieldsOf(t, either, avro(1, 2)))
}

var (
	debeziumRow = recordOf("Value", "medallion", `"string"`, "hack_license", `"string"`,
		"pickup_datetime", microReading,
		"fare_amount", cents, "tip_amount", recordOf("VariableScaleDecimal", "scale", `"int"`, "value", `"bytes"`))
	debeziumAvro = recordOf("Envelope", "before", `["null",`+debeziumRow+`]`, "after", `["null","Value"]`,
		"source", recordOf("io.debezium.connector.postgresql.Source", "lsn", `["null","long"]`), "op", `"string"`)
)

func TestDebeziumsAvroIsOpened(t *testing.T) {
	const connectTime = `{"type":"long","logicalType":"timestamp-millis",
		"connect.name":"org.apache.kafka.connect.data.Timestamp"}`
	for schema, pickup := range map[string]int{
		debeziumAvro: pickupSeconds * 1e6,
		strings.Replace(debeziumAvro, microReading, connectTime, 1): pickupSeconds * 1e3,
	} {
		decoder := decode.Topic{Schemas: readerOf(t, decode.Avro, schema)}.NewDecoder(decode.OfFares)
		row := raw(avro("7A21", "D1", pickup, "\x02\x8a", 1, "\x0d"))
		update, err := decoder.Decode(t.Context(), prefixed(1, avro(1, row, 1, row, 1, 77, "u")))
		require.NoError(t, err)
		fare, err := update.Fare.MarshalJSON()
		require.NoError(t, err)
		assert.JSONEq(t, `{"medallion":"7A21","hack_license":"D1","pickup_datetime":"2013-01-01 15:11:48",
			"fare_amount":6.5,"tip_amount":1.3}`, string(fare))
		assert.Contains(t, update.Version, "77")

		_, err = decoder.Decode(t.Context(), prefixed(1, avro(1, row, 0, 1, 78, "d")))
		assert.ErrorIs(t, err, decode.ErrNoRide)
	}
}

func containerOf(schema, codec string, records int, block []byte) []byte {
	const marker = raw("0123456789abcdef")
	return avro(raw(containerMagic), 2, "avro.schema", schema, "avro.codec", codec, 0, marker,
		records, string(block), marker)
}

func deflated(t *testing.T, data []byte) []byte {
	var packed bytes.Buffer
	writer, err := flate.NewWriter(&packed, flate.BestSpeed)
	require.NoError(t, err)
	_, err = writer.Write(data)
	require.NoError(t, err)
	require.NoError(t, writer.Close())
	return packed.Bytes()
}

func TestAvroInEveryFrame(t *testing.T) {
	schema := recordOf("R", "a", `["null","int"]`, "b", `["null","int"]`, "cab", `"string"`)
	reader := readerOf(t, decode.Avro, schema)
	body := avro(0, 0, "7A21") // which starts as a prefix does
	for frame, value := range map[string][]byte{
		"bare":          body,
		"prefix":        prefixed(100_001, body),
		"large id":      prefixed(1<<30, body),
		"single object": avro(raw("\xC3\x0112345678"), raw(body)),
		"container":     containerOf(schema, "null", 1, body),
		"deflate":       containerOf(schema, "deflate", 1, deflated(t, body)),
		"snappy":        containerOf(schema, "snappy", 1, append(snappy.Encode(nil, body), "sum!"...)),
	} {
		assert.Equal(t, map[string]string{"a": "", "b": "", "cab": "7A21"}, fieldsOf(t, reader, value), frame)
	}
	another := containerOf(recordOf("R", "n", `"int"`), "", 1, avro(3))
	assert.Equal(t, map[string]string{"n": "3"}, fieldsOf(t, reader, another))
	assert.ErrorContains(t, errorOf(t, reader, containerOf(schema, "null", 2, append(body, body...))), "of its own")
	assert.ErrorContains(t, errorOf(t, reader, containerOf(schema, "xz", 1, body)), "codec")
	zeros := deflated(t, make([]byte, 2<<20))
	assert.ErrorIs(t, errorOf(t, reader, containerOf(schema, "deflate", 1, zeros)), errTooLarge)
	assert.ErrorIs(t, errorOf(t, reader, containerOf(schema, "snappy", 1, []byte("\xff\xff\xff\x7fsum!"))), errTooLarge)
}

func TestDamagedAvro(t *testing.T) {
	for _, c := range []struct {
		schema string
		value  []byte
		want   string
	}{
		{`"string"`, avro(1 << 40), "ends in the middle"},
		{`"string"`, avro(-1), "ends in the middle"},
		{`"long"`, bytes.Repeat([]byte{0xff}, 11), "ends in the middle"},
		{`"int"`, avro(1, 1), "bytes are left"},
		{`"boolean"`, []byte{2}, "neither 0 nor 1"},
		{`["null","int"]`, avro(2), "choice 2"},
		{`{"type":"array","items":"null"}`, avro(1 << 60), "far more than its size"},
		{`{"type":"array","items":"null"}`, avro(math.MinInt64, 0), "far more than its size"},
		{`["null","R"]`, bytes.Repeat(avro(1), 100_000), "too deeply"},
		{`"R"`, avro(1), "too deeply"},
		{cents, avro(strings.Repeat("9", 100_000)), "too many digits"},
		{logical("bytes", "big-decimal"), avro(string(avro("9", 1<<40))), "too many digits"},
	} {
		reader := readerOf(t, decode.Avro, recordOf("R", "v", c.schema))
		assert.ErrorContains(t, errorOf(t, reader, c.value), c.want, c.schema)
	}
}

func TestAvroSchemaThatDoublesAtEachLevel(t *testing.T) {
	schema := recordOf("L0")
	for level := 1; level < 40; level++ {
		inner := fmt.Sprintf(`"L%d"`, level-1)
		schema = recordOf(fmt.Sprint("L", level),
			"a", schema, "b", inner, "c", inner, "d", inner, "e", inner, "f", inner)
	}
	assert.ErrorIs(t, errorOf(t, readerOf(t, decode.Avro, schema), nil), errTooLarge)
}

func TestMistakesInAnAvroSchema(t *testing.T) {
	for schema, want := range map[string]string{
		`syntax = "proto3";`: "not an Avro schema",
		strings.Repeat("[", 200) + strings.Repeat("]", 200):    "too deeply",
		recordOf("R", strings.Repeat("n", 1000), `"int"`):      "too long",
		recordOf(strings.Repeat("n", 1000)+".R", "n", `"int"`): "too long",

		`"string"`:                    "not of a record",
		`{"type":"object"}`:           `does not define the type "object"`,
		`{"type":"record"}`:           "no list of fields",
		recordOf("R", "cab", `"Cab"`): `field "cab": the Avro schema does not define the type "Cab"`,
	} {
		_, err := Open(decode.Avro, writeFiles(t, "ride.avsc", schema), "")
		assert.ErrorContains(t, err, "ride.avsc: ")
		assert.ErrorContains(t, err, want)
	}
}
