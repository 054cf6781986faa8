package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/state/storage"
)

// DuckDB reads object stores only with extensions that it would have to download. So it is given copies, in a
// folder whose tree is that of the stores: patterns and the columns of partitions then work as they do on disk.

const parallelRequests = 8

// copyOf returns the path of an object's copy.
func (d *DB) copyOf(address string) string {
	scheme, rest, _ := strings.Cut(storage.Join(address), "://") // Join leaves no "..".
	return filepath.Join(d.scratch.dir, scheme, rest)
}

// leftToDuckDB matches the addresses that DuckDB reads, or refuses, by itself.
var leftToDuckDB = regexp.MustCompile(`^(https?|file):`)

// localize fetches the objects that a statement reads, and returns the statement that reads their copies.
func (d *DB) localize(ctx context.Context, statement string) (string, error) {
	for _, t := range slices.Backward(scan(statement)) {
		if t.quote == 0 || !storage.IsRemote(t.text) || leftToDuckDB.MatchString(t.text) {
			continue
		}
		switch t.place {
		case asCopyTarget:
			return "", fmt.Errorf("COPY cannot write %s: select the rows, and give that to --out", storage.Printable(t.text))
		case asTable:
			if err := d.fetchMatches(ctx, t.text); err != nil {
				return "", err
			}
			statement = statement[:t.start] + Literal(d.copyOf(t.text)) + statement[t.end:]
		}
	}
	return statement, nil
}

func (d *DB) fetchMatches(ctx context.Context, pattern string) error {
	matches, err := storage.Glob(ctx, pattern)
	if err != nil {
		return err
	}
	if len(matches) == 0 {
		return fmt.Errorf("%s: no such file", pattern)
	}
	files := slices.DeleteFunc(matches, func(match storage.Info) bool { return match.IsFolder })
	if len(files) == 0 {
		return fmt.Errorf("%s is a folder: name its files, as in '%s', or give a Delta table to --lake",
			pattern, storage.Join(pattern, "**/*.parquet"))
	}
	return d.fetch(ctx, files)
}

// fetchRides returns the paths at which DuckDB can read a lake's files.
func (d *DB) fetchRides(ctx context.Context, addresses []string) ([]string, error) {
	files, err := findRides(ctx, addresses)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(addresses, storage.IsRemote) {
		return addresses, nil
	}
	var paths []string
	for _, address := range addresses {
		paths = append(paths, d.copyOf(address))
	}
	return paths, d.fetch(ctx, files)
}

func findRides(ctx context.Context, addresses []string) ([]storage.Info, error) {
	files := make([]storage.Info, len(addresses))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for i, address := range addresses {
		group.Go(func() (err error) {
			files[i], err = storage.Stat(ctx, address)
			if errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("this version of the lake cannot be read, since %s is gone: "+
					"an old version's files go when they expire or a driver is forgotten, so read a later one; "+
					"if it is the latest, restore the file", address)
			}
			return err
		})
	}
	return files, group.Wait()
}

// fetch copies those of some objects that have no copy yet.
func (d *DB) fetch(ctx context.Context, files []storage.Info) error {
	files = slices.DeleteFunc(files, func(file storage.Info) bool {
		_, err := os.Stat(d.copyOf(file.Address))
		return err == nil
	})
	progress := &meter{report: d.progress}
	for _, file := range files {
		progress.total += file.Size
	}
	if err := checkRoom(d.scratch.dir, progress.total); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelRequests)
	for _, file := range files {
		group.Go(func() error { return download(ctx, file.Address, d.copyOf(file.Address), progress) })
	}
	return group.Wait()
}

// checkRoom keeps a query from filling a disk that a worker may be using too.
func checkRoom(dir string, size int64) error {
	usage, err := vfs.Default.GetDiskUsage(dir)
	if err != nil {
		return err
	}
	if uint64(size) > usage.AvailBytes/10*9 {
		return fmt.Errorf("the query needs copies of %s, and %s has %s free: set TMPDIR to a folder on a larger disk",
			humanize.IBytes(uint64(size)), filepath.Dir(dir), humanize.IBytes(usage.AvailBytes))
	}
	return nil
}

func download(ctx context.Context, address, path string, progress io.Writer) error {
	from, err := storage.Open(ctx, address)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	to, err := os.Create(path)
	if err != nil {
		return err
	}
	defer to.Close()
	if _, err := io.Copy(io.MultiWriter(to, progress), from); err != nil {
		return err
	}
	return to.Close()
}

// meter counts the bytes of several downloads.
type meter struct {
	done   atomic.Int64
	total  int64
	report func(done, total int64)
}

func (m *meter) Write(p []byte) (int, error) {
	if m.report != nil {
		m.report(m.done.Add(int64(len(p))), m.total)
	}
	return len(p), nil
}

// explain puts the addresses back into an error of DuckDB's about their copies.
func (d *DB) explain(err error) error {
	if err == nil || !strings.Contains(err.Error(), d.scratch.dir) {
		return err
	}
	copies := regexp.MustCompile(regexp.QuoteMeta(d.scratch.dir) + `[/\\](s3|azblob)[/\\]`)
	return errors.New(copies.ReplaceAllString(err.Error(), "$1://"))
}
