package catalog

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/state/lake"
)

// Lakes are the default lakes in a data folder. The first pipeline to need one gets "lake", and
// later ones "lakes/NAME". A pipeline is known by its name and its NATS.
//
//   - No lake is given to a second pipeline, even once the first has been deleted.
//   - A pipeline keeps the table whose id its state has, whatever the address of its NATS has become.
//   - So pipelines that shared "lake" in an earlier release all keep it.
type Lakes struct{ Dir string }

// EmbeddedNATS stands for the address of the NATS in the data folder.
const EmbeddedNATS = "embedded"

// ErrNoNATS is the answer of [Seeker.Ask] when there is no NATS to ask.
var ErrNoNATS = errors.New("no NATS is known")

// Seeker is a command that wants a pipeline's default lake.
type Seeker struct {
	Name string
	// Unnamed is set if the name is only the default one.
	Unnamed bool
	// NATS is the server's address without credentials, or empty if the command was given none.
	NATS string
	// Ask describes the pipeline. Only a worker calls it every time.
	Ask func(context.Context) (Pipeline, error)
}

// Find returns the lake that a command should read. There may be no table there yet.
func (l Lakes) Find(ctx context.Context, s Seeker) (string, error) {
	r, err := readRegister(l.Dir)
	if err != nil {
		return "", err
	}
	folder, _, err := r.find(ctx, s)
	if errors.Is(err, errCannotAsk) && r.stillShared() {
		return r.path(firstFolder), nil // Reading has never needed the brokers.
	}
	return r.path(folder), err
}

// All returns every default lake that has a table, also those of deleted pipelines.
func (l Lakes) All() ([]string, error) {
	r, err := readRegister(l.Dir)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, c := range append(r.Claims, claim{Folder: firstFolder}) {
		if path := r.path(c.Folder); r.hasTable(c.Folder) && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths, nil
}

// Claim is like Find, for a command that adds rides with no worker.
func (l Lakes) Claim(ctx context.Context, s Seeker) (path string, err error) {
	err = changeRegister(ctx, l.Dir, func(r *register) error {
		folder, unowned, err := r.find(ctx, s)
		if errors.Is(err, ErrNoNATS) && len(r.on(firstFolder)) == 0 {
			folder, err = firstFolder, nil // Nothing says that it is another's.
		}
		if path = r.path(folder); unowned {
			r.give(folder, s.Name, s.NATS)
		}
		return err
	})
	return path, err
}

var errCannotAsk = errors.New("cannot tell which lake is the pipeline's")

// find also reports whether the folder is nobody's yet.
func (r *register) find(ctx context.Context, s Seeker) (folder string, unowned bool, err error) {
	if folder, err := r.claimed(s); folder != "" || err != nil {
		return folder, false, err
	}
	if s.Unnamed && s.NATS == "" && r.stillShared() && r.look(ctx, firstFolder).hasWorker() {
		return firstFolder, false, nil // as in earlier releases, whatever its pipeline's name
	}
	tables := r.candidates(ctx, s.Name)
	if slices.ContainsFunc(tables, func(t table) bool { return t.hasWorker() && !r.released(t.folder, s.Name) }) {
		p, err := s.Ask(ctx)
		if errors.Is(err, ErrNoNATS) && !r.stillShared() {
			return r.free(s.Name), true, nil
		} else if err != nil {
			return "", false, fmt.Errorf("%w (%w): name its NATS with --nats, or the lake with --lake", errCannotAsk, err)
		}
		if folder := r.writtenBy(p, tables); folder != "" {
			return folder, false, nil
		}
	}
	return r.unowned(ctx, s.Name), true, nil
}

// claimed returns the folder that the register has for a command, or "".
func (r *register) claimed(s Seeker) (string, error) {
	own := r.where(func(c claim) bool { return c.Pipeline == s.Name && !c.Deleted })
	var filled []claim
	var addresses []string
	for _, c := range own {
		if r.hasTable(c.Folder) {
			filled, addresses = append(filled, c), append(addresses, c.NATS)
		}
	}
	slices.Sort(addresses)
	addresses = slices.Compact(addresses)
	switch {
	case s.NATS != "":
		own = r.at(s.Name, s.NATS)
	case slices.Contains(addresses, EmbeddedNATS):
		own = r.at(s.Name, EmbeddedNATS)
	case len(addresses) > 1:
		var choices []string
		for _, c := range filled {
			choices = append(choices, fmt.Sprintf("%s (NATS at %s)", r.path(c.Folder), c.NATS))
		}
		return "", fmt.Errorf("several pipelines are named %q, with the lakes %s: choose one with --nats or --lake",
			s.Name, strings.Join(choices, " and "))
	}
	c, _ := r.newest(own)
	return c.Folder, nil
}

// at returns the claims of a pipeline on a NATS, and those that were made for its name with none.
func (r *register) at(name, nats string) []claim {
	return r.where(func(c claim) bool { return c.Pipeline == name && !c.Deleted && (c.NATS == nats || c.NATS == "") })
}

// released reports whether a folder was the lake of a pipeline that has been deleted.
func (r *register) released(folder, name string) bool {
	return slices.ContainsFunc(r.on(folder), func(c claim) bool { return c.Pipeline == name && c.Deleted })
}

// stillShared reports whether the first folder has a table from before the register, whose pipeline may still exist.
func (r *register) stillShared() bool {
	claims := r.on(firstFolder)
	live := len(claims) == 0 || slices.ContainsFunc(claims, func(c claim) bool { return !c.Deleted })
	return live && r.predates() && r.hasTable(firstFolder)
}

// unowned returns the lake for a pipeline that has none. That may be one which only "score" has filled.
func (r *register) unowned(ctx context.Context, name string) string {
	if len(r.on(firstFolder)) == 0 && !r.look(ctx, firstFolder).hasWorker() {
		return firstFolder
	}
	return r.free(name)
}

// ForWorker returns the lake that a worker should write. With takesOver, a new pipeline goes on
// with the lake of one whose state has been lost.
func (l Lakes) ForWorker(ctx context.Context, s Seeker, takesOver bool) (path string, err error) {
	err = changeRegister(ctx, l.Dir, func(r *register) error {
		// The tables are read first, so a pipeline that has fed one is sure to show in NATS.
		tables := r.candidates(ctx, s.Name)
		p, err := s.Ask(ctx)
		if err != nil {
			return err
		}
		folder := r.writtenBy(p, tables)
		if last, ok := r.newest(r.at(s.Name, s.NATS)); ok && folder == "" {
			folder = last.Folder
			if !p.hasRun() && !takesOver && isFed(tables, folder) { // by an earlier pipeline at this address
				folder = r.unused(s)
			}
		}
		if folder == "" && takesOver && len(r.on(firstFolder)) == 0 {
			folder = firstFolder
		} else if folder == "" {
			folder = r.unowned(ctx, s.Name)
		}
		r.give(folder, s.Name, s.NATS)
		path = r.path(folder)
		return nil
	})
	return path, err
}

// unused returns the empty folder that another worker of a new pipeline has just claimed, or else "".
func (r *register) unused(s Seeker) string {
	for _, c := range r.at(s.Name, s.NATS) {
		if !r.hasTable(c.Folder) {
			return c.Folder
		}
	}
	return ""
}

// table is what a lake's folder holds.
type table struct {
	folder string
	id     string
	// fed is set if a pipeline has committed to it, and reserved if a worker has only given it an id.
	fed, reserved bool
	unreadable    bool
}

func (t table) hasWorker() bool { return t.fed || t.reserved || t.unreadable }

func isFed(tables []table, folder string) bool {
	return slices.ContainsFunc(tables, func(t table) bool { return t.folder == folder && t.fed })
}

func (r *register) look(ctx context.Context, folder string) table {
	t, err := lake.OpenContext(ctx, r.path(folder), lake.Latest)
	if err != nil { // Whoever opens it next says why.
		return table{folder: folder, unreadable: r.hasTable(folder)}
	}
	return table{folder: folder, id: t.ID(), fed: t.Fed(), reserved: t.Version < 0 && t.ID() != ""}
}

// candidates returns the tables that a pipeline of some name may be writing.
func (r *register) candidates(ctx context.Context, name string) (tables []table) {
	own := r.where(func(c claim) bool { return c.Pipeline == name })
	if r.predates() && !slices.ContainsFunc(own, func(c claim) bool { return c.Folder == firstFolder }) {
		own = append(own, claim{Folder: firstFolder})
	}
	for _, c := range own {
		tables = append(tables, r.look(ctx, c.Folder))
	}
	return tables
}

// writtenBy returns the folder, among some, that a pipeline's state names as its lake, or "".
func (r *register) writtenBy(p Pipeline, tables []table) string {
	for _, t := range tables {
		if t.id != "" && t.id == p.identity.Lake {
			return t.folder
		}
	}
	first := slices.IndexFunc(tables, func(t table) bool { return t.folder == firstFolder })
	if first < 0 || !r.predates() {
		return ""
	}
	// Format 1 recorded no id, and the path as it was given.
	noID := p.identity.Lake == "" || tables[first].unreadable
	absolute, _ := filepath.Abs(r.path(firstFolder)) // On failure it is empty.
	if p.Lake != "" && p.Lake == absolute || noID && filepath.Base(p.Lake) == firstFolder {
		return firstFolder
	}
	return ""
}
