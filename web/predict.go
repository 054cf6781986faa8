package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/stream"
)

// MaxBodyBytes bounds a request for predictions.
const MaxBodyBytes = 1 << 20

var errTooLarge = failure{http.StatusRequestEntityTooLarge, fmt.Errorf("the request is over the limit of %d bytes: send fewer rides", MaxBodyBytes)}

// question is one ride or a list, all sound. They are kept as they came and parsed
// again one at a time, so that a long list and its answer take little memory.
type question struct {
	rides   []json.RawMessage
	decoder *decode.Decoder
	list    bool
	// explain adds to each prediction what moved it.
	explain bool
}

// turn lets one request compute at a time, so that many cannot crowd out the stream.
// It is never held while a client is waited for.
var turn sync.Mutex

func parseQuestion(body []byte, worker *stream.Worker) (q question, err error) {
	q.decoder = worker.NewDecoder()
	turn.Lock()
	defer turn.Unlock()
	if len(body) > MaxBodyBytes {
		return q, errTooLarge
	}
	if q.list = bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")); !q.list {
		q.rides = []json.RawMessage{body}
	} else if err := json.Unmarshal(body, &q.rides); err != nil {
		return q, failure{http.StatusBadRequest, fmt.Errorf("not a JSON list: %w", err)}
	}
	for i, text := range q.rides {
		if _, err := q.read(text); err != nil && q.list {
			return q, failure{http.StatusBadRequest, fmt.Errorf("ride %d of %d: %w", i+1, len(q.rides), err)}
		} else if err != nil {
			return q, failure{http.StatusBadRequest, err}
		}
	}
	return q, nil
}

func (q question) read(text []byte) (*decode.Event, error) {
	return q.decoder.Decode(context.Background(), text) // It needs no registry, so it never waits.
}

// answer writes a prediction, or a list of them, all from one model.
func (q question) answer(out io.Writer, worker *stream.Worker) error {
	var text []byte
	scorer, end := worker.Model(), "\n"
	if q.list {
		text, end = []byte("["), "]\n"
	}
	for i, raw := range q.rides {
		if i > 0 {
			if _, err := out.Write(text); err != nil {
				return err
			}
			text = append(text[:0], ',')
		}
		turn.Lock()
		read, _ := q.read(raw) // It has been checked.
		prediction := operators.Predict(&read.Ride, worker.Atlas(), scorer)
		text = prediction.AppendJSON(text)
		if q.explain {
			reasons, _ := json.Marshal(scorer.Explain(&prediction)) // Text and finite numbers cannot fail.
			text = fmt.Appendf(text[:len(text)-1], `,"explanation":%s}`, reasons)
		}
		turn.Unlock()
	}
	_, err := out.Write(append(text, end...))
	return err
}

func (a *api) predict(w http.ResponseWriter, r *http.Request) error {
	explain, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("explain"), "false"))
	if err != nil {
		return failure{http.StatusBadRequest, errors.New("explain must be true or false")}
	}
	if r.ContentLength > MaxBodyBytes {
		return errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, MaxBodyBytes+1))
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return failure{http.StatusRequestTimeout, errors.New("the request took too long to arrive")}
	} else if err != nil {
		return failure{http.StatusBadRequest, err}
	}
	q, err := parseQuestion(body, a.worker)
	if err == nil {
		q.explain = explain
		w.Header().Set("Content-Type", "application/json")
		_ = q.answer(w, a.worker) // The client has gone.
	}
	return err
}

// Reply answers requests for predictions over NATS, for as long as the worker is
// connected. The workers of a pipeline share them.
func Reply(worker *stream.Worker) error {
	conn := worker.NATS.JetStream.Conn()
	requests, err := conn.QueueSubscribe(worker.NATS.PredictSubject(), "workers", func(request *nats.Msg) {
		// The reply goes out with the worker's rights, so it must not be aimed at what only workers may write.
		first, _, _ := strings.Cut(request.Reply, ".")
		if first == "" || first[0] == '$' || first == worker.NATS.Name || first == "_tipstream" {
			return
		}
		out, reply := &message{limit: int(conn.MaxPayload())}, nats.NewMsg(request.Reply)
		q, err := parseQuestion(request.Data, worker)
		if err == nil {
			err = q.answer(out, worker)
		}
		if reply.Data = out.data; err != nil {
			reply.Header.Set(micro.ErrorCodeHeader, strconv.Itoa(statusOf(err)))
			reply.Header.Set(micro.ErrorHeader, http.StatusText(statusOf(err)))
			reply.Data, _ = json.Marshal(problem{err.Error()}) // Text cannot fail.
		}
		_ = conn.PublishMsg(reply) // The asker will time out.
	})
	if err != nil {
		return err
	}
	return requests.SetPendingLimits(4096, 16<<20)
}

// message gathers an answer that has to fit in one NATS message.
type message struct {
	data  []byte
	limit int
}

func (m *message) Write(b []byte) (int, error) {
	if m.data = append(m.data, b...); len(m.data) > m.limit {
		return 0, failure{http.StatusRequestEntityTooLarge, fmt.Errorf("the answer is over NATS's limit of %d bytes: send fewer rides", m.limit)}
	}
	return len(b), nil
}
