package broker

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/sasl"
)

// OAuth says where the tokens for OAUTHBEARER come from: one of Token, TokenFile and URL.
type OAuth struct {
	Token Secret
	// TokenFile is read again for each connection, so something else can keep it fresh.
	TokenFile string
	// URL gives tokens for the credentials of a client.
	URL          string
	Client       string
	ClientSecret Secret
	// Scope is what to ask that URL for, with spaces between several.
	Scope string
	// CA is a PEM file of the authorities to trust for that URL. The default is the system's.
	CA string
	// Extensions go to the broker with each token, as NAME=VALUE.
	Extensions []string
}

func (o OAuth) isSet() bool {
	return o.Token != "" || o.TokenFile != "" || o.namesEndpoint() || len(o.Extensions) > 0
}

func (o OAuth) namesEndpoint() bool {
	return o.URL != "" || o.Client != "" || o.ClientSecret != "" || o.Scope != "" || o.CA != ""
}

var validExtension = regexp.MustCompile(`^[A-Za-z]+=[ -~]+$`)

func (o OAuth) mechanism() (*bearer, error) {
	b := &bearer{}
	for _, extension := range o.Extensions {
		if !validExtension.MatchString(extension) || strings.HasPrefix(extension, "auth=") {
			return nil, errors.New("--kafka-oauth-extension must be like logicalCluster=lkc-123")
		}
		b.extensions += extension + "\x01"
	}
	var err error
	switch hasToken := o.Token != "" || o.TokenFile != ""; {
	case hasToken == o.namesEndpoint():
		err = errors.New("OAUTHBEARER needs either --kafka-token-file or --kafka-oauth-url")
	case hasToken:
		b.tokens = givenToken{o.Token, o.TokenFile}
	default:
		b.tokens, err = newTokenEndpoint(o)
	}
	return b, err
}

// bearer is SASL's OAUTHBEARER, as in RFC 7628.
//
// A broker may end a connection when its token expires, and kafka-go cannot log in again on one. So before
// then, bearer has all connections replaced, each once it has its answer.
type bearer struct {
	tokens     tokenSource
	extensions string
	reconnect  func()

	mu      sync.Mutex
	renewal *time.Timer // nil if none is due
	due     time.Time
}

func (*bearer) Name() string { return "OAUTHBEARER" }

func (b *bearer) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	t, err := b.tokens.token(ctx)
	if err != nil {
		return nil, nil, tokenError{err}
	}
	return bearerLogin{b, t}, fmt.Appendf(nil, "n,,\x01auth=Bearer %s\x01%s\x01", string(t.text), b.extensions), nil
}

// tokenError means that the broker could not be shown a token.
type tokenError struct{ cause error }

func (e tokenError) Error() string { return "no token for Kafka: " + e.cause.Error() }

type bearerLogin struct {
	bearer *bearer
	token  token
}

// Next takes the broker's answer, which is empty unless it refuses.
func (l bearerLogin) Next(_ context.Context, refusal []byte) (done bool, response []byte, err error) {
	if len(refusal) > 0 {
		l.bearer.tokens.refused()
		return false, nil, kafka.SASLAuthenticationFailed
	}
	l.bearer.renewBefore(l.token.expires)
	return true, nil, nil
}

// renewBefore leaves connections alone once their token is about to expire: they may outlive it, and new ones
// could not.
func (b *bearer) renewBefore(expires time.Time) {
	left := time.Until(expires)
	if left < time.Second {
		return
	}
	due := expires.Add(-left / 4)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.renewal == nil:
		b.due, b.renewal = due, time.AfterFunc(time.Until(due), b.renew)
	case due.Before(b.due):
		b.due = due
		b.renewal.Reset(time.Until(due))
	}
}

func (b *bearer) renew() {
	b.stop()
	b.reconnect()
}

func (b *bearer) stop() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.renewal != nil {
		b.renewal.Stop()
		b.renewal = nil
	}
}
