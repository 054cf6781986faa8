package main

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"sync"
)

// standIn is as much of a Schema Registry as serializers and tipstream use, after Confluent's REST reference.
type standIn struct {
	mu       sync.Mutex
	schemas  []registered     // by id, from 1
	subjects map[string][]int // the ids of their versions
	// down refuses readers, as if only the instance that they ask had failed. refused counts them.
	down    bool
	refused int
	// rewrite, unless nil, changes a schema on its way out.
	rewrite func(schema string) string
}

type registered struct {
	Schema     string           `json:"schema"`
	SchemaType string           `json:"schemaType,omitempty"`
	References []map[string]any `json:"references,omitempty"`
}

func (s *standIn) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

func (s *standIn) refusals() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refused
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
	user, password, _ := r.BasicAuth()
	if user+":"+password != "fleet:hunter2" && r.Header.Get("Authorization") != "Bearer hunter2" {
		refuse(w, http.StatusUnauthorized, 401)
		return
	}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /subjects/{subject}/versions", s.register)
	routes.HandleFunc("POST /subjects/{subject}", s.register) // a look-up, of what has just been registered
	routes.HandleFunc("GET /subjects/{subject}/versions/{version}", s.byVersion)
	routes.HandleFunc("GET /schemas/ids/{id}", s.byID)
	routes.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusNotFound, 404) })
	routes.ServeHTTP(w, r)
}

func refuse(w http.ResponseWriter, status, code int) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"error_code": code, "message": http.StatusText(status)})
}

func (s *standIn) register(w http.ResponseWriter, r *http.Request) {
	var schema registered
	if json.NewDecoder(r.Body).Decode(&schema) != nil {
		refuse(w, http.StatusUnprocessableEntity, 42201)
		return
	}
	id := 1 + slices.IndexFunc(s.schemas, func(other registered) bool { return reflect.DeepEqual(other, schema) })
	if id == 0 {
		s.schemas = append(s.schemas, schema)
		id = len(s.schemas)
	}
	subject := r.PathValue("subject")
	if !slices.Contains(s.subjects[subject], id) {
		s.subjects[subject] = append(s.subjects[subject], id)
	}
	s.send(w, schema, id, subject)
}

func (s *standIn) byVersion(w http.ResponseWriter, r *http.Request) {
	subject := r.PathValue("subject")
	version, _ := strconv.Atoi(r.PathValue("version"))
	if version < 1 || version > len(s.subjects[subject]) {
		refuse(w, http.StatusNotFound, 40402)
		return
	}
	id := s.subjects[subject][version-1]
	s.send(w, s.schemas[id-1], id, subject)
}

func (s *standIn) byID(w http.ResponseWriter, r *http.Request) {
	switch id, _ := strconv.Atoi(r.PathValue("id")); {
	case s.down:
		s.refused++
		refuse(w, http.StatusServiceUnavailable, 503)
	case id < 1 || id > len(s.schemas):
		refuse(w, http.StatusNotFound, 40403)
	default:
		s.send(w, s.schemas[id-1], 0, "")
	}
}

func (s *standIn) send(w io.Writer, schema registered, id int, subject string) {
	if s.rewrite != nil {
		schema.Schema = s.rewrite(schema.Schema)
	}
	if schema.SchemaType == "AVRO" {
		schema.SchemaType = ""
	}
	_ = json.NewEncoder(w).Encode(struct {
		registered
		ID      int    `json:"id,omitempty"`
		Subject string `json:"subject,omitempty"`
		Version int    `json:"version,omitempty"`
	}{schema, id, subject, 1 + slices.Index(s.subjects[subject], id)})
}
