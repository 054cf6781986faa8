package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/broker"
	"github.com/tipstream/tipstream/stream/catalog"
	"github.com/tipstream/tipstream/stream/embedded"
)

// findLake returns the address of the lake to read, or "" if there is to be none.
func (a *app) findLake(ctx context.Context) (string, error) {
	return a.lakeOr(func() (string, error) { return a.defaultLakes().Find(ctx, a.lakeSeeker()) })
}

// claimLake is like findLake, for a command that adds rides.
func (a *app) claimLake(ctx context.Context) (string, error) {
	return a.lakeOr(func() (string, error) { return a.defaultLakes().Claim(ctx, a.lakeSeeker()) })
}

// workerLake is like findLake, for a worker on some brokers.
func (a *app) workerLake(ctx context.Context, brokers broker.Config, accepted []stream.Change) (string, error) {
	seeker := catalog.Seeker{Name: a.pipelineName(), NATS: cmp.Or(a.brokers.NATSAddress(), catalog.EmbeddedNATS)}
	seeker.Ask = func(ctx context.Context) (p catalog.Pipeline, err error) {
		err = stream.Patiently(ctx, func(ctx context.Context) (err error) {
			p, err = describePipeline(ctx, brokers)
			return err
		})
		return p, err
	}
	takesOver := slices.Contains(accepted, stream.ForeignGroup)
	return a.lakeOr(func() (string, error) { return a.defaultLakes().ForWorker(ctx, seeker, takesOver) })
}

func (a *app) lakeOr(byDefault func() (string, error)) (string, error) {
	switch a.lake {
	case off:
		return "", nil
	case "":
		return byDefault()
	}
	return a.lake, nil
}

func (a *app) defaultLakes() catalog.Lakes { return catalog.Lakes{Dir: a.data} }

func (a *app) pipelineName() string { return cmp.Or(a.brokers.Name, broker.DefaultName) }

// lakeSeeker asks only a NATS that was named, or the one under --data.
func (a *app) lakeSeeker() catalog.Seeker {
	seeker := catalog.Seeker{Name: a.pipelineName(), Unnamed: !a.flags.Changed("name"), NATS: a.brokers.NATSAddress()}
	seeker.Ask = func(ctx context.Context) (p catalog.Pipeline, err error) {
		switch {
		case a.brokers.NATS != "":
			return describePipeline(ctx, a.brokers)
		case !embedded.HasNATS(a.data):
			return p, catalog.ErrNoNATS
		}
		err = a.withEmbedded(natsOnly, func(config broker.Config) (err error) {
			p, err = describePipeline(ctx, config)
			return err
		})
		return p, err
	}
	return seeker
}

func describePipeline(ctx context.Context, config broker.Config) (catalog.Pipeline, error) {
	nats, err := broker.DialNATS(ctx, config)
	if err != nil {
		return catalog.Pipeline{}, err
	}
	defer nats.Close()
	return catalog.Describe(ctx, nats.JetStream, nats.Name)
}
