package ingest

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tipstream/tipstream/state/storage"
)

// passedOver is a file that was found in a folder or an archive, and holds no rides.
type passedOver struct {
	name   string
	reason string // in a few words
	cause  error  // in full, with the name
}

const (
	noRows    = "no rows"
	otherData = "not taxi data"
	otherName = "not named like a file that can be read"
)

func (in *Inputs) passOverByName(name string) {
	cause := fmt.Errorf("%s is %s, such as CSV, Parquet, XML or JSON; name it to try it all the same", name, otherName)
	in.passed = append(in.passed, passedOver{name, otherName, cause})
}

// addUnlessPassedOver leaves out an optional source only if it is sound and plainly holds no rides. Any other
// fault may be damage to taxi data, so that source is added, and fails when it is read.
func (in *Inputs) addUnlessPassedOver(s *Source) {
	s.objects = &in.objects
	var err error
	if s.optional {
		err = in.firstFault(s)
		s.Position.Store(0)
	}
	switch {
	case errors.Is(err, errEmpty) || errors.Is(err, errNoRows):
		in.passed = append(in.passed, passedOver{s.Name, noRows, err})
	case in.options.AnyTable:
		in.Sources = append(in.Sources, s)
	case errors.Is(err, errNotTaxi) && !s.beliesItsName(err):
		in.passed = append(in.passed, passedOver{s.Name, otherData, err})
	case errors.Is(err, errLacking) && s.sheet != "": // such as a pivot table
		in.passed = append(in.passed, passedOver{s.Name, "no pickup time or no fare", err})
	default:
		in.Sources = append(in.Sources, s)
	}
}

// firstFault reads a source until something in it looks like a ride. It returns nil if that happens.
func (in *Inputs) firstFault(s *Source) error {
	for _, err := range s.Rows(&in.options.Mapping) {
		bad, isRow := errors.AsType[*BadRow](err)
		if !isRow {
			return err
		}
		if !bad.notTaxi {
			break
		}
	}
	return nil
}

// beliesItsName tells a file that was overwritten, or a server's page of errors, from one of other data.
func (s *Source) beliesItsName(fault error) bool {
	extension := strings.ToLower(filepath.Ext(s.Name))
	if errors.Is(fault, errBinary) {
		return extension != "" || isPart(s.Name)
	}
	return extension == ".parquet" && !s.found.parquet
}

// addGroup runs add, which adds what a folder, an archive or a workbook holds. If none of that is
// taxi data, the group fails or, if it is optional itself, is passed over as one.
func (in *Inputs) addGroup(name, kind string, optional bool, add func() error) error {
	sources, passed := len(in.Sources), len(in.passed)
	if err := add(); err != nil || len(in.Sources) > sources {
		return err
	}
	cause := fmt.Errorf("%s: the %s holds no taxi data", name, kind)
	if members := in.passed[passed:]; len(members) > 0 {
		telling := slices.IndexFunc(members, func(p passedOver) bool { return p.reason != otherName })
		cause = fmt.Errorf("%w: %w", cause, members[max(telling, 0)].cause)
	}
	switch {
	case optional:
		in.passed = append(in.passed[:passed], passedOver{name, otherData, cause})
	case !in.hasFileIn(name):
		return cause
	}
	return nil
}

// hasFileIn reports whether an earlier argument has given a source from a folder.
func (in *Inputs) hasFileIn(folder string) bool {
	folder, _ = storage.Abs(folder)
	return slices.ContainsFunc(in.Sources, func(s *Source) bool {
		name, _ := storage.Abs(s.Name)
		_, within := storage.Rel(folder, name)
		return within
	})
}

func (in *Inputs) notePassedOver() {
	var reasons []string
	names, named := map[string][]string{}, map[string]bool{}
	for _, p := range in.passed {
		if names[p.reason] == nil && !named[p.name] {
			reasons = append(reasons, p.reason)
		}
		if !named[p.name] {
			names[p.reason], named[p.name] = append(names[p.reason], p.name), true
		}
	}
	for _, reason := range reasons {
		const most = 20
		in.options.notef("passed over %s: %s", someOf(names[reason], most), reason)
	}
}

// someOf lists the first of some files, and counts the rest.
func someOf(names []string, most int) string {
	if rest := len(names) - most; rest > 0 {
		names = append(slices.Clone(names[:most]), english.Plural(rest, "more file", ""))
	}
	return english.WordSeries(names, "and")
}
