package broker

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// token is a bearer token.
type token struct {
	text    Secret
	expires time.Time // zero if that is not known
}

type tokenSource interface {
	token(context.Context) (token, error)
	// refused says that a broker did not take the last token.
	refused()
}

var validToken = regexp.MustCompile(`^[!-~]+$`)

// newToken finds when a JSON Web Token expires. Whether it is genuine is the broker's concern.
func newToken(text string) (token, error) {
	text = strings.TrimSpace(text)
	if !validToken.MatchString(text) {
		return token{}, errors.New("it is empty, or not a single word")
	}
	t := token{text: Secret(text)}
	if parts := strings.Split(text, "."); len(parts) == 3 {
		var claims struct{ Exp float64 }
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		if json.Unmarshal(payload, &claims) == nil && claims.Exp > 0 {
			t.expires = time.Unix(int64(claims.Exp), 0)
		}
	}
	return t, nil
}

// givenToken is in a file, or else fixed.
type givenToken struct {
	fixed Secret
	file  string
}

func (g givenToken) token(context.Context) (token, error) {
	if g.file == "" {
		return newToken(string(g.fixed))
	}
	text, err := os.ReadFile(g.file)
	if err != nil { // The name is not shown, in case it is the token itself.
		return token{}, fmt.Errorf("--kafka-token-file: %w", errors.Unwrap(err))
	}
	return newToken(string(text))
}

func (givenToken) refused() {}

// tokenEndpoint gets tokens by OAuth's client credentials grant, and keeps each for half of its life.
type tokenEndpoint struct {
	grant clientcredentials.Config
	host  string
	http  *http.Client

	mu      sync.Mutex
	current token
	err     error // of the last request
	asked   time.Time
	stale   time.Time
}

func newTokenEndpoint(o OAuth) (*tokenEndpoint, error) {
	address, err := url.Parse(o.URL)
	if err != nil || address.Scheme != "https" && address.Scheme != "http" || strings.Contains(o.URL, "@") {
		return nil, errors.New("--kafka-oauth-url must be like https://login.example.com/token, with no login in it")
	}
	if o.Client == "" || o.ClientSecret == "" {
		return nil, errors.New("--kafka-oauth-url needs both --kafka-oauth-client and a secret, " +
			"in --kafka-oauth-secret-file or TIPSTREAM_KAFKA_OAUTH_SECRET")
	}
	encryption, err := TLS{CA: o.CA}.Config()
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: encryption, DisableKeepAlives: true}
	return &tokenEndpoint{
		grant: clientcredentials.Config{
			TokenURL: o.URL, ClientID: o.Client, ClientSecret: string(o.ClientSecret), Scopes: strings.Fields(o.Scope),
		},
		host: address.Host,
		http: &http.Client{
			Transport: transport,
			// A redirect could take the secret to another host.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}, nil
}

// token goes on with the one that it has while the endpoint is down, for as long as that lasts.
func (e *tokenEndpoint) token(ctx context.Context) (token, error) {
	const leastBetweenRequests = time.Second // Every connection that fails is tried again much sooner.
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Now().After(e.stale) && time.Since(e.asked) >= leastBetweenRequests {
		e.err = e.refresh(ctx)
		e.asked = time.Now()
	}
	expired := !e.current.expires.IsZero() && time.Now().After(e.current.expires)
	if e.err != nil && (e.current.text == "" || expired) {
		return token{}, e.err
	}
	return e.current, nil
}

func (e *tokenEndpoint) refresh(ctx context.Context) error {
	const keptIfLifeUnknown = time.Minute
	granted, err := e.grant.Token(context.WithValue(ctx, oauth2.HTTPClient, e.http))
	if err != nil {
		return e.explain(err)
	}
	fresh, err := newToken(granted.AccessToken)
	if err != nil {
		return err
	}
	if !granted.Expiry.IsZero() { // That does not depend on the clocks agreeing.
		fresh.expires = granted.Expiry
	}
	e.current, e.stale = fresh, time.Now().Add(keptIfLifeUnknown)
	if !fresh.expires.IsZero() {
		e.stale = time.Now().Add(time.Until(fresh.expires) / 2)
	}
	return nil
}

func (e *tokenEndpoint) refused() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stale = time.Time{}
}

var oauthErrorCode = regexp.MustCompile(`^(invalid|unauthorized|unsupported|access)_[a-z_]{1,20}$`)

// explain leaves out the endpoint's own message, which may repeat what it was sent.
func (e *tokenEndpoint) explain(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		code := oauthErrorCode.FindString(refusal.ErrorCode)
		reason := strings.TrimSpace(fmt.Sprint(refusal.Response.StatusCode, " ", code))
		return fmt.Errorf("%s answered %s: check the --kafka-oauth-* flags and their secret", e.host, reason)
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("asking %s failed (%w): check --kafka-oauth-url and --kafka-oauth-ca", e.host, err)
}
