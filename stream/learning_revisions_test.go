package stream_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tipstream/tipstream/stream"
)

func TestALateTipTeachesAndACorrectedOneDoesNotTeachAgain(t *testing.T) {
	r := newRig(t)
	r.config.Join.TipWait = 100 * time.Millisecond
	w := r.start()
	r.ridesWith(`,"payment_type":"CRD"`, 0, 10)
	r.await(w, func(s *stream.Status) bool { return s.Settled == 10 })

	r.ridesWith(generous, 0, 10)
	r.ridesWith(`,"tip_amount":5`, 0, 10)
	r.await(w, func(s *stream.Status) bool { return s.Fares.Revising == 20 })
	r.ridesWith(generous, 10, 15)
	status := r.await(w, func(s *stream.Status) bool { return s.Learner != nil && s.Learner.Rides >= 15 })
	assert.Equal(t, 15, status.Learner.Rides)
}
