package inspect

// rule says how people name one of our fields. Words stand between spaces.
type rule struct {
	field string
	// needs has groups of words. The name, or the objects that it lies within, must have one of each.
	needs []string
	// may has the other words that the name itself may have. Any word but those rules it out.
	may   string
	units map[string]string // what converts a value, by the word that names its unit
}

const (
	rides    = "trip ride journey booking order job"
	ids      = "id uuid guid key number no nr num ref reference code"
	starting = "start started starts starting begin began pickup pick picked pu origin from departure departed"
	ending   = "end ended ends ending finish finished dropoff drop dropped do " +
		"destination dest to arrival arrived completed"
	ofAnEnd = rides + " up off "
	times   = ofAnEnd + "at on time date datetime timestamp ts dt utc local epoch ms millis"
	places  = ofAnEnd + "location point position centroid gps coordinates"
	amounts = rides + " amount amt value usd dollars paid charge fee"
)

var (
	money     = map[string]string{"cents": " / 100", "cent": " / 100"}
	distances = map[string]string{
		"km": " / 1.609344", "kms": " / 1.609344", "kilometers": " / 1.609344", "kilometres": " / 1.609344",
		"m": " / 1609.344", "meters": " / 1609.344", "metres": " / 1609.344",
	}
	durations = map[string]string{
		"min": " * 60", "mins": " * 60", "minutes": " * 60", "ms": " / 1000", "millis": " / 1000",
	}
)

// rules come surest first, since each of their fields and of ours is matched once.
var rules = []rule{
	{field: "ride_id", needs: []string{rides}, may: ids},
	{field: "medallion", needs: []string{"medallion cab taxi vehicle car plate"}, may: ids + " license licence"},
	{field: "hack_license", needs: []string{"hack driver chauffeur"}, may: ids + " license licence badge"},
	{field: "pickup_datetime", needs: []string{starting}, may: times},
	{field: "dropoff_datetime", needs: []string{ending}, may: times},

	{field: "pickup_longitude", needs: []string{starting, "lon lng long longitude"}, may: places},
	{field: "pickup_latitude", needs: []string{starting, "lat latitude"}, may: places},
	{field: "dropoff_longitude", needs: []string{ending, "lon lng long longitude"}, may: places},
	{field: "dropoff_latitude", needs: []string{ending, "lat latitude"}, may: places},
	{field: "passenger_count", needs: []string{"passengers pax riders"}, may: "count number num no n of"},
	{field: "passenger_count", needs: []string{"passenger rider", "count num n"}},
	{
		field: "trip_distance", may: rides + " in mi total", units: distances,
		needs: []string{"distance dist miles mileage km kms kilometers kilometres meters metres"},
	},
	{
		field: "trip_time_in_secs", may: rides + " in time duration elapsed", units: durations,
		needs: []string{"seconds secs sec minutes mins min"},
	},
	{field: "trip_time_in_secs", needs: []string{"duration", "s ms millis"}, may: rides + " in", units: durations},

	{field: "payment_type", needs: []string{"payment pay paid", "type method mode kind by with"}},
	{field: "payment_type", needs: []string{"method tender"}, may: "type"},
	{field: "tip_amount", needs: []string{"tip tips gratuity"}, may: amounts + " in", units: money},
	{field: "tolls_amount", needs: []string{"toll tolls"}, may: amounts + " in", units: money},
	{field: "surcharge", needs: []string{"extra extras surcharge surcharges"}, may: amounts + " in", units: money},
	{field: "total_amount", needs: []string{"total"}, may: amounts + " in fare price cost grand", units: money},
	{field: "fare_amount", needs: []string{"fare"}, may: amounts + " in base meter metered", units: money},
	{field: "fare_amount", needs: []string{"price cost amount cents"}, may: amounts + " in base", units: money},

	{field: "ride_id", needs: []string{"id uuid key"}, may: "unique"},
}

// wrappers are the objects that say nothing of what lies within them.
const wrappers = "data payload value body event record detail details message properties attributes"
