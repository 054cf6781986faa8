package event

import (
	"fmt"
	"reflect"
	"unsafe"
)

// place is where a field lies in its event. Finding a field by its offset, and not
// through the accessor of each struct around it, halves the cost of encoding a ride.
type place struct {
	offset uintptr
	kind   kind
}

type kind uint8

const (
	textKind kind = iota
	intKind
	floatKind
	moneyKind
	boolKind
	timeKind
	idKind
	flagsKind
	attributesKind
)

func placeOf[T any](event *T, field Value) place {
	offset := reflect.ValueOf(field).Pointer() - uintptr(unsafe.Pointer(event))
	for kind := textKind; kind <= attributesKind && offset < unsafe.Sizeof(*event); kind++ {
		if reflect.TypeOf(kind.at(nil)) == reflect.TypeOf(field) {
			return place{offset, kind}
		}
	}
	panic(fmt.Sprintf("event: a column's %T is not within its %T", field, *event))
}

// in returns the field's address within an event.
func (p place) in(event unsafe.Pointer) unsafe.Pointer { return unsafe.Add(event, p.offset) }

// null is [Value.Null], without the call through an interface for the commonest kinds.
func (k kind) null(field unsafe.Pointer) bool {
	switch k {
	case textKind:
		return (*Text)(field).Null()
	case intKind:
		return (*Int)(field).Null()
	case floatKind:
		return (*Float)(field).Null()
	case moneyKind:
		return (*Money)(field).Null()
	default:
		return k.at(field).Null()
	}
}

func (k kind) at(field unsafe.Pointer) Value {
	switch k {
	case textKind:
		return (*Text)(field)
	case intKind:
		return (*Int)(field)
	case floatKind:
		return (*Float)(field)
	case moneyKind:
		return (*Money)(field)
	case boolKind:
		return (*Bool)(field)
	case timeKind:
		return (*Time)(field)
	case idKind:
		return (*ID)(field)
	case flagsKind:
		return (*Flags)(field)
	case attributesKind:
		return (*Attributes)(field)
	}
	return nil
}
