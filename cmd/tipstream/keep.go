package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/operators/model"
	"github.com/tipstream/tipstream/state/registry"
	"github.com/tipstream/tipstream/stream/broker"
)

// keepFlags say where a new model goes.
type keepFlags struct {
	name, out      string
	promote, force bool
}

func (f *keepFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.name, "model-name", "", "the `NAME` that its predictions carry (default: its kind and a hash)")
	flags.StringVar(&f.out, "out", "", "write the model to `FILE` instead of the registry")
	flags.BoolVar(&f.promote, "promote", false,
		"put the model in the registry, and have it serve unless it loses to the flat rate or to the serving model")
	flags.BoolVar(&f.force, "force", false, "with --promote, have it serve even if it loses")
}

// keeper stores a model. It is made before the model, so that a destination that
// will not do is found before the work.
type keeper struct {
	app   *app
	flags keepFlags
	file  *outFile
}

func (a *app) newKeeper(ctx context.Context, flags keepFlags, inputs []string) (k *keeper, err error) {
	if flags.force && !flags.promote {
		return nil, usagef("--force goes with --promote")
	}
	k = &keeper{app: a, flags: flags}
	if k.registers() {
		err = a.withRegistry(ctx, anyNATS, func(*registry.Registry, *broker.NATS) error { return nil })
	}
	if err == nil && flags.out != "" {
		k.file, err = createOut(flags.out, inputs...)
	}
	return k, err
}

func (k *keeper) registers() bool { return k.flags.out == "" || k.flags.promote }

// keep writes the model to its file, to the registry, or to both.
func (k *keeper) keep(ctx context.Context, m *model.Model) error {
	if k.file != nil {
		if err := writeModel(k.file, m); err != nil {
			return err
		}
		k.app.notef("%s is in %s; serve it with --model %[2]s", m.Name, k.flags.out)
	}
	if !k.registers() {
		return nil
	}
	return k.app.withRegistry(ctx, anyNATS, func(models *registry.Registry, _ *broker.NATS) error {
		err := models.Add(ctx, m)
		if err == nil && !k.flags.promote {
			k.app.notef("%s is in the registry; have it serve with \"tipstream model promote %[1]s\"", m.Name)
		}
		return err
	})
}

// promote has a model that has been kept serve, if that was asked for and the judge allows it.
func (k *keeper) promote(ctx context.Context, name string, judge func(*broker.NATS) registry.Judge) error {
	if !k.flags.promote {
		return nil
	}
	return k.app.withRegistry(ctx, anyNATS, func(models *registry.Registry, nats *broker.NATS) error {
		if !k.flags.force {
			if err := models.Challenge(ctx, name, judge(nats)); err != nil {
				return err
			}
		}
		return k.app.promoteTo(ctx, models, name)
	})
}

func (k *keeper) discard() {
	if k.file != nil {
		k.file.discard()
	}
}
