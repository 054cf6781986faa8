package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/lake"
	"github.com/tipstream/tipstream/state/query"
	"github.com/tipstream/tipstream/state/storage"
)

type queryFlags struct {
	out     string
	version int64
}

func (f *queryFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.out, "out", "", "write the result to `FILE`: .csv, .jsonl or .parquet")
	flags.Int64Var(&f.version, "version", lake.Latest, "read the lake as it was at version `N`")
	flags.Lookup("version").DefValue = "0" // which hides it
}

func (a *app) queryCommand() *cobra.Command {
	var flags queryFlags
	cmd := &cobra.Command{
		Use:   "query SQL",
		Short: "Run SQL over the lake, or over any CSV or Parquet file",
		Long:  "Run DuckDB's SQL. The table \"rides\" is the lake, which may be written meanwhile, and a\nfile's name in single quotes is a table too.",
		Example: `  tipstream query "SELECT pickup_borough, avg(tip_amount) FROM rides WHERE payment_type = 'CRD' GROUP BY 1"
  tipstream query "SELECT count(*) FROM rides" --version 3
  tipstream query "FROM 'listings.parquet' WHERE price > 5000" --out dear.csv
  tipstream query "SELECT count(*) FROM 's3://taxi/2024/*.parquet'"`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error { return a.query(cmd.Context(), arguments[0], flags) },
	}
	flags.add(cmd.Flags())
	return cmd
}

func (a *app) sampleCommand() *cobra.Command {
	var flags queryFlags
	var every int
	var by []string
	var seed uint64
	cmd := &cobra.Command{
		Use:   "sample [FILE]",
		Short: "Draw a random or stratified sample of the lake, or of a file",
		Long:  "Draw one row in every N at random, rounded up. With --by, do so within each group, so\nthat the sample keeps their shares and no group is left out.",
		Example: `  tipstream sample --every 1000 --out sample.csv
  tipstream sample --every 1000 --by tip_class --seed 7`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, arguments []string) error {
			if every < 1 {
				return usagef("--every must be at least 1")
			}
			err := a.query(cmd.Context(), query.Sample(strings.Join(arguments, ""), every, by, seed), flags)
			if sql, ok := errors.AsType[multiline](err); ok {
				cause, _, _ := strings.Cut(sql.Error(), "\n") // The rest is about SQL that the user did not write.
				return errors.New(cause)
			}
			return err
		},
	}
	flags.add(cmd.Flags())
	cmd.Flags().IntVar(&every, "every", 1000, "keep one row in `N`")
	cmd.Flags().StringSliceVar(&by, "by", nil, "stratify by these `COLUMNS`, or by attributes such as attributes.garage")
	cmd.Flags().Uint64Var(&seed, "seed", 1, "one `SEED` gives one sample")
	return cmd
}

var quoted = regexp.MustCompile(`'((?:[^']|'')*)'|"([^"]*)"|([\w./-]+\.\w+)`)

func (a *app) query(ctx context.Context, statement string, flags queryFlags) error {
	if a.flags.Changed("version") && flags.version < 0 {
		return usagef("--version cannot be negative")
	}
	started := time.Now()
	setting, err := a.settingOf(ctx, statement, flags.version)
	if err != nil {
		return err
	}
	db, err := query.Open(ctx, setting.rides, setting.zone, a.showFetching)
	if err != nil {
		return err
	}
	defer db.Close()
	rows, err := a.writeResult(ctx, db, statement, flags.out)
	switch {
	case err != nil && setting.noRides != nil && strings.Contains(err.Error(), "Table with name rides does not exist"):
		return setting.noRides
	case err != nil:
		return multiline{err}
	}
	a.notef("%s in %.3f s", english.Plural(int(rows), "row", ""), time.Since(started).Seconds())
	return nil
}

func (a *app) showFetching(done, total int64) {
	if done == total {
		a.progress.clear()
		return
	}
	a.progress.show(ingest.Progress{Stage: "fetching", Done: done, Total: total, Bytes: true})
}

// querySetting is what a statement runs in.
type querySetting struct {
	rides   *query.Rides
	noRides error // why there are none
	zone    string
}

// settingOf opens the lake if a statement may read its rides.
func (a *app) settingOf(ctx context.Context, statement string, version int64) (querySetting, error) {
	s := querySetting{zone: event.TimeZone().String()}
	readsRides, zoneGiven := query.ReadsRides(statement), a.file.TimeZone != ""
	if !readsRides && zoneGiven {
		return s, nil
	}
	var t *lake.Table
	path, err := a.findLake(ctx)
	if err == nil && path != "" {
		t, err = lake.Open(path, version)
	}
	switch {
	case err != nil && readsRides:
		return s, err
	case err != nil: // A query of files needs no sound lake.
	case path == "":
		s.noRides = usagef("the table rides is the lake, and --lake is off")
	case !t.Exists():
		s.noRides = fmt.Errorf("there is no lake in %s: "+
			`fill one with "tipstream run" or "tipstream score --lake", or check --lake and --data`, path)
	default:
		ofLake := cmp.Or(t.TimeZone(), s.zone)
		if zoneGiven && ofLake != s.zone {
			a.notef("the lake's times are in %s, so the query runs in that zone and not in %s", ofLake, s.zone)
		}
		s.zone = ofLake
		if readsRides {
			s.rides = &query.Rides{Files: t.Files(), Columns: a.predictionColumns(t.OwnColumns()...)}
		}
	}
	return s, nil
}

// multiline is an error whose lines are meant to be read as lines.
type multiline struct{ error }

func (m multiline) Unwrap() error { return m.error }

func (a *app) writeResult(ctx context.Context, db *query.DB, statement, path string) (rows int64, err error) {
	out, commit := newResultWriter(a.stdout, a.format), func() error { return nil }
	if path != "" {
		format, err := formatOf(path)
		if err != nil {
			return 0, err
		}
		file, err := createOut(path, filesIn(ctx, statement)...)
		if err != nil {
			return 0, err
		}
		defer file.discard()
		if format == table.Parquet {
			return writeParquetResult(ctx, db, statement, file)
		}
		out, commit = &resultWriter{out: file, format: format}, file.commit
	}
	if err := db.Query(ctx, statement, out.begin, func(row []any) error { rows++; return out.write(row) }); err != nil {
		return 0, err
	}
	if err := out.flush(); err != nil {
		return 0, err
	}
	return rows, commit()
}

func writeParquetResult(ctx context.Context, db *query.DB, statement string, file *outFile) (rows int64, err error) {
	if file.draft != "" {
		rows, err = db.WriteParquet(ctx, statement, file.draft)
	} else {
		rows, err = db.StreamParquet(ctx, statement, file)
	}
	if err != nil {
		return 0, err
	}
	return rows, file.commit()
}

// filesIn returns every file that a statement might read.
func filesIn(ctx context.Context, statement string) (files []string) {
	for _, pattern := range query.Files(statement) {
		matches, _ := storage.Glob(ctx, pattern) // The query will meet the same error.
		for _, match := range matches {
			files = append(files, match.Address)
		}
	}
	for _, match := range quoted.FindAllStringSubmatch(statement, -1) {
		name := strings.ReplaceAll(match[1], "''", "'") + match[2] + match[3]
		matches, _ := filepath.Glob(name) // Most are not files at all.
		files = append(append(files, name), matches...)
	}
	return files
}
