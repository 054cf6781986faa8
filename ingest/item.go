package ingest

import (
	"encoding/binary"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// item is a row on its way through the sort.
type item struct {
	pickup int64
	id     event.ID // of the key or, if there is none, of the whole row
	halves uint8
	source uint32
	line   uint64
	packed string // its trip and then its fare, once it is sorted
}

// The halves that an item may have.
const (
	tripHalf   = 1
	fareHalf   = 2
	bothHalves = tripHalf | fareHalf
)

func itemOf(row *Row, keys *decode.ContentKeys) item {
	return item{
		pickup: row.Trip.Pickup.Seconds(),
		id:     idOf(row, keys),
		halves: halvesOf(row),
		source: uint32(row.Source),
		line:   uint64(row.Line),
	}
}

func idOf(row *Row, keys *decode.ContentKeys) event.ID {
	if row.Trip.Routing() == "" {
		return keys.Of(row.Ride)
	}
	return row.Trip.ID()
}

func halvesOf(row *Row) (halves uint8) {
	if row.Holds[event.Trips] {
		halves |= tripHalf
	}
	if row.Holds[event.Fares] {
		halves |= fareHalf
	}
	return halves
}

const (
	headerBytes = 8 + 16 + 1 + 4 + 8
	idKeyBytes  = 16 + 1 + 4 + 8

	// signBit is flipped, so that the bytes of times before 1970 come first.
	signBit = 1 << 63
)

// appendHeader appends all of an item but its packed halves. Those bytes sort [byTime].
func (it *item) appendHeader(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(b, uint64(it.pickup)^signBit)
	b = append(b, it.id[:]...)
	b = append(b, it.halves)
	return it.appendOrigin(b)
}

// appendIDKey appends bytes that sort [byID].
func (it *item) appendIDKey(b []byte) []byte {
	lacksTrip := ^it.halves & tripHalf
	b = append(b, it.id[:]...)
	b = append(b, lacksTrip)
	return it.appendOrigin(b)
}

func (it *item) appendOrigin(b []byte) []byte {
	b = binary.BigEndian.AppendUint32(b, it.source)
	return binary.BigEndian.AppendUint64(b, it.line)
}

// decodeItem reads a header and the packed halves that follow it.
func decodeItem(b []byte) item {
	return item{
		pickup: int64(binary.BigEndian.Uint64(b) ^ signBit),
		id:     event.ID(b[8:24]),
		halves: b[24],
		source: binary.BigEndian.Uint32(b[25:]),
		line:   binary.BigEndian.Uint64(b[29:]),
		packed: string(b[headerBytes:]),
	}
}

// packer packs the halves of one row after another.
type packer struct {
	both   []byte
	halves [2][]byte // the parts of that, by side
}

func (p *packer) pack(row *Row) {
	p.both = p.both[:0]
	if row.Holds[event.Trips] {
		p.both = event.TripColumns.Pack(p.both, &row.Trip)
	}
	tripBytes := len(p.both)
	if row.Holds[event.Fares] {
		p.both = event.FareColumns.Pack(p.both, &row.Fare)
	}
	p.halves = [2][]byte{p.both[:tripBytes], p.both[tripBytes:]}
}

func (it *item) unpack(row *Row) {
	*row = Row{}
	row.Holds = [2]bool{it.halves&tripHalf != 0, it.halves&fareHalf != 0}
	row.Source, row.Line = int(it.source), int(it.line)
	fare := it.packed
	if row.Holds[event.Trips] {
		fare = event.TripColumns.Unpack(it.packed, &row.Trip)
	}
	if row.Holds[event.Fares] {
		event.FareColumns.Unpack(fare, &row.Fare)
		row.Trip.Key = row.Fare.Key
	}
	row.id, row.packed = it.id, [2]string{it.packed[:len(it.packed)-len(fare)], fare}
	row.due = row.Trip.Pickup
	if row.Trip.RideID != "" {
		row.due = event.Wall(time.Unix(it.pickup, 0).UTC())
	}
}
