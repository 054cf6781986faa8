package schema

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/tipstream/tipstream/event/decode"
)

// Access says how to reach a registry that has the REST API of Confluent's.
type Access struct {
	// URL may have a path, and a user and a password.
	URL            string
	User, Password string
	// Token, unless nil, returns a bearer token. It is called for each request.
	Token func() (string, error)
	// TLS is nil for the system's authorities, and no certificate of our own.
	TLS *tls.Config
}

const (
	requestTimeout    = 10 * time.Second
	requestsPerSecond = 100
	mostAnswerBytes   = 8 << 20
	mostReferences    = 1000
	// codeNoSchema is the registry's own word that it has no schema of an id. Any other 404 may be a proxy's.
	codeNoSchema = 40403
)

var errNoSchema = errors.New("the schema registry has no schema of that id")

// client asks a registry for schemas. Its errors are errNoSchema, or wrap [decode.ErrUnavailable].
type client struct {
	access Access // whose URL has no secret
	http   *http.Client
	pace   *rate.Limiter
}

func newClient(access Access) (*client, error) {
	address, err := url.Parse(access.URL)
	// The URL is not shown, since it may hold a password. One with a bare / ? or # ends up in the path or after it.
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" ||
		strings.ContainsAny(access.URL, "?#") || strings.ContainsAny(address.Host+address.Path, "@,") {
		return nil, errors.New("it must be one URL such as https://registry.example.com:8081")
	}
	if address.User != nil && access.User == "" {
		access.User = address.User.Username()
	}
	if password, has := address.User.Password(); has && access.Password == "" {
		access.Password = password
	}
	address.User = nil
	access.URL = strings.TrimRight(address.String(), "/")
	switch {
	case access.Password != "" && access.User == "":
		return nil, errors.New("a password needs --schema-registry-user")
	case access.User != "" && access.Token != nil:
		return nil, errors.New("log in with a user or with a token, not both")
	case access.TLS != nil && address.Scheme != "https":
		return nil, errors.New("a certificate or an authority needs a URL that starts with https")
	}
	transport := &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		TLSClientConfig: access.TLS,
		IdleConnTimeout: time.Minute,
	}
	return &client{
		access: access,
		http:   &http.Client{Transport: transport, Timeout: requestTimeout},
		pace:   rate.NewLimiter(requestsPerSecond, requestsPerSecond),
	}, nil
}

// answer is a schema as the registry has it, or a refusal.
type answer struct {
	Schema     string
	SchemaType string // "" for Avro
	References []reference
	ErrorCode  int `json:"error_code"`
}

type reference struct {
	Name, Subject string
	Version       int
}

// fetch returns a schema's type, and its text after those of its references.
func (c *client) fetch(ctx context.Context, id uint32) (schemaType string, sources []source, err error) {
	root, err := c.get(ctx, fmt.Sprint("/schemas/ids/", id))
	switch {
	case root.ErrorCode == codeNoSchema:
		return "", nil, errNoSchema
	case err == nil && root.SchemaType != "JSON":
		sources, err = c.withReferences(ctx, fmt.Sprint("schema ", id), root, map[reference]bool{})
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w at %s, asked for schema %d: %w", decode.ErrUnavailable, c.access.URL, id, err)
	}
	return root.SchemaType, sources, nil
}

func (c *client) withReferences(
	ctx context.Context, name string, of answer, seen map[reference]bool,
) ([]source, error) {
	var sources []source
	for _, ref := range of.References {
		if seen[ref] {
			continue
		}
		seen[ref] = true
		if len(seen) > mostReferences {
			return nil, fmt.Errorf("it has over %d references", mostReferences)
		}
		// Records outlive the versions that their schema refers to.
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(ref.Subject), ref.Version)
		referred, err := c.get(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("version %d of the subject %.100q: %w", ref.Version, ref.Subject, err)
		}
		more, err := c.withReferences(ctx, ref.Name, referred, seen)
		if err != nil {
			return nil, err
		}
		sources = append(sources, more...)
	}
	return append(sources, source{name, of.Schema}), nil
}

func (c *client) get(ctx context.Context, path string) (got answer, err error) {
	if err := c.pace.Wait(ctx); err != nil {
		return got, err
	}
	request, err := c.newRequest(ctx, path)
	if err != nil {
		return got, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return got, explainFailure(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, mostAnswerBytes))
	if err != nil {
		return got, err
	}
	malformed := json.Unmarshal(body, &got)
	switch {
	case response.StatusCode == http.StatusNotFound && got.ErrorCode == codeNoSchema:
		return got, explainStatus(response.StatusCode, got.ErrorCode) // It is final only for an id.
	case response.StatusCode != http.StatusOK:
		return answer{}, explainStatus(response.StatusCode, got.ErrorCode)
	case malformed != nil || got.Schema == "":
		return answer{}, errors.New("what it sent is no schema: check --schema-registry")
	}
	return got, nil
}

func (c *client) newRequest(ctx context.Context, path string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.access.URL+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	request.Header.Set("User-Agent", "tipstream")
	if c.access.User != "" {
		request.SetBasicAuth(c.access.User, c.access.Password)
	}
	if c.access.Token != nil {
		token, err := c.access.Token()
		if err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request, nil
}

func explainFailure(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // A redirect's address may hold a secret.
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: give its authority with --schema-registry-ca, and an address that it names", err)
	}
	if strings.Contains(err.Error(), "remote error: tls") {
		return fmt.Errorf("%w: check whether it wants --schema-registry-cert", err)
	}
	return err
}

// explainStatus leaves out the registry's own message, which may repeat what it was sent.
func explainStatus(status, code int) error {
	text := fmt.Sprint(status, " ", http.StatusText(status))
	if code != 0 && code != status {
		text += fmt.Sprint(", error ", code)
	}
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		text += ": check the --schema-registry-* flags, their secrets, and that the login may read the schema"
	case status == http.StatusNotFound && (code == 0 || code == status):
		text += ": check the path in --schema-registry"
	}
	return errors.New(text)
}
