package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
)

const mostConnections = 512

var soundKey = regexp.MustCompile(`^[!-~]{16,}$`)

// ErrCannotListen means that an address is sound, but not free.
var ErrCannotListen = errors.New("cannot listen")

// Config says where to serve, and to whom.
type Config struct {
	Address string
	// Key, if set, is required of every request for data. Without one the address must be on loopback.
	Key broker.Secret
	// Patience is how long a client may take over its request. The default is 10 seconds.
	Patience time.Duration
	Log      *slog.Logger
}

// Server serves HTTP. Until it has a worker it is alive, but not ready.
type Server struct {
	http    *http.Server
	address *net.TCPAddr
	api     atomic.Pointer[api]
}

// Listen starts a server.
func Listen(config Config) (*Server, error) {
	address, err := net.ResolveTCPAddr("tcp", config.Address)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--http must be host:port, or off: %w", err)
	case config.Key == "" && !address.IP.IsLoopback():
		return nil, fmt.Errorf("--http %s would show rides to anyone on the network: use a loopback address, or set TIPSTREAM_API_KEY", config.Address)
	case config.Key != "" && !soundKey.MatchString(string(config.Key)):
		return nil, errors.New("the API key must have at least 16 characters, all of them ASCII letters, digits or signs")
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w on %s (%w): stop what uses the port, or choose another with --http", ErrCannotListen, config.Address, errors.Unwrap(err))
	}
	s := &Server{address: listener.Addr().(*net.TCPAddr)}
	patience := cmp.Or(config.Patience, 10*time.Second)
	s.http = &http.Server{
		Handler:     guard(s.routes(config.Key), address.IP.IsLoopback()),
		ReadTimeout: patience, WriteTimeout: patience + 20*time.Second, IdleTimeout: patience, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(config.Log.Handler(), slog.LevelWarn),
	}
	go s.http.Serve(netutil.LimitListener(listener, mostConnections)) //nolint:errcheck // It returns only when it is closed.
	return s, nil
}

// URL returns the address of the dashboard.
func (s *Server) URL() string {
	if s.address.IP.IsUnspecified() {
		return fmt.Sprintf("http://localhost:%d", s.address.Port)
	}
	return "http://" + s.address.String()
}

// Show serves a worker's pipeline, and keeps its history until ctx ends.
func (s *Server) Show(ctx context.Context, worker *stream.Worker) {
	a := newAPI(worker)
	s.api.Store(a)
	go a.keepHistory(ctx)
}

// Close gives open requests a moment, and then stops.
func (s *Server) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close()
	}
}

type handler func(*api, http.ResponseWriter, *http.Request) error

// The routes that need a worker. All but the probe also need the key, if there is one.
var (
	probes = map[string]handler{"GET /readyz": (*api).ready}
	data   = map[string]handler{
		"POST /v1/predict":       (*api).predict,
		"GET /v1/status":         (*api).status,
		"GET /v1/history":        (*api).history,
		"GET /v1/reports":        (*api).catalogue,
		"GET /v1/reports/{name}": (*api).report,
		"GET /v1/rides":          (*api).rides,
		"GET /v1/rides/{id}":     (*api).ride,
		"GET /v1/rejects":        (*api).rejects,
		"GET /v1/zones":          (*api).zones,
		"GET /metrics":           (*api).metrics,
	}
)

func (s *Server) routes(key broker.Secret) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, files, "static/index.html") })
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.HandleFunc("GET /openapi.yaml", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8") // which a browser shows
		http.ServeFileFS(w, r, files, "openapi.yaml")
	})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, fine) })
	for pattern, h := range probes {
		mux.Handle(pattern, s.withWorker(h))
	}
	for pattern, h := range data {
		mux.Handle(pattern, withKey(key, s.withWorker(h)))
	}
	mux.Handle("/", unrouted(mux))
	return mux
}

// unrouted gives the answers of the router, 404 and 405, in the form of every other error.
func unrouted(mux *http.ServeMux) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
				w.Header().Set("Allow", method)
				writeError(w, failure{http.StatusMethodNotAllowed, fmt.Errorf("this path takes %s", method)})
				return
			}
		}
		writeError(w, failure{http.StatusNotFound, errors.New("there is no such path: /openapi.yaml lists them")})
	}
}

var fine = map[string]bool{"ok": true}

func (s *Server) withWorker(h handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if a := s.api.Load(); a == nil {
			writeError(w, errors.New("the worker is starting"))
		} else if err := h(a, w, r); err != nil {
			writeError(w, err)
		}
	}
}
