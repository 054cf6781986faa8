package reference

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/storage"
)

// TractsAdvice says where to get what has no stable address.
const TractsAdvice = "Census tracts have no stable address: search nyc.gov/planning for the 2010 census tracts, and put the shapefile's zip in the same folder."

// published returns the name, address and content of each file that has a stable address.
func published(today time.Time) [][3]string {
	const tlc = "https://d37ci6vzurychx.cloudfront.net/misc/"
	return [][3]string{
		{"taxi_zone_lookup.csv", tlc + "taxi_zone_lookup.csv", zoneNames},
		{"taxi_zones.zip", tlc + "taxi_zones.zip", zoneShapes},
		{"central_park_weather.csv", "https://www.ncei.noaa.gov/access/services/data/v1?dataset=daily-summaries&stations=USW00094728" +
			"&dataTypes=AWND,PRCP,SNOW,SNWD,TMAX,TMIN&units=standard&format=csv&startDate=2009-01-01&endDate=" + today.Format(time.DateOnly), weather},
	}
}

// Fetch downloads reference data into a folder, from its publishers or, if one is
// given, from a mirror that has the files under the same names. A file replaces
// the one there only if it loads. Fetch tries them all, and returns those it got.
func Fetch(ctx context.Context, dir, mirror string, report func(ingest.Progress)) (fetched []string, err error) {
	if storage.IsRemote(dir) {
		return fetchIntoStore(ctx, dir, mirror, report)
	}
	// Parts are kept here between tries, where Load does not look.
	work := filepath.Join(dir, ".downloads")
	for _, file := range published(time.Now()) {
		name, address := file[0], file[1]
		if mirror != "" {
			address = strings.TrimSuffix(mirror, "/") + "/" + name
		}
		if failure := fetch(ctx, address, file[2], work, filepath.Join(dir, name), report); failure != nil {
			err = errors.Join(err, failure)
		} else {
			fetched = append(fetched, name)
		}
	}
	if err == nil {
		err = os.RemoveAll(work)
	}
	return fetched, err
}

func fetchIntoStore(ctx context.Context, dir, mirror string, report func(ingest.Progress)) ([]string, error) {
	if err := storage.CheckWritable(ctx, dir); err != nil {
		return nil, err
	}
	local, err := os.MkdirTemp("", "tipstream-reference-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(local)
	fetched, failures := Fetch(ctx, local, mirror, report)
	if err := copyData(ctx, local, dir); err != nil {
		return nil, errors.Join(failures, err)
	}
	return fetched, failures
}

func fetch(ctx context.Context, address, part, work, target string, report func(ingest.Progress)) error {
	file, name, err := ingest.Download(ctx, address, work, report)
	if err != nil {
		return err
	}
	trial, err := os.MkdirTemp(work, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(trial)
	candidate := filepath.Join(trial, filepath.Base(target))
	if err := os.Rename(file, candidate); err != nil {
		return err
	}
	if loaded, err := Load(ctx, trial); err == nil && slices.Contains(Missing(loaded), part) {
		return fmt.Errorf("%s sent something else than %s", name, part)
	} else if err != nil {
		return fmt.Errorf("%s sent something else: %w", name, cmp.Or(errors.Unwrap(err), err))
	}
	return cmp.Or(os.Chmod(candidate, 0o644), os.Rename(candidate, target))
}
