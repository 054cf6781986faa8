package broker

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// Codes of JetStream's refusals.
const (
	accountStorageExceeded jetstream.ErrorCode = 10002
	insufficientResources  jetstream.ErrorCode = 10023
	serverStorageExceeded  jetstream.ErrorCode = 10047
	replicasNotSupported   jetstream.ErrorCode = 10074
	storeFailed            jetstream.ErrorCode = 10077
	maxBytesRequired       jetstream.ErrorCode = 10113
	maxBytesTooLarge       jetstream.ErrorCode = 10122
)

func refusedWith(err error, codes ...jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, refusal.ErrorCode)
}

// IsStorageFull reports whether NATS refused a write for want of storage.
func IsStorageFull(err error) bool {
	return refusedWith(err, accountStorageExceeded, insufficientResources, serverStorageExceeded) ||
		refusedWith(err, storeFailed) && strings.Contains(err.Error(), "maximum bytes exceeded")
}

func tooLarge(err error) bool {
	return refusedWith(err, accountStorageExceeded, serverStorageExceeded, maxBytesTooLarge)
}

// provisioner is JetStream, but what it makes gets the replicas and the size that the server and
// the account allow. Nothing that it makes ever drops a message by itself.
type provisioner struct {
	jetstream.JetStream
	config Config
}

// Where an account wants a size for everything, its storage is shared out like this.
const outputShare, checkpointShare, modelShare, bucketShare = 0.5, 0.25, 0.1, 0.02

func (p provisioner) CreateStream(ctx context.Context, config jetstream.StreamConfig) (made jetstream.Stream, err error) {
	share := checkpointShare
	if config.Name == p.config.Stream() {
		share = outputShare
	}
	config.Discard = jetstream.DiscardNew
	err = p.provision(ctx, share, &config.Replicas, &config.MaxBytes, func() (err error) {
		made, err = p.JetStream.CreateStream(ctx, config)
		return err
	})
	return made, err
}

func (p provisioner) CreateKeyValue(
	ctx context.Context, config jetstream.KeyValueConfig,
) (made jetstream.KeyValue, err error) {
	err = p.provision(ctx, bucketShare, &config.Replicas, &config.MaxBytes, func() (err error) {
		made, err = p.JetStream.CreateKeyValue(ctx, config)
		return err
	})
	return made, err
}

func (p provisioner) CreateObjectStore(
	ctx context.Context, config jetstream.ObjectStoreConfig,
) (made jetstream.ObjectStore, err error) {
	err = p.provision(ctx, modelShare, &config.Replicas, &config.MaxBytes, func() (err error) {
		made, err = p.JetStream.CreateObjectStore(ctx, config)
		return err
	})
	return made, err
}

// provision sets two fields of a configuration, and calls create until the server takes them.
func (p provisioner) provision(
	ctx context.Context, share float64, replicas *int, maxBytes *int64, create func() error,
) error {
	*replicas = p.replicas(ctx)
	for {
		switch err := create(); {
		case refusedWith(err, replicasNotSupported) && p.config.NATSReplicas == 0 && *replicas > 1:
			*replicas = 1 // A lone leaf node has a cluster's name too.
		case refusedWith(err, maxBytesRequired) && *maxBytes == 0:
			*maxBytes = max(1, int64(share*float64(p.storage(ctx, *replicas))))
		case tooLarge(err) && *maxBytes > 1<<20:
			*maxBytes /= 2
		default:
			return err
		}
	}
}

// replicas returns how many copies to keep: as many as the output stream has, or else three in
// a cluster and one on a single server.
func (p provisioner) replicas(ctx context.Context) int {
	if stream, err := p.Stream(ctx, p.config.Stream()); err == nil {
		return stream.CachedInfo().Config.Replicas
	}
	if p.config.NATSReplicas == 0 && p.Conn().ConnectedClusterName() != "" {
		return 3
	}
	return max(p.config.NATSReplicas, 1)
}

// storage returns the bytes that the pipeline may use of its account's, on each replica.
func (p provisioner) storage(ctx context.Context, replicas int) int64 {
	const usual = 48 << 30
	if account, err := p.AccountInfo(ctx); err == nil && accountLimit(account, replicas) > 0 {
		return min(usual, accountLimit(account, replicas))
	}
	return usual
}

// accountLimit returns an account's storage on each replica, or at most 0 if it has no limit.
func accountLimit(account *jetstream.AccountInfo, replicas int) int64 {
	if tier, ok := account.Tiers["R"+strconv.Itoa(replicas)]; ok {
		return tier.Limits.MaxStore
	}
	return account.Limits.MaxStore / int64(replicas)
}

// StreamCapWithin returns a cap for the output stream, up to the one that is wanted, that leaves
// NATS room for the checkpoints and for what is in flight.
func (n *NATS) StreamCapWithin(ctx context.Context, wanted int64) (int64, error) {
	const shareOfLimit, shareOfStorage = 0.75, 0.6
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return 0, err
	}
	config := stream.CachedInfo().Config
	if config.MaxBytes > 0 {
		return min(wanted, int64(shareOfLimit*float64(config.MaxBytes))), nil
	}
	return n.withinShare(ctx, config, wanted, shareOfStorage), nil
}

// StateCapWithin returns a cap for the join's state, up to the one that is wanted. The checkpoints
// may take twice that, since the older ones keep files that the newest has replaced.
func (n *NATS) StateCapWithin(ctx context.Context, wanted int64) (int64, error) {
	const shareOfStorage = 0.2
	stream, err := n.JetStream.Stream(ctx, n.Stream())
	if err != nil {
		return 0, err
	}
	return n.withinShare(ctx, stream.CachedInfo().Config, wanted, shareOfStorage), nil
}

// withinShare lowers a size to a share of the storage that a stream can have.
func (n *NATS) withinShare(ctx context.Context, stream jetstream.StreamConfig, wanted int64, share float64) int64 {
	p := n.JetStream.(provisioner)
	if account, err := p.AccountInfo(ctx); err == nil && accountLimit(account, stream.Replicas) > 0 {
		wanted = min(wanted, int64(share*float64(accountLimit(account, stream.Replicas))))
	}
	// No request gives a server's own limit. But asked to make a stream that exists, it first
	// says whether it has the storage, and only then that the name is taken.
	for ; wanted > 1<<20; wanted = wanted / 4 * 3 {
		stream.MaxBytes = int64(float64(wanted) / share)
		if _, err := p.JetStream.CreateStream(ctx, stream); !refusedWith(err, serverStorageExceeded) {
			break
		}
	}
	return wanted
}
