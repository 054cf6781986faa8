package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tipstream/tipstream/config"
	"github.com/tipstream/tipstream/ingest"
)

// Files inspects the first rows of each file whose columns differ from those before it.
func (in *Inspector) Files(ctx context.Context, sources []*ingest.Source) (*Report, error) {
	var samples []*sample
	for _, source := range sources {
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		s := in.sampleFile(source)
		same := slices.IndexFunc(samples, func(other *sample) bool { return slices.Equal(other.names, s.names) })
		if same >= 0 && len(s.names) > 0 {
			samples[same].alike++
		} else {
			samples = append(samples, s)
		}
	}
	return in.report(samples)
}

func (in *Inspector) sampleFile(source *ingest.Source) *sample {
	size := max(sampleSize, in.Shown)
	s := &sample{name: source.Name, mapping: in.File.Files}
	s.read = func(file *config.File) ([]Record, error) { return readRows(source, file, size), nil }
	rows := 0
	for row, err := range source.Table(&in.File.Files) {
		// Reading it as rides will say what is wrong.
		if rows++; err != nil || rows > size {
			break
		}
		s.add(row.Names, row.Cells)
	}
	return s
}

func readRows(source *ingest.Source, file *config.File, most int) (records []Record) {
	for row, err := range source.Rows(&file.Files) {
		bad, isBad := errors.AsType[*ingest.BadRow](err)
		switch {
		case isBad:
			records = append(records, Record{Place: fmt.Sprint("line ", bad.Line), Error: bad.Cause})
		case err == nil:
			records = append(records, recordOf(fmt.Sprint("line ", row.Line), row.Ride))
		case !slices.ContainsFunc(records, func(r Record) bool { return r.Error != "" }):
			records = append(records, Record{Error: err.Error()})
		}
		if len(records) == most {
			break
		}
	}
	return records
}
