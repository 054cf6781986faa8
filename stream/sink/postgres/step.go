package postgres

import (
	"fmt"

	"github.com/tipstream/tipstream/event"
)

// A ride's step orders its outputs: it is the revision, and a settled ride is past any open one.
// Of two outputs at one step the later wins, since a stream that has lost the first makes another.
const settledStep = 1 << 40

func stepOf(ride *event.Prediction) int64 {
	if ride.Settled.Value {
		return settledStep + ride.Revision.Value
	}
	return ride.Revision.Value
}

// stepIn is [stepOf] in SQL, for a row.
func stepIn(row string) string {
	return fmt.Sprintf("CASE WHEN %s.settled THEN %d ELSE 0 END + coalesce(%[1]s.revision, 0)", row, settledStep)
}
