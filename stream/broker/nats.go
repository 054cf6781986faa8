package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// NATS is a connection to a pipeline's output and stored state.
type NATS struct {
	Config
	JetStream jetstream.JetStream

	streamSuffix string // see [NATS.KeptRejects]

	mu        sync.Mutex
	connected context.Context // ends when the connection breaks
	broke     context.CancelFunc
}

// DialNATS connects, and fails if no server with JetStream answers. Once
// connected, it reconnects for as long as it takes.
func DialNATS(ctx context.Context, config Config) (*NATS, error) {
	config, err := config.Resolve()
	if err != nil {
		return nil, err
	}
	options, err := config.NATSSecurity.options()
	if err != nil {
		return nil, fmt.Errorf("the settings for NATS: %w", err)
	}
	n := &NATS{Config: config}
	n.connected, n.broke = context.WithCancel(context.Background())
	conn, err := nats.Connect(config.NATS, append(options,
		nats.Name("tipstream"), nats.Timeout(dialTimeout), nats.PingInterval(5*time.Second), nats.WriteBufferSize(256<<10),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		// A message held back through an outage could arrive after recovery has
		// concluded that it never did.
		nats.ReconnectBufSize(-1),
		// By default each failed write is printed. Its caller hears of that, but not of these.
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrAuthExpired) {
				slog.Warn("NATS refused a request", "cause", err)
			}
		}),
		nats.DisconnectErrHandler(func(*nats.Conn, error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.broke()
			n.connected, n.broke = context.WithCancel(context.Background())
		}),
	)...)
	if failure, ok := errors.AsType[*url.Error](err); ok { // which quotes the address, with any password
		return nil, fmt.Errorf("the address of NATS is not a URL such as %s: cannot %s it", DefaultNATS, failure.Op)
	} else if err != nil {
		return nil, explain("NATS", hosts(config.NATS), err)
	}
	timeout := jetstream.WithDefaultTimeout(5 * time.Second)
	js, err := jetstream.New(conn, timeout)
	if config.NATSDomain != "" {
		js, err = jetstream.NewWithDomain(conn, config.NATSDomain, timeout)
	}
	if err == nil {
		_, err = js.AccountInfo(ctx)
	}
	// A cluster that is choosing a leader does not answer in time either, but soon will.
	absent := errors.Is(err, jetstream.ErrJetStreamNotEnabled) || errors.Is(err, jetstream.ErrJetStreamNotEnabledForAccount)
	if err != nil && (absent && config.NATSDomain != "" || conn.ConnectedClusterName() == "" || ctx.Err() != nil) {
		conn.Close()
		return nil, fmt.Errorf("NATS at %s does not offer JetStream (%w): %s", hosts(config.NATS), err, JetStreamRemedy)
	}
	n.JetStream = provisioner{js, config}
	return n, nil
}

// JetStreamRemedy says what to do about a NATS that has no JetStream.
const JetStreamRemedy = "start it with --jetstream or, if JetStream is behind a leaf node, check --nats-domain"

// Stream returns the name of the stream that it reads, which is the output stream unless it is a view of another.
func (n *NATS) Stream() string { return n.Config.Stream() + n.streamSuffix }

// Close releases the connection.
func (n *NATS) Close() { n.JetStream.Conn().Close() }

// Address returns where the server is, without any credentials.
func (n *NATS) Address() string { return hosts(n.NATS) }

// NATSAddress tells one JetStream from another, without any credentials. It is empty if no NATS is named.
func (c Config) NATSAddress() string {
	address := strings.ReplaceAll(hosts(c.NATS), "nats://", "")
	if address != "" && c.NATSDomain != "" {
		address += "/" + c.NATSDomain
	}
	return address
}

// hosts returns a list of URLs without the credentials that they may hold.
func hosts(urls string) string {
	list := strings.Split(urls, ",")
	for i, address := range list {
		list[i] = address[strings.LastIndex(address, "@")+1:]
	}
	return strings.Join(list, ",")
}

// Feed is one kind of message in the output stream.
type Feed string

// The feeds of a pipeline.
const (
	Predictions Feed = "predictions"
	Settled     Feed = "settled"
	Revised     Feed = "revised"
	Rejects     Feed = "rejects"
	Hourly      Feed = "hourly"
)

// Feeds lists every feed.
var Feeds = []Feed{Predictions, Settled, Revised, Rejects, Hourly}

// ByMedallion reports whether the feed has a subject for each medallion.
func (f Feed) ByMedallion() bool {
	return f == Predictions || f == Settled || f == Revised || f == AnyRide
}

// Subject returns the subject, or the pattern, of all of a feed.
func (c Config) Subject(feed Feed) string {
	if feed.ByMedallion() {
		return c.Name + "." + string(feed) + ".*"
	}
	return c.Name + "." + string(feed)
}

// RideSubject returns a feed's subject for one medallion. That is percent-encoded,
// to be one token and no wildcard, or _ if there is none.
func (c Config) RideSubject(feed Feed, medallion string) string {
	token := strings.ReplaceAll(strings.ReplaceAll(url.QueryEscape(medallion), "+", "%20"), ".", "%2E")
	switch token {
	case "":
		token = "_"
	case "_":
		token = "%5F"
	}
	return c.Name + "." + string(feed) + "." + token
}

// PredictSubject returns the subject on which workers answer requests for predictions.
func (c Config) PredictSubject() string { return c.Name + ".predict" }

// Bucket opens one of the pipeline's key-value buckets, and makes it if need be.
func (n *NATS) Bucket(ctx context.Context, purpose string) (jetstream.KeyValue, error) {
	name := n.Stream() + "_" + purpose
	bucket, err := n.JetStream.KeyValue(ctx, name)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		bucket, err = n.JetStream.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name})
	}
	if err != nil {
		return nil, fmt.Errorf("opening the bucket %s: %w", name, err)
	}
	return bucket, nil
}
