package forget

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/state"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/storage"
	"github.com/tipstream/tipstream/stream"
	"github.com/tipstream/tipstream/stream/sink/kafka"
	"github.com/tipstream/tipstream/stream/sink/postgres"
)

// clearSinks clears those that the job was given, and names any other that a pipeline has.
func (j *Job) clearSinks(ctx context.Context, identity *state.Identity) {
	if id := j.clearLake(ctx); identity.Lake != "" && id != identity.Lake {
		j.missed("the lake "+identity.LakePath, "it is the pipeline's: name it with --lake")
	}
	others := slices.Clone(identity.Sinks)
	for _, address := range j.Sinks {
		if postgres.IsAddress(address) {
			name := j.clearPostgres(ctx, address)
			others = slices.DeleteFunc(others, func(other string) bool { return other == name })
		} else if topic, err := kafka.Parse(address); err == nil && !slices.Contains(others, topic.String()) {
			others = append(others, topic.String())
		}
	}
	for _, name := range others {
		if kafka.IsAddress(name) {
			j.cannotReach(name, "the rides stay until Kafka drops them")
		} else {
			j.missed(name, "it is one of the pipeline's sinks: give its address with --sink or --config")
		}
	}
}

// clearLake returns the id of the table, or "" if there is none.
func (j *Job) clearLake(ctx context.Context) (id string) {
	if j.Lake == "" {
		return ""
	}
	name := "the lake " + storage.Printable(j.Lake)
	id, err := lake.Identify(j.Lake, false)
	if err != nil {
		j.missed(name, err.Error())
	}
	if id == "" {
		return ""
	}
	var forgotten lake.Forgotten
	if j.Remove {
		forgotten, err = lake.Forget(ctx, j.Lake, j.Driver)
	} else {
		forgotten.Rides, err = lake.CountRides(ctx, j.Lake, j.Driver)
		forgotten.Notes = []string{"and those in its old versions, which can then no longer be read"}
	}
	if err != nil {
		j.missed(name, err.Error())
	} else {
		j.cleared(name, forgotten.Rides, "rides", strings.Join(forgotten.Notes, " "))
	}
	return id
}

// noteOtherLakes names those that a user may not think of, such as the one that a deleted pipeline has left.
func (j *Job) noteOtherLakes() {
	own, _ := os.Stat(j.Lake) // It may be off, or in an object store.
	for _, path := range j.DefaultLakes {
		if other, err := os.Stat(path); err == nil && !os.SameFile(own, other) {
			j.cannotReach("the lake "+path, "it is also under --data, and may have the driver's rides: run this for it too")
		}
	}
}

// showLake has the pipeline's status count the rides that are left. If it fails, the next worker does that.
func (j *Job) showLake(ctx context.Context, stopped *stream.Stopped) {
	if !j.Remove || j.Lake == "" {
		return
	}
	if table, err := lake.OpenContext(ctx, j.Lake, lake.Latest); err == nil && table.ID() == stopped.Identity().Lake {
		_ = stopped.ShowLake(ctx, table)
	}
}

// clearPostgres returns the sink's name.
func (j *Job) clearPostgres(ctx context.Context, address string) (name string) {
	table, err := postgres.Parse(address, j.Name)
	if err != nil {
		j.missed("a sink", err.Error())
		return ""
	}
	act := postgres.CountRides
	if j.Remove {
		act = postgres.Forget
	}
	if rides, err := act(ctx, address, j.Name, j.Driver); err != nil {
		j.missed(table.String(), err.Error())
	} else {
		j.cleared(table.String(), rides, "rides", "PostgreSQL frees their bytes when it vacuums, and its WAL expires")
	}
	return table.String()
}
