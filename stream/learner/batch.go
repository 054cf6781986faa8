package learner

import (
	"context"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/stream/broker"
)

// batchMessages is several times what a consumer fetches ahead, which is thrown away after each batch.
const batchMessages = 5000

// readBatch reads some messages, and only then learns from them and rests. It returns how many are waiting.
//
// So it has no consumer for most of the time. One that reads nothing still makes each message cost
// the server a sixth more, and the server is what a backlog waits for.
func (l *Learner) readBatch(ctx context.Context, c *course, span broker.Span) (waiting uint64, err error) {
	type markedLesson struct {
		model.Lesson
		at broker.Mark
	}
	var lessons []markedLesson
	var ride event.Prediction
	c.pace.resume()
	last, count := c.read, 0
	for message, err := range l.NATS.Read(ctx, broker.Span{After: span.After}) {
		if err != nil {
			return 0, err
		}
		if lesson, ok := l.lessonIn(&message, &ride); ok {
			lessons = append(lessons, markedLesson{lesson, message.Mark})
		}
		last, waiting = message.Mark, message.Pending
		count++
		if count == batchMessages {
			break
		}
	}

	for _, lesson := range lessons {
		if err := c.learn(lesson.Lesson, lesson.at); err != nil {
			return 0, err
		}
	}
	c.read = last
	if err := l.checkIn(ctx, c); err != nil {
		return 0, err
	}
	if err := c.pace.rest(ctx); err != nil || count == batchMessages {
		return waiting, err
	}
	return waiting, broker.Pause(ctx, checkEvery) // It has caught up.
}
