package forget

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
)

// ParseDriver reads a medallion and a licence as the decoder reads those of a record. One may be empty.
func ParseDriver(medallion, license string) (event.Driver, error) {
	var trip event.Trip
	for name, cell := range map[string]string{"medallion": medallion, "hack_license": license} {
		column := &event.TripColumns.Only(name)[0]
		if err := decode.Set(&decode.Values{}, column, &trip, cell); err != nil {
			return event.Driver{}, err
		}
		if cell != "" && column.Field(&trip).Null() {
			return event.Driver{}, fmt.Errorf("%s: %q stands for no value", name, cell)
		}
	}
	switch {
	case trip.Medallion == "" && trip.HackLicense == "":
		return event.Driver{}, errors.New("name the driver with --medallion or --license")
	case strings.HasPrefix(trip.Medallion, event.MadeUpPrefix):
		return event.Driver{}, errors.New("that medallion was made up for a ride that has none, and is no driver's")
	}
	return event.Driver{Medallion: trip.Medallion, License: trip.HackLicense}, nil
}
