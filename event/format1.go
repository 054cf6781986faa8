package event

import (
	"slices"

	"github.com/tipstream/tipstream/internal/codec"
)

// format1Charges are a fare's charges as format 1 has them in a prediction. It leaves out the four fields
// that the fare shares with its trip, and numbers the others from 1.
var format1Charges = func() Columns[Fare] {
	columns := slices.Clone(chargeColumns)
	for i := range columns {
		columns[i].tag -= 4
	}
	return columns
}()

// UnpackFormat1 reads a prediction as the checkpoints of format 1 hold it: its id, and then its trip,
// its charges, its pickup's zone and the added fields, each packed by itself.
func UnpackFormat1(stored []byte) (p Prediction, err error) {
	r := codec.NewReader(stored)
	idKind.skipPacked(r)
	TripColumns.skipPacked(r)
	format1Charges.skipPacked(r)
	ZoneColumns.skipPacked(r)
	addedColumns.skipPacked(r)
	if err := r.End(); err != nil {
		return p, err
	}

	packed := p.ID.unpack(string(stored))
	packed = TripColumns.Unpack(packed, &p.Trip)
	packed = format1Charges.Unpack(packed, &p.Fare)
	packed = ZoneColumns.Unpack(packed, &p.From.Zone)
	addedColumns.Unpack(packed, &p)
	p.Fare.Key, p.Fare.Vendor = p.Trip.Key, p.Trip.Vendor
	return p, nil
}
