// Package atlas looks up where a ride was, and what the weather did.
package atlas

import "github.com/tipstream/tipstream/event"

// Atlas is reference data. Any part may be missing, and the zero value knows
// nothing. It is safe for concurrent use.
type Atlas struct {
	Zones      map[int64]event.Zone // by location id
	ZoneShapes *Shapes[int64]
	Tracts     *Shapes[event.Tract]
	Weather    map[int64]event.Weather // by [Day]
	// NoWeather, if set, is told of each pickup on a day that Weather lacks.
	NoWeather func(pickup event.Time)
	// Derive, if set, adds a user's own attributes to a ride that has all the rest.
	Derive func(*event.Prediction)
}

// Day returns the number of a reading's day.
func Day(t event.Time) int64 { return t.Seconds() / (24 * 60 * 60) }

// Locate adds to a ride all that the atlas knows of it.
func (a *Atlas) Locate(p *event.Prediction) {
	t := &p.Trip
	a.locate(&p.From, &t.PickupLocationID, t.PickupLongitude, t.PickupLatitude)
	a.locate(&p.To, &t.DropoffLocationID, t.DropoffLongitude, t.DropoffLatitude)
	var known bool
	if p.Weather, known = a.Weather[Day(t.Pickup)]; !known && !t.Pickup.Null() && a.NoWeather != nil {
		a.NoWeather(t.Pickup)
	}
}

func (a *Atlas) locate(end *event.End, id *event.Int, longitude, latitude event.Float) {
	if longitude.Valid && latitude.Valid {
		if tract := a.Tracts.Find(longitude.Value, latitude.Value); tract != nil {
			end.Tract = *tract
		}
		if !id.Valid {
			if zone := a.ZoneShapes.Find(longitude.Value, latitude.Value); zone != nil {
				*id = event.IntOf(*zone)
			}
		}
	}
	if zone, ok := a.Zones[id.Value]; ok && id.Valid {
		end.Zone = zone
	}
}
