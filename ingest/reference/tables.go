package reference

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/operators/atlas"
)

// tableRow is a row of TLC's table of zones, or of NOAA's daily summaries.
type tableRow struct {
	id      event.Int
	zone    event.Zone
	date    event.Time
	weather event.Weather
}

// tableColumns has the publishers' names.
var tableColumns = event.Columns[tableRow]{
	event.NewColumn("LocationID", func(r *tableRow) event.Value { return &r.id }),
	event.NewColumn("Borough", func(r *tableRow) event.Value { return (*event.Text)(&r.zone.Borough) }),
	event.NewColumn("Zone", func(r *tableRow) event.Value { return (*event.Text)(&r.zone.Name) }),
	event.NewColumn("service_zone", func(r *tableRow) event.Value { return (*event.Text)(&r.zone.ServiceZone) }),
	event.NewColumn("DATE", func(r *tableRow) event.Value { return &r.date }),
	event.NewColumn("PRCP", func(r *tableRow) event.Value { return &r.weather.Precipitation }),
	event.NewColumn("SNWD", func(r *tableRow) event.Value { return &r.weather.SnowDepth }),
	event.NewColumn("SNOW", func(r *tableRow) event.Value { return &r.weather.Snowfall }),
	event.NewColumn("TMAX", func(r *tableRow) event.Value { return &r.weather.MaxTemperature }),
	event.NewColumn("TMIN", func(r *tableRow) event.Value { return &r.weather.MinTemperature }),
	event.NewColumn("AWND", func(r *tableRow) event.Value { return &r.weather.Wind }),
}

func checkHeader(has []string) error {
	if slices.Contains(has, "LocationID") && slices.Contains(has, "Borough") || slices.Contains(has, "DATE") && slices.Contains(has, "PRCP") {
		return nil
	}
	return errors.New("neither the LocationID and Borough of taxi zones nor the DATE and PRCP of weather")
}

func (l *loader) loadTable(files fs.FS, member string) error {
	open := func() (io.ReadCloser, error) { return files.Open(member) }
	return ingest.ReadTable(open, tableColumns, checkHeader, func(row *tableRow) error {
		switch {
		case row.id.Valid:
			l.Zones[row.id.Value], l.listed = row.zone, l.listed+1
			return nil
		case row.date.Null():
			return errors.New("it has no LocationID or DATE")
		}
		if err := checkWeather(&row.weather, row.date.Clock()); err != nil {
			return err
		}
		// Two downloads may overlap.
		if earlier, twice := l.Weather[atlas.Day(row.date)]; twice && earlier != row.weather {
			return fmt.Errorf("%.10s comes twice, with different weather: all of it must be of one station", row.date)
		}
		l.Weather[atlas.Day(row.date)] = row.weather
		return nil
	})
}

// coldestHigh is, for each month, a TMAX in °F that is too cold for New York in this
// century. In °C, most days are below it.
var coldestHigh = [...]float64{time.January: 8, 8, 18, 30, 38, 45, 50, 50, 45, 35, 22, 8}

// checkWeather refuses other units than NOAA's standard ones, and clears its mark for a gap.
func checkWeather(w *event.Weather, day time.Time) error {
	for _, value := range []*event.Float{&w.Precipitation, &w.SnowDepth, &w.Snowfall, &w.Wind, &w.MaxTemperature, &w.MinTemperature} {
		if value.Value == -9999 {
			*value = event.Float{}
		}
	}
	switch high := w.MaxTemperature; {
	case high.Valid && (high.Value > 130 || day.Year() >= 2000 && high.Value < coldestHigh[day.Month()]):
		return fmt.Errorf("a TMAX of %g in %s is not °F: ask NOAA for standard units", high.Value, day.Month())
	case w.Precipitation.Value > 20:
		return fmt.Errorf("a PRCP of %g is not inches: ask NOAA for standard units", w.Precipitation.Value)
	case min(w.Precipitation.Value, w.SnowDepth.Value, w.Snowfall.Value, w.Wind.Value) < 0:
		return errors.New("its rain, snow or wind is negative")
	}
	return nil
}
