package state

import "context"

// Lake is what the lake's writer last said of its work.
type Lake struct {
	Format int    `json:"format"`
	Path   string `json:"path"`
	// Version is that of the Delta table, or -1 before its first commit.
	Version int64 `json:"version"`
	Rides   int64 `json:"rides"`
	// Sequence is that of the last message of the output stream that it has passed.
	Sequence uint64 `json:"sequence"`
	// Paused is why the writer cannot go on, if it cannot.
	Paused string `json:"paused,omitempty"`
}

const lakeKey = "lake"

// Lake reads the lake's status. Its path is empty if no lake has been written.
func (s *Store) Lake(ctx context.Context) (Lake, error) {
	status := Lake{Version: -1}
	err := s.getIfThere(ctx, lakeKey, &status)
	return status, err
}

// SetLake stores the lake's status.
func (s *Store) SetLake(ctx context.Context, status Lake) error {
	status.Format = format
	return s.put(ctx, lakeKey, status)
}
