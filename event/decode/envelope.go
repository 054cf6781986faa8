package decode

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
)

// connectSchema is the field in which Kafka Connect's JsonConverter describes the payload beside it.
const connectSchema = "schema"

// openEnvelopes leaves of a record just its row: Kafka Connect's payload, and within that Debezium's "after".
func (d *Decoder) openEnvelopes(r *Record) error {
	if schema, wrapped := r.connectEnvelope(); wrapped {
		if !r.hasWithin("payload.") {
			return ErrNoRide
		}
		r.keepOnly("payload.")
		if err := d.connect.apply(schema, r); err != nil {
			return err
		}
		r.typed = schema != ""
	}
	if err := r.openChange(); err != nil {
		return err
	}
	r.joinDecimals()
	return nil
}

// connectEnvelope returns the schema of a record that has nothing but that and a payload.
func (r *Record) connectEnvelope() (schema string, wrapped bool) {
	schema, wrapped = r.Get(connectSchema)
	if payload, _ := r.Get("payload"); !wrapped || payload != "" || len(r.Names) == 1 || schema != "" && schema[0] != '{' {
		return "", false
	}
	return schema, !slices.ContainsFunc(r.Names, func(name string) bool {
		return name != connectSchema && !isOrWithin(name, "payload")
	})
}

func isOrWithin(name, outer string) bool {
	rest, found := strings.CutPrefix(name, outer)
	return found && (rest == "" || rest[0] == '.')
}

// isChange reports whether a record that has an "op" is Debezium's, and not a ride with such a field.
func (r *Record) isChange() bool {
	hasRow := func(name string) bool { return isOrWithin(name, "after") || isOrWithin(name, "before") }
	isOurs := func(name string) bool { return name == "pickup_datetime" || name == "fare_amount" }
	return slices.ContainsFunc(r.Names, hasRow) && !slices.ContainsFunc(r.Names, isOurs)
}

// changePlaces are the fields in which Debezium's connectors say where in the database's log a change is.
var changePlaces = []string{
	"source.lsn", "source.file", "source.pos", "source.row", "source.change_lsn", "source.scn", "source.ts_ms",
}

func (r *Record) openChange() error {
	if deleted, _ := r.Get("__deleted"); deleted == "true" { // as ExtractNewRecordState marks it
		return ErrNoRide
	}
	operation, _ := r.Get("op")
	if operation == "" || !r.isChange() {
		return nil
	}
	switch operation {
	case "d", "t": // a delete or a truncate
		return ErrNoRide
	case "u":
		for _, name := range changePlaces {
			place, _ := r.Get(name)
			r.Version += place + "/"
		}
	case "c", "r":
	default:
		return nil
	}
	if document, _ := r.Get("after"); document != "" { // MongoDB's connector has it as text.
		version := r.Version
		r.Reset()
		r.Version = version
		return r.SetJSONText(document)
	}
	r.keepOnly("after.")
	r.zoneless = !r.typed // Debezium writes a time that has a zone as text.
	return nil
}

// explainDecimals adds the remedy to the error of a change whose numbers are in base64, with no scale to read them by.
func (r *Record) explainDecimals(err error) error {
	if !r.zoneless || !strings.HasSuffix(err.Error(), "is not a number") {
		return err
	}
	return fmt.Errorf("%w; if that is a decimal in base64, give the connector decimal.handling.mode=string, "+
		"or value.converter.schemas.enable=true", err)
}

// joinDecimals reads Debezium's decimals of no fixed scale, which are a scale and a value each.
func (r *Record) joinDecimals() {
	for i := len(r.Names) - 2; i >= 0; i-- {
		name, isScale := strings.CutSuffix(r.Names[i], ".scale")
		if !isScale || r.Names[i+1] != name+".value" {
			continue
		}
		if number, err := connectDecimal(r.Cells[i+1], r.Cells[i]); err == nil {
			r.Names = slices.Replace(r.Names, i, i+2, name)
			r.Cells = slices.Replace(r.Cells, i, i+2, number)
			r.plainJSON = false
		}
	}
}

func connectDecimal(encoded, scale string) (string, error) {
	const mostBytes = 64
	unscaled, err := base64.StdEncoding.DecodeString(encoded)
	places, scaleErr := strconv.ParseInt(scale, 10, 8)
	if err != nil || scaleErr != nil || len(unscaled) > mostBytes {
		return "", fmt.Errorf("%s is not a decimal in base64", quote(encoded))
	}
	return Decimal(unscaled, int(places)), nil
}

// Decimal writes a number that is given as big-endian two's complement, and the places of its point.
func Decimal(unscaled []byte, scale int) string {
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	if scale <= 0 {
		return n.String() + strings.Repeat("0", -scale)
	}
	sign, digits := "", new(big.Int).Abs(n).String()
	if n.Sign() < 0 {
		sign = "-"
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}

// ZonelessUnit returns the unit of a type of Debezium's that counts from 1970 on a clock with no zone, or 0.
func ZonelessUnit(connectName string) time.Duration {
	switch connectName {
	case "io.debezium.time.Timestamp":
		return time.Millisecond
	case "io.debezium.time.MicroTimestamp":
		return time.Microsecond
	case "io.debezium.time.NanoTimestamp":
		return time.Nanosecond
	}
	return 0
}

// Epoch returns the time, in UTC, that is so many units after 1970 began.
func Epoch(count int64, unit time.Duration) time.Time {
	perSecond := int64(time.Second / unit)
	return time.Unix(count/perSecond, count%perSecond*int64(unit)).UTC()
}

// connectSchemas remembers the last schema, which every record of a topic repeats.
type connectSchemas struct {
	text  string
	types map[string]connectField // the named ones, by path
}

type connectField struct {
	Field      string
	Name       string
	Parameters struct{ Scale string }
	Fields     []connectField
}

// apply spells out the values whose meaning only the schema gives.
func (c *connectSchemas) apply(schema string, r *Record) error {
	if schema != c.text {
		var root connectField
		if schema != "" && json.Unmarshal([]byte(schema), &root) != nil {
			return errors.New("the schema beside its payload is not Kafka Connect's")
		}
		c.text, c.types = strings.Clone(schema), map[string]connectField{}
		c.note("", root.Fields)
	}
	for i, name := range r.Names {
		field, cell := c.types[name], r.Cells[i]
		if field.Name == "" || cell == "" {
			continue
		}
		var err error
		if r.Cells[i], err = field.spell(cell); err != nil {
			return &event.FieldError{Column: "a decimal", Err: fmt.Errorf("%s: %w", quote(name), err)}
		}
	}
	return nil
}

func (c *connectSchemas) note(outer string, fields []connectField) {
	for _, field := range fields {
		if len(outer) < longestPath {
			c.note(outer+field.Field+".", field.Fields)
		}
		if field.Name != "" {
			c.types[outer+field.Field] = connectField{Name: field.Name, Parameters: field.Parameters}
		}
	}
}

func (f *connectField) spell(cell string) (string, error) {
	if f.Name == "org.apache.kafka.connect.data.Decimal" {
		// With decimal.format=NUMERIC it is a number. Base64 has no point, and comes in fours.
		if strings.Contains(cell, ".") || len(cell)%4 != 0 || strings.Trim(cell, "-0123456789") == "" {
			return cell, nil
		}
		return connectDecimal(cell, f.Parameters.Scale)
	}
	if unit := ZonelessUnit(f.Name); unit != 0 {
		if count, err := strconv.ParseInt(cell, 10, 64); err == nil {
			return Epoch(count, unit).Format(time.DateTime), nil
		}
	}
	return cell, nil
}
