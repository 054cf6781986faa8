package event

import "cmp"

// BeforeTip returns the bill that the rider sees when the meter asks for a tip. It
// reads neither Tip nor Total, so that a live fare and its history agree.
//
// Either half may name the vendor, so prefer [Ride.BeforeTip] where there is a trip.
func (f *Fare) BeforeTip() Money { return f.beforeTip(f.Vendor) }

// BeforeTip is [Fare.BeforeTip], for the vendor that either half names.
func (r *Ride) BeforeTip() Money { return r.Fare.beforeTip(cmp.Or(r.Trip.Vendor, r.Fare.Vendor)) }

func (f *Fare) beforeTip(vendor string) Money {
	sum := f.Amount.Cents + f.Surcharge.Cents + f.MTATax.Cents + f.Tolls.Cents + f.ImprovementSurcharge.Cents + f.fees()
	if vendor == "CMT" {
		sum -= f.listedTwice()
	}
	return Cents(sum)
}

func (f *Fare) fees() int64 {
	return f.CongestionSurcharge.Cents + f.AirportFee.Cents + f.CBDCongestionFee.Cents
}

// listedTwice returns the cents that CMT's meters put both in a column of their own
// and inside the surcharge or the tax. A refund has every charge negative.
func (f *Fare) listedTwice() (cents int64) {
	switch {
	case abs(f.Surcharge.Cents) >= abs(f.fees()):
		cents = f.fees()
	case abs(f.Surcharge.Cents) >= abs(f.CongestionSurcharge.Cents):
		cents = f.CongestionSurcharge.Cents
	}
	const taxWithImprovement = 1_50
	if abs(f.MTATax.Cents) == taxWithImprovement {
		cents += f.ImprovementSurcharge.Cents
	}
	return cents
}

func abs(cents int64) int64 { return max(cents, -cents) }

// RecordsNoTip reports whether the payment is known to be one whose tips the meter
// does not record.
func (f *Fare) RecordsNoTip() bool {
	return f.Payment == Cash || f.Payment == NoCharge || f.Payment == Dispute || f.Payment == Void
}
