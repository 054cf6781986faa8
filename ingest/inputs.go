package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tipstream/tipstream/event/decode"
)

// Inputs are the files that a command's arguments name.
type Inputs struct {
	Sources []*Source
	// Paths are the files on disk that the sources come from.
	Paths []string

	options Options
	cleanUp []func()
	known   []fs.FileInfo // of Paths
	passed  []passedOver
	tables  map[string]deltaTable // by folder
	noted   bool                  // what reading found has been told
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

// Open finds the sources that arguments name: files, folders, Delta tables, globs,
// archives, workbooks, "-" and https addresses. There is at least one.
func Open(ctx context.Context, arguments []string, options Options) (*Inputs, error) {
	in := &Inputs{options: options, tables: map[string]deltaTable{}}
	for _, argument := range arguments {
		if err := in.add(ctx, argument); err != nil {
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

func (in *Inputs) add(ctx context.Context, argument string) error {
	if argument == "-" {
		return in.addStream(ctx, "standard input", in.options.Stdin)
	}
	if strings.HasPrefix(argument, "https://") || strings.HasPrefix(argument, "http://") {
		file, name, err := Download(ctx, argument, in.options.Downloads, in.options.report)
		if err != nil {
			return err
		}
		return in.addFile(&Source{Name: name}, file)
	}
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
	case info.Mode().IsRegular():
		in.warnIfRemoved(name)
		// A shell's glob names each of a job's parts, the empty ones too.
		return in.addFile(&Source{Name: name, partition: partitionOf(name), optional: isPart(name)}, name)
	case info.IsDir():
		return in.addFolder(name)
	}
	pipe, err := os.Open(name)
	if err != nil {
		return err
	}
	defer pipe.Close()
	return in.addStream(ctx, name, pipe)
}

// RejectsSuffix ends the name of a file of bad rows.
const RejectsSuffix = ".rejects.jsonl"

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

// addFile completes a source with a file on disk, unless that has been added before.
func (in *Inputs) addFile(s *Source, location string) error {
	info, err := os.Stat(location)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(in.known, func(known fs.FileInfo) bool { return os.SameFile(known, info) }) {
		return nil
	}
	in.Paths, in.known = append(in.Paths, location), append(in.known, info)
	s.Size, s.open = info.Size(), func() (io.ReadCloser, error) { return os.Open(location) }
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

// SameFile reports whether two paths lead to one file that exists.
func SameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// each calls visit with every good row, and notes the bad ones of each source.
func (in *Inputs) each(ctx context.Context, files []File, visit func(*Row) error) error {
	progress := Progress{Stage: "reading", Bytes: true}
	for _, s := range in.Sources {
		progress.Total += s.Size
	}
	var before, rows int64
	for i, s := range in.Sources {
		files[i].Name, files[i].NoMedallion = s.Name, map[string]int64{}
		for row, err := range ahead(s.Rows(&in.options.Mapping)) {
			if badRow, ok := errors.AsType[*BadRow](err); ok {
				files[i].addBad(badRow)
				err = in.options.BadRow(badRow)
			} else if err == nil {
				row.Source = i
				err = visit(row)
			}
			if rows++; rows%4096 == 0 && err == nil {
				progress.Done, err = before+s.Position.Load(), context.Cause(ctx)
				in.options.report(progress)
			}
			if err != nil {
				return err
			}
		}
		if err := in.checkRhythm(in.Sources[i : i+1]); err != nil {
			return err
		}
		files[i].Unused = s.found.unused
		before += s.Size
	}
	if err := in.checkRhythm(in.Sources); err != nil {
		return err
	}
	in.NoteFindings()
	return nil
}
