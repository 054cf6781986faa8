package schema

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// absence is what it means that a record lacks a field.
//
// Proto3 does not send a zero, unless the field is optional, so a missing tip or distance is 0. But it sends
// no more for a field that was never set, and for some fields that is the only likely reading.
type absence uint8

const (
	isNull absence = iota
	isZero
	isZeroInBill // and null in a late tip
)

// countedColumns are those, besides sums of money, of which 0 is a value. It is none of a time, a place or a code.
var countedColumns = []string{"trip_distance", "trip_time_in_secs", "passenger_count"}

const tipColumn, totalColumn = "tip_amount", "total_amount"

// absenceOf takes a field that has no presence.
func absenceOf(field *protoField) absence {
	column := decode.Named(field.name)
	switch {
	case field.message != nil || field.kind == 0:
		return isNull
	case column == nil || column.Name == tipColumn:
		return isZero
	case isMoney(column) || slices.Contains(countedColumns, column.Name):
		return isZeroInBill
	case field.kind == protoreflect.EnumKind || field.kind == protoreflect.BoolKind:
		return isZeroInBill
	}
	return isNull
}

func isMoney(column *event.Column[event.Ride]) bool {
	_, is := column.Field(&event.Ride{}).(*event.Money)
	return is
}

func chargesOf(fields []protoField) (charges []int) {
	hasTip, hasFare := false, false
	for i, field := range fields {
		switch column := decode.Named(field.name); {
		case column == nil || column.Name == totalColumn:
		case column.Name == tipColumn:
			hasTip = true
		case isMoney(column):
			hasFare = hasFare || column.Name == "fare_amount"
			charges = append(charges, i)
		}
	}
	if !hasTip || !hasFare {
		return nil
	}
	return charges
}

// isLateTip reports whether a fare has none of its charges. Read as zeros, they would replace the ride's own.
func (m *protoMessage) isLateTip(slots []slot) bool {
	return m.charges != nil && !slices.ContainsFunc(m.charges, func(i int) bool { return slots[i].seen })
}

// labelsOf gives PAYMENT_TYPE_CASH of the enum PaymentType as CASH, and its PAYMENT_TYPE_UNSPECIFIED as "".
func labelsOf(enum *descriptorpb.EnumDescriptorProto) map[int32]string {
	labels := map[int32]string{}
	for _, value := range slices.Backward(enum.GetValue()) { // The first of two names for a number counts.
		label := withoutPrefix(value.GetName(), enum.GetName())
		if value.GetNumber() == 0 && strings.HasSuffix(label, "UNSPECIFIED") {
			label = ""
		}
		labels[value.GetNumber()] = label
	}
	return labels
}

func withoutPrefix(label, enum string) string {
	for i, c := range label {
		if c == '_' && decode.Fold(label[:i]) == decode.Fold(enum) {
			return label[i+1:]
		}
	}
	return label
}
