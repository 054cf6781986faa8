package ingest

import (
	"archive/zip"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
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

// Open finds the sources that arguments name: files, folders, globs, zip
// archives, "-" and https addresses.
func Open(ctx context.Context, arguments []string, options Options) (*Inputs, error) {
	in := &Inputs{options: options}
	for _, argument := range arguments {
		if err := in.add(ctx, argument); err != nil {
			in.Close()
			return nil, err
		}
	}
	return in, nil
}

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
		return in.addFile(name, file)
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
		return in.addFile(name, name)
	case !info.IsDir(): // a pipe
		pipe, err := os.Open(name)
		if err != nil {
			return err
		}
		defer pipe.Close()
		return in.addStream(ctx, name, pipe)
	}
	found := false
	err = fs.WalkDir(os.DirFS(name), ".", func(member string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !isData(member) {
			return err
		}
		found, member = true, filepath.Join(name, member)
		return in.addFile(member, member)
	})
	if err == nil && !found {
		return fmt.Errorf("%s: the folder holds no CSV, Parquet, XML or JSON file", name)
	}
	return err
}

// isData picks files out of a folder or an archive. It passes over notes, hidden
// files, the bookkeeping of Spark, Delta and macOS, and our own lists of bad rows.
func isData(member string) bool {
	member = strings.ToLower(member)
	hidden := func(part string) bool { return strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_") }
	return !slices.ContainsFunc(strings.Split(member, "/"), hidden) && !strings.HasSuffix(member, RejectsSuffix) &&
		slices.Contains([]string{".csv", ".tsv", ".parquet", ".xml", ".json", ".jsonl", ".ndjson", ".gz", ".zst", ".zip"}, path.Ext(member))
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
	return in.addData(name, copied.Size(), func() (stored, error) {
		return &spooled{io.NewSectionReader(copied, 0, copied.Size()), copied.file}, nil
	})
}

// stored is a file that is open.
type stored interface {
	io.ReadCloser
	io.ReaderAt
}

func (in *Inputs) addFile(name, location string) error {
	if slices.ContainsFunc(in.Paths, func(known string) bool { return SameFile(known, location) }) {
		return nil
	}
	in.Paths = append(in.Paths, location)
	info, err := os.Stat(location)
	if err != nil {
		return err
	}
	return in.addData(name, info.Size(), func() (stored, error) { return os.Open(location) })
}

func (in *Inputs) addData(name string, size int64, open func() (stored, error)) error {
	file, err := open()
	if err != nil {
		return err
	}
	if hasPrefix(bufio.NewReader(file), zipMagic) {
		in.cleanUp = append(in.cleanUp, func() { _ = file.Close() })
		return in.addArchive(name, file, size)
	}
	in.Sources = append(in.Sources, &Source{Name: name, Size: size, open: func() (io.ReadCloser, error) { return open() }})
	return file.Close()
}

func (in *Inputs) addArchive(name string, file io.ReaderAt, size int64) error {
	archive, err := zip.NewReader(file, size)
	if err != nil {
		return fmt.Errorf("%s: %w", name, damaged(err))
	}
	if _, err := fs.Stat(archive, "xl/workbook.xml"); err == nil {
		return fmt.Errorf("%s: an Excel workbook cannot be read: save the sheet as CSV", name)
	}
	before := len(in.Sources)
	for _, member := range archive.File {
		if !isData(member.Name) && len(archive.File) > 1 {
			continue
		}
		in.Sources = append(in.Sources, &Source{
			Name:       name + "/" + member.Name,
			Size:       int64(member.UncompressedSize64),
			packedSize: int64(min(member.CompressedSize64, uint64(size))),
			open: func() (io.ReadCloser, error) {
				plain, err := member.Open()
				return damageReader{plain}, damaged(err)
			},
		})
	}
	if len(in.Sources) == before {
		return fmt.Errorf("%s: the archive holds no CSV, Parquet, XML or JSON file", name)
	}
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
		before += s.Size
	}
	return nil
}
