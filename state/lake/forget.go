package lake

import (
	"context"
	"errors"

	"github.com/tipstream/tipstream/event"
)

// Forgotten is what [Forget] has removed.
type Forgotten struct {
	// Rides counts the rows that left the table's latest version.
	Rides int64 `json:"rides"`
	// Files counts the data files that were deleted, since they held such rides.
	Files int `json:"files"`
	// SetAside counts the deleted messages that had been set aside.
	SetAside int `json:"set_aside"`
	// ReadableFrom is the first version from which on time travel lacks no deleted file. It is 0 if none does.
	ReadableFrom int64 `json:"readable_from_version"`
	// Notes are sentences for the user: what became of time travel, and what could not be reached.
	Notes []string `json:"notes"`
}

// Forget removes a driver's rides from a table and from its old versions.
func Forget(ctx context.Context, address string, driver event.Driver) (Forgotten, error) {
	return Forgotten{}, errors.ErrUnsupported
}
