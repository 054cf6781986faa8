package state

import "context"

// Lake is what the lake's writer last said of its work.
type Lake struct {
	Format int    `json:"format"`
	Path   string `json:"path"`
	// Version is that of the Delta table, or -1 before its first commit.
	Version int64 `json:"version"`
	Rides   int64 `json:"rides"`
	// Sequence is that of the last message of the output stream that it has passed, and Stream
	// that stream's id. Format 1 did not give the id.
	Sequence uint64 `json:"sequence"`
	Stream   string `json:"stream,omitempty"`
	// SetAside counts the messages that could not be read as rides.
	SetAside int `json:"set_aside"`
	// RevisionsLeftOut counts the revisions of rides that the table did not have.
	RevisionsLeftOut int64 `json:"revisions_left_out"`
	// Gap is set if messages have gone from the stream before the lake had them.
	Gap bool `json:"gap,omitempty"`
	// Paused is why the writer cannot go on, if it cannot.
	Paused string `json:"paused,omitempty"`
}

// Passed returns the last sequence of a stream that the lake has passed.
func (l *Lake) Passed(streamID string) uint64 {
	if l.Stream != "" && l.Stream != streamID {
		return 0
	}
	return l.Sequence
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
