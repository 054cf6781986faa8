package lake

import (
	"encoding/json"
	"math"
	"strings"
	"time"

	"github.com/tipstream/tipstream/event"
)

// statistics is what the log says of a file's rows, as far as we use it.
type statistics struct {
	NumRecords int64       `json:"numRecords"`
	MinValues  boundValues `json:"minValues,omitzero"`
	MaxValues  boundValues `json:"maxValues,omitzero"`
}

type boundValues struct {
	Pickup string `json:"pickup_datetime"`
}

func (f *addFile) statistics() (stats statistics) {
	_ = json.Unmarshal([]byte(f.Stats), &stats) // Another writer may leave them out.
	return stats
}

func (f *addFile) rows() int64 { return f.statistics().NumRecords }

// period is the first and the last of some pickup times, in seconds on the wall clock.
type period struct{ first, last int64 }

var (
	never  = period{math.MaxInt64, math.MinInt64}
	always = period{math.MinInt64, math.MaxInt64}
)

func (p period) including(pickup event.Time) period {
	if pickup.Null() {
		return always
	}
	return period{min(p.first, pickup.Seconds()), max(p.last, pickup.Seconds())}
}

func encodeStatistics(rows int64, pickups period) string {
	const layout = "2006-01-02T15:04:05.000"
	stats := statistics{NumRecords: rows}
	if pickups != always && pickups != never {
		stats.MinValues.Pickup = time.Unix(pickups.first, 0).UTC().Format(layout)
		stats.MaxValues.Pickup = time.Unix(pickups.last, 0).UTC().Format(layout)
	}
	text, _ := json.Marshal(stats) // It has nothing that can fail.
	return string(text)
}

// pickups returns a period that all the rides of a file began in.
func (f *addFile) pickups() period {
	if f.knownPickups == nil {
		f.knownPickups = new(f.statistics().pickups())
	}
	return *f.knownPickups
}

// pickups does not trust a bound with a zone, which may have been shifted.
func (s statistics) pickups() period {
	first, errFirst := time.Parse(time.DateTime, strings.Replace(s.MinValues.Pickup, "T", " ", 1))
	last, errLast := time.Parse(time.DateTime, strings.Replace(s.MaxValues.Pickup, "T", " ", 1))
	if errFirst != nil || errLast != nil {
		return always
	}
	return period{first.Unix(), last.Unix()}
}
