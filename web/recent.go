package web

import (
	"context"
	"sync"
	"time"
)

// recent answers questions from the brokers one at a time, repeats its last answer for
// a while, and rests before a new one. So no number of clients can keep the pipeline busy.
type recent[Question comparable, Answer any] struct {
	ask func(context.Context, Question) (Answer, error)

	mu            sync.Mutex
	question      Question
	answer        Answer
	err           error
	rested, stale time.Time
}

// nothing is the question of what has no parameters.
type nothing = struct{}

const brokerPatience = 8 * time.Second

func (r *recent[Question, Answer]) get(question Question) (Answer, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if question != r.question || time.Now().After(r.stale) {
		time.Sleep(time.Until(r.rested))
		ctx, cancel := context.WithTimeout(context.Background(), brokerPatience) // not an asker's, since others share it
		defer cancel()
		started := time.Now()
		r.answer, r.err = r.ask(ctx, question)
		rest := min(5*time.Since(started), 2*time.Second)
		r.question, r.rested, r.stale = question, time.Now().Add(rest), time.Now().Add(max(rest, 250*time.Millisecond))
	}
	return r.answer, r.err
}
