package event

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheBillCountsEachChargeOnce(t *testing.T) {
	const fees = `"congestion_surcharge":2.5,"airport_fee":1.75,"cbd_congestion_fee":0.75`
	for charges, want := range map[string]string{
		`"vendor_id":2,"surcharge":5,` + fees:                                 "20.00",
		`"surcharge":5,` + fees:                                               "20.00",
		`"vendor_id":1,"surcharge":6,` + fees:                                 "16.00",
		`"vendor_id":1,"surcharge":3.5,` + fees:                               "16.00",
		`"vendor_id":1,"surcharge":1,` + fees:                                 "16.00",
		`"vendor_id":1,"mta_tax":1.5,"improvement_surcharge":1`:               "11.50",
		`"vendor_id":1,"mta_tax":0.5,"improvement_surcharge":1`:               "11.50",
		`"vendor_id":2,"mta_tax":1.5,"improvement_surcharge":1`:               "12.50",
		`"vendor_id":1,"tolls_amount":6.94,"tip_amount":3,"total_amount":100`: "16.94",

		`"vendor_id":1,"fare_amount":-10,"surcharge":-3,"congestion_surcharge":-2.5`: "-13.00",
	} {
		var ride Ride
		require.NoError(t, RideColumns.ParseJSON([]byte(`{"fare_amount":10,`+charges+`}`), &ride))
		assert.Equal(t, want, ride.BeforeTip().String(), "the trip has the vendor: %s", charges)
		ride.Trip.Vendor, ride.Fare.Vendor = "", ride.Trip.Vendor
		assert.Equal(t, want, ride.BeforeTip().String(), "the fare has the vendor: %s", charges)
		assert.Equal(t, want, ride.Fare.BeforeTip().String(), "a fare alone: %s", charges)
	}
}
