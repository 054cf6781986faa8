package catalog

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// planSinks names what the sinks keep. Those that write topics have been planned with Kafka.
func (d *Deletion) planSinks() {
	for _, name := range d.pipeline.Sinks {
		if _, isTopic := sinkTopic(name); !isTopic || d.kafka == nil {
			d.keep("sink", name, "its rides")
		}
	}
}

// planLake keeps the lake, unless it was never written or is asked to go.
func (d *Deletion) planLake(ctx context.Context) error {
	r, err := readRegister(d.options.Lakes.Dir)
	if err != nil {
		return err
	}
	p, asked := d.pipeline, d.options.WithLake
	own, isDefault := r.lakeOf(ctx, p, d.options.NATS)
	switch {
	case isDefault:
	case p.Lake == "", asked && p.Phase == Deleting: // An earlier try may have removed it.
		return nil
	case asked:
		return fmt.Errorf("--with-lake deletes only a default lake under --data, which %s is not: "+
			"leave the flag out, and remove that lake yourself", p.Lake)
	default:
		d.keep("lake", p.Lake, "its rides")
		return nil
	}

	path := r.path(own.folder)
	part := Part{Action: Keep, Kind: "lake", Name: path}
	var doomed string
	switch shared := r.isShared(own, p.Name, d.others); {
	case shared && asked:
		return fmt.Errorf("another pipeline also writes the lake %s: leave out --with-lake", path)
	case shared:
		part.Note = "another pipeline also writes it"
	case asked:
		part.Action, part.Note, doomed = Delete, "its rides", path
	case own.reserved:
		part.Action, part.Note, doomed = Delete, "it has no rides", filepath.Join(path, logFolder)
	default:
		part.Note = "its rides, which --lake now has to name; a new pipeline gets another lake"
	}
	part.apply = func(ctx context.Context) error {
		if part.Action == Delete {
			if err := removeFolder(doomed); err != nil {
				return err
			}
		}
		return d.options.Lakes.release(ctx, p.Name, d.options.NATS, own.folder)
	}
	d.Parts = append(d.Parts, part)
	return nil
}

// removeFolder empties a folder that may be a link or a mount point. A table's log goes last, so
// that what is left after a failure is still known for the pipeline's lake.
func removeFolder(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() == logFolder {
			continue
		}
		if err := os.RemoveAll(filepath.Join(dir, entry.Name())); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(filepath.Join(dir, logFolder)); err != nil {
		return err
	}
	_ = os.Remove(dir) // A mount point stays.
	return nil
}

// lakeOf returns a pipeline's default lake, if it has one in this data folder.
func (r *register) lakeOf(ctx context.Context, p Pipeline, nats string) (_ table, ok bool) {
	if folder := r.writtenBy(p, r.candidates(ctx, p.Name)); folder != "" {
		return r.look(ctx, folder), r.hasTable(folder)
	}
	last, ok := r.newest(r.at(p.Name, nats))
	if !ok || !r.hasTable(last.Folder) {
		return table{}, false
	}
	scored := r.look(ctx, last.Folder)
	return scored, !scored.hasWorker()
}

// isShared reports whether any pipeline but the named one writes a lake.
func (r *register) isShared(t table, name string, others []Pipeline) bool {
	writes := func(other Pipeline) bool { return r.writtenBy(other, []table{t}) != "" }
	claims := func(c claim) bool { return c.Pipeline != name && !c.Deleted }
	return slices.ContainsFunc(others, writes) || slices.ContainsFunc(r.on(t.folder), claims)
}

// release records that the pipeline of a lake has been deleted.
func (l Lakes) release(ctx context.Context, name, nats, folder string) error {
	return changeRegister(ctx, l.Dir, func(r *register) error {
		r.give(folder, name, nats)
		for i, c := range r.Claims {
			r.Claims[i].Deleted = c.Deleted || c.Pipeline == name && c.NATS == nats
		}
		return nil
	})
}
