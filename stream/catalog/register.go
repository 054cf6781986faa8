package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/tipstream/tipstream/state/storage"
)

const (
	registerFile   = "lakes.json"
	registerFormat = 1
	// firstFolder is the lake of the first pipeline to need one. Before there was a register, it was every pipeline's.
	firstFolder = "lake"
	logFolder   = "_delta_log"
)

// register says whose each default lake in a data folder is.
type register struct {
	Format int     `json:"format"`
	Claims []claim `json:"lakes"` // oldest first

	dir string
}

type claim struct {
	// Folder is within the data folder, so that that can be moved.
	Folder   string `json:"folder"`
	Pipeline string `json:"pipeline"`
	// NATS is empty until a worker has used the lake.
	NATS string `json:"nats,omitempty"`
	// Inherited is set if the lake is older than the register, and so may be other pipelines' too.
	Inherited bool `json:"inherited,omitempty"`
	Deleted   bool `json:"pipeline_deleted,omitempty"`
}

func readRegister(dir string) (*register, error) {
	r := &register{dir: dir}
	path := filepath.Join(dir, registerFile)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return r, nil
	}
	if err == nil {
		err = json.Unmarshal(stored, r)
	}
	if r.Format > registerFormat {
		return nil, fmt.Errorf("%s was written by a newer tipstream: upgrade this one", path)
	}
	if err == nil && slices.ContainsFunc(r.Claims, func(c claim) bool { return !isLakeFolder(c.Folder) }) {
		err = errors.New("it names a folder that is no default lake")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the list of default lakes, %s (%w): restore it, or name the lake with --lake",
			path, err)
	}
	// Once the lake of a deleted pipeline has been removed, its folder is free again.
	r.Claims = slices.DeleteFunc(r.Claims, func(c claim) bool { return c.Deleted && !r.hasTable(c.Folder) })
	return r, nil
}

func isLakeFolder(folder string) bool {
	name, within := strings.CutPrefix(folder, "lakes/")
	return folder == firstFolder || within && filepath.IsLocal(name) && name != "." && filepath.Base(name) == name
}

// changeRegister holds a lock while it reads, changes and stores the register.
func changeRegister(ctx context.Context, dir string, change func(*register) error) error {
	lock := flock.New(filepath.Join(dir, "lakes.lock"))
	defer lock.Close()
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		_, err = lock.TryLockContext(ctx, 20*time.Millisecond)
	}
	if err != nil {
		return fmt.Errorf("cannot keep a lake in the data folder (%w): choose another with --data, or give --lake", err)
	}
	r, err := readRegister(dir)
	if err != nil {
		return err
	}
	before := slices.Clone(r.Claims)
	if err := change(r); err != nil || slices.Equal(r.Claims, before) {
		return err
	}
	r.Format = registerFormat
	stored, _ := json.MarshalIndent(r, "", "  ") // strings cannot fail
	return storage.WriteFile(ctx, filepath.Join(dir, registerFile), append(stored, '\n'))
}

func (r *register) path(folder string) string { return filepath.Join(r.dir, folder) }

func (r *register) hasTable(folder string) bool {
	_, err := os.Stat(filepath.Join(r.dir, folder, logFolder))
	return err == nil // If it cannot be looked at, it cannot be written either.
}

func (r *register) where(holds func(claim) bool) []claim {
	return slices.DeleteFunc(slices.Clone(r.Claims), func(c claim) bool { return !holds(c) })
}

// on returns the claims on a folder, whose name some file systems take in any case.
func (r *register) on(folder string) []claim {
	return r.where(func(c claim) bool { return strings.EqualFold(c.Folder, folder) })
}

// predates reports whether the first folder is unclaimed, or was written before there was a register.
func (r *register) predates() bool {
	return !slices.ContainsFunc(r.on(firstFolder), func(c claim) bool { return !c.Inherited })
}

// newest returns the last of some claims that has a table, or else the last.
func (r *register) newest(claims []claim) (_ claim, ok bool) {
	for _, c := range slices.Backward(claims) {
		if r.hasTable(c.Folder) {
			return c, true
		}
	}
	if len(claims) == 0 {
		return claim{}, false
	}
	return claims[len(claims)-1], true
}

// free returns a folder that is nobody's.
func (r *register) free(name string) string {
	folder := firstFolder
	for tries := 1; len(r.on(folder)) > 0 || r.hasTable(folder); tries++ {
		if folder = "lakes/" + name; tries > 1 {
			folder += fmt.Sprint(".", tries) // No name has a dot.
		}
	}
	return folder
}

// give makes a folder a pipeline's newest lake.
func (r *register) give(folder, name, nats string) {
	inherited := folder == firstFolder && r.predates() && r.hasTable(folder)
	given := claim{Folder: folder, Pipeline: name, NATS: nats, Inherited: inherited}
	r.Claims = slices.DeleteFunc(r.Claims, func(c claim) bool { return c.Folder == folder && c.Pipeline == name })
	r.Claims = append(r.Claims, given)
}
