package s3test

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/rand"
	"encoding/xml"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// memory is a bucket that knows the requests of tipstream and of deltalake.
type memory struct {
	mu      sync.Mutex
	objects map[string]object
	uploads map[string]map[int][]byte // the parts of each, by number
}

type object struct {
	content  []byte
	etag     string
	modified time.Time
}

func newMemory() *memory {
	return &memory{objects: map[string]object{}, uploads: map[string]map[int][]byte{}}
}

func (m *memory) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, key := split(r)
	query := r.URL.Query()
	body, err := io.ReadAll(r.Body)
	if err != nil {
		refuse(w, http.StatusBadRequest, "IncompleteBody")
		return
	}
	if key != "" && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		m.get(w, r, key)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case r.Method == http.MethodGet && query.Get("list-type") == "2":
		reply(w, m.list(query))
	case key == "" || r.Header.Get("X-Amz-Copy-Source") != "":
		refuse(w, http.StatusNotImplemented, "NotImplemented")
	case query.Has("uploads"):
		id := rand.Text()
		m.uploads[id] = map[int][]byte{}
		reply(w, uploadStarted{UploadID: id})
	case query.Has("uploadId"):
		m.continueUpload(w, r, key, body)
	case r.Method == http.MethodPut:
		m.put(w, r, key, body)
	case r.Method == http.MethodDelete:
		delete(m.objects, key)
		w.WriteHeader(http.StatusNoContent)
	default:
		refuse(w, http.StatusNotImplemented, "NotImplemented")
	}
}

// get holds no lock while it sends, since a client may read slowly.
func (m *memory) get(w http.ResponseWriter, r *http.Request, key string) {
	m.mu.Lock()
	o, found := m.objects[key]
	m.mu.Unlock()
	if !found {
		refuse(w, http.StatusNotFound, "NoSuchKey")
		return
	}
	w.Header().Set("ETag", o.etag)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", o.modified, bytes.NewReader(o.content))
}

func etagOf(content []byte) string { return fmt.Sprintf(`"%x"`, md5.Sum(content)) }

func (m *memory) put(w http.ResponseWriter, r *http.Request, key string, content []byte) (stored bool) {
	if _, found := m.objects[key]; found && IsConditional(r) {
		refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
		return false
	}
	m.objects[key] = object{content, etagOf(content), time.Now().UTC()}
	w.Header().Set("ETag", m.objects[key].etag)
	return true
}

type uploadStarted struct {
	XMLName  xml.Name `xml:"InitiateMultipartUploadResult"`
	UploadID string   `xml:"UploadId"`
}

type uploadCompleted struct {
	XMLName xml.Name `xml:"CompleteMultipartUploadResult"`
	ETag    string
}

func (m *memory) continueUpload(w http.ResponseWriter, r *http.Request, key string, body []byte) {
	id := r.URL.Query().Get("uploadId")
	parts, found := m.uploads[id]
	switch {
	case !found:
		refuse(w, http.StatusNotFound, "NoSuchUpload")
	case r.Method == http.MethodPut:
		number, _ := strconv.Atoi(r.URL.Query().Get("partNumber"))
		parts[number] = body
		w.Header().Set("ETag", etagOf(body))
	case r.Method == http.MethodDelete:
		delete(m.uploads, id)
		w.WriteHeader(http.StatusNoContent)
	default:
		var content []byte
		for _, number := range slices.Sorted(maps.Keys(parts)) {
			content = append(content, parts[number]...)
		}
		if m.put(w, r, key, content) {
			delete(m.uploads, id)
			reply(w, uploadCompleted{ETag: m.objects[key].etag})
		}
	}
}

type listing struct {
	XMLName               xml.Name `xml:"ListBucketResult"`
	IsTruncated           bool
	NextContinuationToken string `xml:",omitempty"`
	Contents              []listedObject
	CommonPrefixes        []listedPrefix
}

type listedObject struct {
	Key, ETag    string
	Size         int
	LastModified time.Time
}

type listedPrefix struct{ Prefix string }

func (m *memory) list(query url.Values) (page listing) {
	prefix, delimiter := query.Get("prefix"), query.Get("delimiter")
	last := cmp.Or(query.Get("continuation-token"), query.Get("start-after"))
	limit, _ := strconv.Atoi(cmp.Or(query.Get("max-keys"), "1000"))
	for _, key := range slices.Sorted(maps.Keys(m.objects)) {
		rest, matches := strings.CutPrefix(key, prefix)
		folder, _, isBelow := strings.Cut(rest, delimiter)
		isBelow = isBelow && delimiter != ""
		if isBelow {
			key = prefix + folder + delimiter
		}
		switch o := m.objects[key]; {
		case !matches || key <= last:
			continue
		case len(page.Contents)+len(page.CommonPrefixes) == limit:
			page.IsTruncated, page.NextContinuationToken = true, last
			return page
		case isBelow:
			page.CommonPrefixes = append(page.CommonPrefixes, listedPrefix{key})
		default:
			page.Contents = append(page.Contents, listedObject{key, o.etag, len(o.content), o.modified})
		}
		last = key
	}
	return page
}

func reply(w http.ResponseWriter, body any) {
	_ = xml.NewEncoder(w).Encode(body) // The client has gone.
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	reply(w, struct {
		XMLName xml.Name `xml:"Error"`
		Code    string
	}{Code: code})
}
