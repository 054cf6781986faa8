package state

import "context"

// Learner is what the learner last said of its work.
type Learner struct {
	Format int `json:"format"`
	// Learns is the --learn of the worker that runs it: live, all or off.
	Learns string `json:"learns"`
	// Rides counts the card rides that it has learned.
	Rides int `json:"rides"`
	// Skipped counts the messages that it has passed over since it started, to keep up.
	Skipped uint64 `json:"skipped_messages"`
	// Paused is why it is not learning, if it is not.
	Paused string `json:"paused,omitempty"`
}

const learnerKey = "learner"

// Learner reads the learner's status. It is zero if there has been none.
func (s *Store) Learner(ctx context.Context) (status Learner, err error) {
	err = s.getIfThere(ctx, learnerKey, &status)
	return status, err
}

// SetLearner stores the learner's status.
func (s *Store) SetLearner(ctx context.Context, status Learner) error {
	status.Format = format
	return s.put(ctx, learnerKey, status)
}
