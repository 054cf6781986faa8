package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/operators"
	"github.com/tipstream/tipstream/operators/report"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

// api answers for one worker's pipeline.
type api struct {
	worker  *stream.Worker
	samples samples
	scrape  http.Handler

	lastStatus, lastCounts recent[nothing, *stream.Status]
	lastRides, lastRejects recent[string, []broker.Message] // by subject
	lastReports            map[string]*recent[int64, *stream.Report]
}

// tailLength is how many rides or rejects are shown.
const tailLength = 12

func newAPI(worker *stream.Worker) *api {
	a := &api{worker: worker, lastReports: map[string]*recent[int64, *stream.Report]{}}
	a.scrape = newScraper(a)
	a.lastStatus.ask = func(ctx context.Context, _ nothing) (*stream.Status, error) { return worker.Status(ctx) }
	a.lastCounts.ask = func(ctx context.Context, _ nothing) (*stream.Status, error) { return worker.Counts(ctx) }
	a.lastRides.ask = func(ctx context.Context, subject string) ([]broker.Message, error) {
		return worker.NATS.Tail(ctx, subject, tailLength)
	}
	a.lastRejects.ask = a.lastRides.ask
	for _, r := range report.Catalogue {
		a.lastReports[r.Name] = &recent[int64, *stream.Report]{ask: func(ctx context.Context, least int64) (*stream.Report, error) {
			return worker.Report(ctx, r, least)
		}}
	}
	return a
}

// ready never waits for a broker, and needs no key, so it gives no details.
func (a *api) ready(w http.ResponseWriter, _ *http.Request) error {
	switch {
	case !a.worker.Ready():
		return errors.New("the worker is joining its group, or recovering a shard")
	case !a.samples.fresh():
		return errors.New("a broker does not answer")
	}
	writeJSON(w, http.StatusOK, fine)
	return nil
}

func (a *api) status(w http.ResponseWriter, _ *http.Request) error {
	if !a.worker.NATS.JetStream.Conn().IsConnected() {
		return broker.ErrDisconnected
	}
	status, err := a.lastStatus.get(nothing{})
	if err == nil {
		writeJSON(w, http.StatusOK, status)
	}
	return err
}

func (a *api) catalogue(w http.ResponseWriter, _ *http.Request) error {
	var list []map[string]any
	for _, r := range report.Catalogue {
		list = append(list, map[string]any{"name": r.Name, "about": r.About, "keys": r.Keys()})
	}
	writeJSON(w, http.StatusOK, list)
	return nil
}

func (a *api) report(w http.ResponseWriter, r *http.Request) error {
	chosen, err := report.Find(r.PathValue("name"))
	if err != nil {
		return failure{http.StatusNotFound, err}
	}
	least := chosen.Least()
	if r.URL.Query().Has("min") {
		if least, err = wholeNumber(r, "min"); err != nil {
			return err
		}
		least++
	}
	format := r.URL.Query().Get("format")
	if format != "" && format != "json" && format != "csv" {
		return failure{http.StatusBadRequest, errors.New("format must be json or csv")}
	}
	result, err := a.lastReports[chosen.Name].get(least)
	if err != nil {
		return err
	}
	if format == "csv" {
		writeCSV(w, chosen.Name, result.Result)
	} else {
		writeJSON(w, http.StatusOK, result)
	}
	return nil
}

func wholeNumber(r *http.Request, name string) (int64, error) {
	n, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get(name), "0"), 10, 62)
	if err != nil {
		return 0, failure{http.StatusBadRequest, fmt.Errorf("%s must be a whole number, from 0", name)}
	}
	return int64(n), nil
}

func writeCSV(w http.ResponseWriter, name string, result report.Result) {
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`.csv"`)
	out, err := table.NewValues(w, table.CSV, result.Columns)
	for i := 0; i < len(result.Rows) && err == nil; i++ {
		err = out.Write(result.Rows[i])
	}
	_ = out.Close() // Any failure is that the client has gone.
}

// rides gives the latest rides, each as it was last published.
func (a *api) rides(w http.ResponseWriter, r *http.Request) error {
	subject := a.worker.NATS.Subject(broker.AnyRide)
	if medallion := strings.TrimSpace(r.URL.Query().Get("medallion")); len(medallion) > event.MaxTextBytes {
		return failure{http.StatusBadRequest, fmt.Errorf("medallion is over the limit of %d bytes", event.MaxTextBytes)}
	} else if medallion != "" {
		subject = a.worker.NATS.RideSubject(broker.AnyRide, medallion)
	}
	tail, err := a.lastRides.get(subject)
	if err != nil {
		return err
	}
	rides, seen := []json.RawMessage{}, map[event.ID]bool{}
	for _, message := range tail {
		if origin, ours := message.Origin(); ours && !seen[origin.Receipt.ID] {
			seen[origin.Receipt.ID] = true
			rides = append(rides, event.WithNulls(message.Data))
		}
	}
	writeJSON(w, http.StatusOK, rides)
	return nil
}

func (a *api) ride(w http.ResponseWriter, r *http.Request) error {
	var id event.ID
	if err := id.Parse([]byte(r.PathValue("id"))); err != nil {
		return failure{http.StatusBadRequest, fmt.Errorf("the ride's id %w", err)}
	}
	ride, err := a.worker.Ride(r.Context(), id, nil)
	if errors.Is(err, operators.ErrUnknownRide) {
		return failure{http.StatusNotFound, err}
	} else if err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, ride)
	return nil
}

func (a *api) rejects(w http.ResponseWriter, _ *http.Request) error {
	tail, err := a.lastRejects.get(a.worker.NATS.Subject(broker.Rejects))
	if err != nil {
		return err
	}
	rejects := []event.Reject{}
	for _, message := range tail {
		var reject event.Reject
		if json.Unmarshal(message.Data, &reject) != nil {
			continue // Anyone may publish on the subject.
		}
		if shown := 1000; len(reject.Record)+len(reject.RecordBase64) > shown {
			reject.Record, reject.RecordBase64 = strings.ToValidUTF8(reject.Record[:min(len(reject.Record), shown)], ""), reject.RecordBase64[:min(len(reject.RecordBase64), shown)]
			reject.Truncated = true
		}
		rejects = append(rejects, reject)
	}
	writeJSON(w, http.StatusOK, rejects)
	return nil
}

// zones gives the outline of each taxi zone, as an SVG path in metres.
func (a *api) zones(w http.ResponseWriter, _ *http.Request) error {
	zones := []map[string]any{}
	for _, outline := range a.worker.Atlas().ZoneShapes.Outlines(70) {
		var path []byte
		for _, ring := range outline.Rings {
			path = append(path, 'M')
			for _, p := range ring {
				path = fmt.Appendf(path, "%.0f,%.0f ", p.X, -p.Y)
			}
			path = append(path, 'Z')
		}
		zones = append(zones, map[string]any{"location_id": outline.Value, "zone": a.worker.Atlas().Zones[outline.Value].Name, "path": string(path)})
	}
	writeJSON(w, http.StatusOK, zones)
	return nil
}
