// Package reference loads taxi zones, census tracts and weather from their
// publishers' files.
package reference

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/operators/atlas"
	"github.com/tipstream/tipstream/state/storage"
)

// Load reads every CSV, shapefile, GeoJSON file and zip archive under a folder.
// A file's columns say what it holds. One that is damaged, or holds nothing that
// we know, is an error.
func Load(ctx context.Context, dir string) (*atlas.Atlas, error) {
	switch info, err := storage.Stat(ctx, dir); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("no reference data in %s (%w): run \"tipstream reference fetch\", or check --reference",
			dir, errors.Unwrap(err))
	case err != nil:
		return nil, fmt.Errorf("--reference: %w", err)
	case !info.IsFolder:
		return nil, fmt.Errorf("%s is a file: --reference takes the folder that it is in", dir)
	case !storage.IsRemote(dir):
		return load(os.DirFS(dir), dir)
	}
	local, err := os.MkdirTemp("", "tipstream-reference-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(local)
	if err := copyData(ctx, dir, local); err != nil {
		return nil, fmt.Errorf("--reference: %w", err)
	}
	return load(os.DirFS(local), dir)
}

// extensions are those of the files that a loader reads.
var extensions = []string{".zip", ".csv", ".tsv", ".shp", ".dbf", ".geojson", ".json"}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") }

// copyData copies the files that a loader would read from one folder to another.
func copyData(ctx context.Context, from, to string) error {
	return storage.Walk(ctx, from, func(entry storage.Info) error {
		name, _ := storage.Rel(from, entry.Address)
		switch {
		case isHidden(entry.Name()):
			return fs.SkipDir
		case entry.IsFolder:
			return storage.MakeFolder(storage.Join(to, name))
		case slices.Contains(extensions, strings.ToLower(path.Ext(name))):
			return storage.Copy(ctx, entry.Address, storage.Join(to, name))
		}
		return nil
	})
}

// load reads a folder, which messages call dir.
func load(files fs.FS, dir string) (*atlas.Atlas, error) {
	l := &loader{Atlas: atlas.Atlas{Zones: map[int64]event.Zone{}, Weather: map[int64]event.Weather{}}}
	if err := l.walk(files, dir); err != nil {
		return nil, err
	}
	if len(Missing(&l.Atlas)) == len(Missing(&atlas.Atlas{})) {
		return nil, fmt.Errorf("no reference data in %s: run \"tipstream reference fetch\", or check --reference", dir)
	}
	if drawn := len(l.Zones); l.listed > 0 && l.listed < drawn {
		return nil, fmt.Errorf("reference data %s: the table of zones has %d rows, and there are shapes of %d zones: fetch it again", dir, l.listed, drawn)
	}
	return &l.Atlas, nil
}

// The parts of an atlas.
const zoneNames, zoneShapes, tracts, weather = "zone names", "zone shapes", "census tracts", "weather"

// Missing names the parts that an atlas lacks.
func Missing(a *atlas.Atlas) (parts []string) {
	names := []string{zoneNames, zoneShapes, tracts, weather}
	for i, missing := range []bool{len(a.Zones) == 0, a.ZoneShapes == nil, a.Tracts == nil, len(a.Weather) == 0} {
		if missing {
			parts = append(parts, names[i])
		}
	}
	return parts
}

type loader struct {
	atlas.Atlas
	listed int // rows of the table of zones
}

// walk loads a folder or an archive, which messages call by a name.
func (l *loader) walk(files fs.FS, name string) error {
	return fs.WalkDir(files, ".", func(member string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("reference data %s: %w", name, err)
		}
		if hidden := isHidden(entry.Name()); hidden && member != "." && entry.IsDir() {
			return fs.SkipDir
		} else if hidden || entry.IsDir() {
			return nil
		}
		full := storage.Join(name, member)
		switch strings.ToLower(path.Ext(member)) {
		case ".zip":
			archive, zipErr := openZip(files, member)
			if err = zipErr; err == nil {
				return l.walk(archive, full)
			}
		case ".csv", ".tsv":
			err = l.loadTable(files, member)
		case ".shp":
			err = l.loadShapes(readShapefile(files, member))
		case ".geojson", ".json":
			err = l.loadShapes(readGeoJSON(files, member))
		}
		if err != nil {
			return fmt.Errorf("reference data %s: %w; fetch it again, or remove it", full, err)
		}
		return nil
	})
}

func openZip(files fs.FS, member string) (*zip.Reader, error) {
	content, err := fs.ReadFile(files, member)
	if err != nil {
		return nil, err
	}
	return zip.NewReader(bytes.NewReader(content), int64(len(content)))
}
