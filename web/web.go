// Package web is a worker's face to the outside: the dashboard, the scoring API over
// HTTP and NATS, metrics and probes. It only reads what the pipeline has stored, and
// never stands in the way of a ride.
package web

import (
	"embed"
	"encoding/json"
	"errors"
	"net/http"
)

//go:embed static openapi.yaml
var files embed.FS

//go:embed static/shared.css
var sharedStyle string

// failure is an error with the status that it deserves. Any other is a broker's.
type failure struct {
	status int
	error
}

func (f failure) Unwrap() error { return f.error }

func statusOf(err error) int {
	if f, ok := errors.AsType[failure](err); ok {
		return f.status
	}
	return http.StatusServiceUnavailable
}

type problem struct {
	Error string `json:"error"`
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // The client has gone.
}

func writeError(w http.ResponseWriter, err error) { writeJSON(w, statusOf(err), problem{err.Error()}) }
