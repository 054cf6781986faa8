package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/tipstream/tipstream/event"
)

// chunkRides bounds the rides that wait in memory. A larger batch is several statements of one transaction.
const chunkRides = 2000

// chunk holds the rides of one statement, each once, since a statement cannot write a row twice.
type chunk struct {
	rides  []event.Prediction
	places map[event.ID]int
	arrays [][]byte // by column, kept for their space
}

func newChunk() *chunk {
	return &chunk{places: map[event.ID]int{}, arrays: make([][]byte, len(columns))}
}

func (c *chunk) add(ride *event.Prediction) {
	place, known := c.places[ride.ID]
	switch {
	case !known:
		place = len(c.rides)
		c.places[ride.ID] = place
		c.rides = append(c.rides, *ride)
	case stepOf(ride) >= stepOf(&c.rides[place]):
		c.rides[place] = *ride
	default:
		return
	}
	c.rides[place].Flags = slices.Clone(ride.Flags)
}

func (c *chunk) clear() {
	c.rides = c.rides[:0]
	clear(c.places)
}

// write runs the statement of [upsertInto] for some of the chunk's rides.
func (c *chunk) write(ctx context.Context, tx pgx.Tx, upsert string, rides []event.Prediction) error {
	types := make([]uint32, len(columns))
	for i := range columns {
		types[i] = columns[i].stored.array
		c.arrays[i] = columns[i].appendArray(c.arrays[i][:0], rides)
	}
	_, err := tx.Conn().PgConn().ExecParams(ctx, upsert, c.arrays, types, []int16{pgx.BinaryFormatCode}, nil).Close()
	return err
}
