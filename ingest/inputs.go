package ingest

import (
	"cmp"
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

	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/ingest/database"
	"github.com/tipstream/tipstream/state/storage"
)

// Inputs are the files and tables that a command's arguments name.
type Inputs struct {
	Sources []*Source
	// Paths are the files that the sources come from, on disk or in object stores.
	Paths []string

	options Options
	cleanUp []func()
	known   []fs.FileInfo // of the Paths on disk
	objects objects
	passed  []passedOver
	roots   map[string]string     // the Delta table that each folder is in, or ""
	tables  map[string]deltaTable // by root
	noted   bool                  // what reading found has been told

	increments []*increment
	marks      *marks
}

// Options say how to read files.
type Options struct {
	// Stdin is read for the argument "-".
	Stdin io.Reader
	// Mapping names the files' columns where the usual names will not do, and overrules what a file seems to say.
	Mapping decode.Mapping
	// Downloads keeps what was fetched from an address, whole or in part.
	Downloads string
	// BadRow is told of each row that cannot be read. Its error stops the reading.
	BadRow func(*BadRow) error
	// Progress is told how far each long stage has got. It may be nil.
	Progress func(Progress)
	// Notef tells the user of files and columns that are left out, and of how times were read. It may be nil.
	Notef func(format string, args ...any)
	// AnyTable passes over no file of a folder or an archive for not being taxi data. See [Source.Table].
	AnyTable bool

	// Since names the column by which a database's rows are new, and Marks the folder that
	// records how far each has been read. See [Inputs.TakeNew].
	Since, Marks string
	// FirstRows, unless it is 0, is how many rows of a database are needed. FirstRides
	// is the same for a table of whole rides, whose rows need no partners.
	FirstRows, FirstRides int
}

// Progress says how much of a stage is done.
type Progress struct {
	Stage       string
	Done, Total int64 // Total is -1 if it is not known
	Bytes       bool  // or else records
}

func (o *Options) report(progress Progress) {
	if o.Progress != nil {
		o.Progress(progress)
	}
}

func (o *Options) notef(format string, args ...any) {
	if o.Notef != nil {
		o.Notef(format, args...)
	}
}

// Open finds the sources that arguments name: files, folders, Delta tables, globs, archives and workbooks, on disk
// or in object stores; "-"; https addresses; and the tables of databases. There is at least one. The context applies
// until they are closed.
func Open(ctx context.Context, arguments []string, options Options) (*Inputs, error) {
	in := &Inputs{
		options: options,
		objects: objects{ctx: ctx},
		roots:   map[string]string{},
		tables:  map[string]deltaTable{},
	}
	in.cleanUp = append(in.cleanUp, in.objects.closeFile)
	for _, argument := range arguments {
		err := in.add(ctx, argument)
		if err = cmp.Or(in.objects.failure(), err); err != nil {
			in.Close()
			return nil, err
		}
	}
	if len(in.Sources) == 0 && len(in.passed) > 0 {
		in.Close()
		return nil, in.passed[0].cause
	}
	in.notePassedOver()
	return in, nil
}

// Mapping returns [Options.Mapping].
func (in *Inputs) Mapping() *decode.Mapping { return &in.options.Mapping }

// Report tells [Options.Progress] how far a stage has got.
func (in *Inputs) Report(progress Progress) { in.options.report(progress) }

// Reject tells [Options.BadRow] of a row that was read, but is of no use.
func (in *Inputs) Reject(row *BadRow) error { return in.options.BadRow(row) }

// Close removes temporary files.
func (in *Inputs) Close() {
	for _, clean := range slices.Backward(in.cleanUp) {
		clean()
	}
}

// schemePattern takes in what JDBC and SQLAlchemy put around a scheme.
var schemePattern = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.:-]+)://`)

func (in *Inputs) add(ctx context.Context, argument string) error {
	var scheme string
	if match := schemePattern.FindStringSubmatch(argument); match != nil {
		scheme = strings.ToLower(match[1])
	}
	switch {
	case database.HasScheme(scheme):
		return in.addDatabase(ctx, argument)
	case in.Incremental():
		return errors.New("--since is for databases, so every input must start with postgres://, mysql:// or sqlserver://")
	case argument == "-":
		return in.addStream(ctx, "standard input", in.options.Stdin)
	case scheme == "":
		return in.addFromDisk(ctx, argument)
	case scheme == "https", scheme == "http":
		file, name, err := Download(ctx, argument, in.options.Downloads, in.options.report)
		if err != nil {
			return err
		}
		return in.addFile(&Source{Name: name}, storage.Info{Address: file})
	case scheme == "s3", scheme == "azblob":
		return in.addFromStore(ctx, argument)
	default: // The rest of the address is not shown, since there is no telling where it has a password.
		return fmt.Errorf("%s:// addresses are not supported: an input is a path, or starts with "+
			"https://, s3://, azblob://, postgres://, mysql:// or sqlserver://", scheme)
	}
}

func (in *Inputs) addFromStore(ctx context.Context, argument string) error {
	info, err := storage.Stat(ctx, argument)
	matches := []storage.Info{info}
	if errors.Is(err, fs.ErrNotExist) {
		matches, err = storage.Glob(ctx, argument)
	}
	if err != nil {
		return err
	}
	if len(matches) == 0 {
		return fmt.Errorf("%s: no such file or folder; for all names that start so, end it with *", argument)
	}
	for _, match := range matches {
		if err := in.addNamed(ctx, match); err != nil {
			return err
		}
	}
	return nil
}

func (in *Inputs) addFromDisk(ctx context.Context, argument string) error {
	matches := []string{argument}
	if _, err := os.Stat(argument); err != nil { // To Windows a pattern is an invalid name, and not a missing one.
		matches, _ = filepath.Glob(argument) // A bad pattern is just a name.
		if len(matches) == 0 && errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: no such file", argument)
		} else if len(matches) == 0 {
			return err
		}
	}
	for _, match := range matches {
		if err := in.addPath(ctx, match); err != nil {
			return err
		}
	}
	return nil
}

func (in *Inputs) addPath(ctx context.Context, name string) error {
	info, err := os.Stat(name)
	switch {
	case err != nil:
		return err
	case info.Mode().IsRegular() || info.IsDir():
		return in.addNamed(ctx, storage.Info{Address: name, IsFolder: info.IsDir()})
	}
	pipe, err := os.Open(name)
	if err != nil {
		return err
	}
	defer pipe.Close()
	return in.addStream(ctx, name, pipe)
}

// addNamed adds a file or a folder that an argument names, or a glob matches.
func (in *Inputs) addNamed(ctx context.Context, named storage.Info) error {
	name := named.Address
	if named.IsFolder {
		return in.addFolder(ctx, name)
	}
	in.warnIfRemoved(ctx, name)
	// A glob names each of a job's parts, the empty ones too.
	return in.addFile(&Source{Name: name, partition: partitionOf(name), optional: isPart(name)}, named)
}

// RejectsSuffix ends the name of a file of bad rows.
const RejectsSuffix = ".rejects.jsonl"

// RejectsName returns a name for the file of bad rows, after the first source.
func (in *Inputs) RejectsName() string {
	first := in.Sources[0]
	if first.database != nil {
		return first.database.Stem + RejectsSuffix
	}
	return filepath.Base(first.Name) + RejectsSuffix
}

// addStream copies a stream to disk, since a source may be read more than once.
func (in *Inputs) addStream(ctx context.Context, name string, stream io.Reader) error {
	// A read of a terminal or a pipe cannot be interrupted, but one of this pipe can.
	reader, writer := io.Pipe()
	go func() { _, err := io.Copy(writer, stream); writer.CloseWithError(err) }()
	defer context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })()
	defer reader.Close()
	copied, err := spool(reader)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	in.cleanUp = append(in.cleanUp, copied.discard)
	return in.addSource(&Source{Name: name, Size: copied.Size(), open: sectionOf(copied, 0, copied.Size())})
}

// addFile completes a source with a file, unless that has been added before. Of one on disk it needs only the address.
func (in *Inputs) addFile(s *Source, file storage.Info) error {
	if storage.IsRemote(file.Address) {
		if slices.Contains(in.Paths, file.Address) {
			return nil
		}
		s.Size, s.open = file.Size, in.objects.opener(file)
	} else {
		info, err := os.Stat(file.Address)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(in.known, func(known fs.FileInfo) bool { return os.SameFile(known, info) }) {
			return nil
		}
		in.known = append(in.known, info)
		s.Size, s.open = info.Size(), func() (io.ReadCloser, error) { return os.Open(file.Address) }
	}
	in.Paths = append(in.Paths, file.Address)
	return in.addSource(s)
}

// addSource adds a file or, if it is an archive or a workbook, what it holds.
func (in *Inputs) addSource(s *Source) error {
	data, err := s.unpack()
	if err != nil {
		return fmt.Errorf("%s: %w", s.Name, err)
	}
	if data.startsWith(zipMagic) || data.isTar() {
		return in.addArchive(s, data)
	}
	data.close()
	in.addUnlessPassedOver(s)
	return nil
}

// SameFile reports whether two addresses lead to one object, or to one file on disk that exists.
func SameFile(a, b string) bool {
	if storage.IsRemote(a) || storage.IsRemote(b) {
		return storage.Join(a) == storage.Join(b)
	}
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}
