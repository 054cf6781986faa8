package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/tipstream/tipstream/ingest"
	"github.com/tipstream/tipstream/state/storage"
)

const filesHelp = `A FILE is CSV, TSV, Parquet, XML, JSON or .xlsx in any layout with fares that TLC
has published, plain or as .gz, .zst, .bz2, .xz, .zip or .tar; or a folder, a
Delta table or a glob, on disk or under s3:// or azblob://; or an https address, or
- for standard input. Trip files and fare files find each other, in any order.

A FILE may also be a table or a query in a postgres://, mysql:// or sqlserver://
database, such as 'postgres://reader@db.example/fleet?table=trips' or
'mysql://reader@db.example/billing?query=SELECT * FROM fares WHERE paid'.`

// fileFlags are the flags of every command that reads taxi files.
type fileFlags struct {
	rejects    string
	since      string
	firstRides int // see [ingest.Options]
}

func (f *fileFlags) add(flags *pflag.FlagSet) {
	flags.StringVar(&f.rejects, "rejects", "", "keep bad rows in `FILE` (default: named after --out or the first input, with "+ingest.RejectsSuffix+")")
}

// files are a command's inputs, and the rows of them that were bad.
type files struct {
	*ingest.Inputs
	app     *app
	bad     int64
	unread  int64 // those of the bad rows that the ledger does not count
	rejects string
	file    *outFile // made for the first bad row
	buffer  *bufio.Writer
	kept    bool
}

func (a *app) fileOptions() ingest.Options {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = a.data
	}
	return ingest.Options{
		Stdin:     a.stdin,
		Mapping:   a.file.Files,
		Downloads: filepath.Join(cache, "tipstream", "downloads"),
		Progress:  a.progress.show,
		Notef:     a.notef,
	}
}

func (a *app) openFiles(ctx context.Context, flags fileFlags, arguments []string, out string) (_ *files, err error) {
	f := &files{app: a, rejects: flags.rejects}
	if f.rejects == "" && out != "" {
		f.rejects = out + ingest.RejectsSuffix
	}
	if err := cmp.Or(storage.Check(out), storage.Check(f.rejects)); err != nil { // before any long read
		return nil, usageError{err}
	}
	options := a.fileOptions()
	options.BadRow = f.reject
	options.Since, options.Marks = flags.since, filepath.Join(a.data, "since")
	options.FirstRides = flags.firstRides
	f.Inputs, err = ingest.Open(ctx, arguments, options)
	if err != nil {
		return nil, err
	}
	f.rejects = cmp.Or(f.rejects, f.RejectsName())
	isRejects := func(path string) bool { return ingest.SameFile(path, f.rejects) }
	if out != "" && storage.Join(f.rejects) == storage.Join(out) || slices.ContainsFunc(f.Paths, isRejects) {
		f.Close()
		return nil, usagef("the bad rows would replace %s: choose another file with --rejects", f.rejects)
	}
	return f, nil
}

func (f *files) reject(row *ingest.BadRow) (err error) {
	if f.kept {
		return nil // This is a second pass.
	}
	if !row.Unjoined {
		f.unread++
	}
	const shown = 10
	if f.bad++; f.bad <= shown {
		f.app.notef("%v", row)
	}
	if f.file == nil {
		if f.file, err = createOut(f.rejects); err != nil {
			return fmt.Errorf("%w; choose where bad rows go with --rejects", err)
		}
		f.buffer = bufio.NewWriter(f.file)
	}
	return printJSON(f.buffer, row)
}

// keepRejects finishes the file of bad rows, if there were any.
func (f *files) keepRejects() error {
	f.app.progress.clear()
	if f.file == nil || f.kept {
		return nil
	}
	f.kept = true
	if err := f.buffer.Flush(); err != nil {
		return err
	}
	f.app.notef("%s left out, and kept in %s", english.Plural(int(f.bad), "bad row", ""), f.rejects)
	return f.file.commit()
}

func (f *files) Close() {
	if f.file != nil {
		f.file.discard()
	}
	f.Inputs.Close()
}
