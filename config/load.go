package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/tipstream/tipstream/config/formula"
	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/decode"
	"github.com/tipstream/tipstream/internal/spelling"
	"github.com/tipstream/tipstream/state/storage"
)

// Flags overrule a pipeline file. One that is empty leaves the file's setting.
type Flags struct {
	TimeZone  string
	Topics    [2]string
	Times     decode.Times
	DateOrder decode.DateOrder
}

// Load reads a pipeline file, and its lookups. The error has a line for each mistake.
func Load(path string) (File, error) { return Flags{}.Load(path) }

// Load is the package's [Load], with the flags laid over the file. If the path is "", there is no file.
func (f Flags) Load(path string) (File, error) {
	if path == "" {
		return f.Parse("", nil)
	}
	text, err := readSmall(path)
	if err != nil {
		return File{}, fmt.Errorf("the pipeline file: %w", err)
	}
	return f.Parse(path, text)
}

func readSmall(path string) ([]byte, error) {
	const most = 1 << 20
	file, err := storage.Open(context.Background(), path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, most+1))
	if len(text) > most {
		return nil, fmt.Errorf("%s is over the limit of %d bytes", path, most)
	}
	return text, err
}

// Parse is [Flags.Load] for a file that has been read.
func (f Flags) Parse(path string, text []byte) (File, error) {
	l := &loader{document: document{path: path}, flags: f, lookups: map[string]*formula.Table{}}
	l.read(l.parse(text))
	if len(l.mistakes) > 0 {
		return File{}, l.err()
	}
	l.file.Text, l.file.lookups = text, l.lookups
	l.file.TimeZone = cmp.Or(f.TimeZone, l.file.TimeZone)
	for _, m := range []*decode.Mapping{&l.file.Topics[0].Mapping, &l.file.Topics[1].Mapping, &l.file.Files} {
		m.JoinOn = l.file.JoinOn
		m.Times = cmp.Or(f.Times, m.Times)
		m.DateOrder = cmp.Or(f.DateOrder, m.DateOrder)
	}
	return l.file, nil
}

// loader reads the sections of one file.
type loader struct {
	document
	flags   Flags
	file    File
	lookups map[string]*formula.Table // nil if one could not be read
	kept    []string                  // by any section
}

// read takes the sections in the order in which they depend on each other.
func (l *loader) read(root setting) {
	var all []setting
	for _, s := range l.entries(root) {
		if s.key == "reports" {
			l.failf(s, "this release has only the built-in reports: take this section out")
		} else {
			all = append(all, s)
		}
	}
	top := l.known(all, "time_zone", "join_on", "trips", "fares", "files", "lookups", "attributes", "sinks")
	l.readZone(top["time_zone"])
	l.readJoinKey(top["join_on"])
	l.readLookups(top["lookups"])
	l.readTopics([2]setting{top["trips"], top["fares"]})
	l.readFiles(top["files"])
	l.readAttributes(top["attributes"])
	l.readSinks(top["sinks"])
}

func (l *loader) readZone(s setting) {
	l.file.TimeZone = l.text(s)
	if l.file.TimeZone == "" {
		return
	}
	if _, err := event.LoadZone(l.file.TimeZone); err != nil {
		l.failf(s, "%v", err)
	}
}

// readJoinKey puts the fields in one order, since a ride's id is made of them.
func (l *loader) readJoinKey(s setting) {
	names := l.list(s)
	for _, name := range names {
		if !slices.Contains(decode.KeyFields, name) {
			l.failf(s, "%q is not one of our key fields: %s. Say under fields which of yours it is, as in ride_id: %s",
				name, spelling.Hint(name, decode.KeyFields), formula.Name(name))
		}
	}
	for _, name := range decode.KeyFields {
		if slices.Contains(names, name) {
			l.file.JoinOn = append(l.file.JoinOn, name)
		}
	}
	if slices.Equal(l.file.JoinOn, decode.UsualKey) {
		l.file.JoinOn = nil
	}
}

func (l *loader) err() error {
	const most = 20
	slices.SortStableFunc(l.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var all []error
	for _, m := range l.mistakes[:min(len(l.mistakes), most)] {
		all = append(all, m)
	}
	return errors.Join(all...)
}
