package replay

import (
	"context"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
)

// Rides notes which rides some files have, so that they can be found in the lake once the stream has
// dropped them. The zero value is ready, and must be closed.
type Rides struct {
	selection lake.Selection[event.ReplayID]
	// whole counts those of which the files have both halves. Each of them has been predicted.
	whole int64

	last  event.ID
	holds [2]bool // of the last ride
}

// note takes rows in their sorted order, in which those of one ride are together.
func (r *Rides) note(row *ingest.Row, replay event.ReplayID) error {
	if id := row.Trip.ID(); id != r.last {
		r.last, r.holds = id, [2]bool{}
		if err := r.selection.Add(id, replay); err != nil {
			return err
		}
	}
	both := [2]bool{true, true}
	wasWhole := r.holds == both
	for _, side := range event.Sides {
		r.holds[side] = r.holds[side] || row.Holds[side]
	}
	if r.holds == both && !wasWhole {
		r.whole++
	}
	return nil
}

// Close frees its disk.
func (r *Rides) Close() { r.selection.Close() }

// Lake is where a collector finds the rides that the stream has dropped.
type Lake struct {
	Address string
	Rides   *Rides
	// CaughtUp returns when the lake has all of the pipeline's output.
	CaughtUp func(context.Context) error
	// HasForgotten is set if "tipstream forget" has removed rides.
	HasForgotten bool
	// Notef tells the user something that is not a result.
	Notef func(format string, args ...any)
}

const scoreAgain = `--out was not written: "tipstream score" makes them again`

var errEnough = errors.New("the caller has had enough")

// read fails rather than leave rides out unnoticed, unless visit has had enough.
func (l *Lake) read(ctx context.Context, visit visitor) error {
	if err := l.CaughtUp(ctx); err != nil {
		return err
	}
	table, err := lake.OpenContext(ctx, l.Address, lake.Latest)
	if err != nil {
		return err
	}
	missing := l.Rides.whole
	err = l.Rides.selection.Read(table, func(replay event.ReplayID, ride *event.Prediction) error {
		missing--
		enough, err := visit(replay, ride)
		if enough && err == nil {
			return errEnough
		}
		return err
	})
	switch {
	case errors.Is(err, errEnough):
		return nil
	case err != nil || missing <= 0:
		return err
	case l.HasForgotten:
		l.Notef(`the lake lacks %s rides of these files, as it does after "tipstream forget"`, humanize.Comma(missing))
		return nil
	}
	return fmt.Errorf("%w, and the lake lacks %s of them, so %s", errDropped, humanize.Comma(missing), scoreAgain)
}
