package ingest

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tipstream/tipstream/state/storage"
)

// mostHeldRows is how many bad rows a pass keeps before it has to wait for its turn.
const mostHeldRows = 1000

// pass is the reading of one source. Two may run side by side, and the user hears of them in order:
//
//   - A pass has the turn once every earlier one has succeeded.
//   - Only then does it report bad rows, progress or a failure.
type pass struct {
	inputs *Inputs
	index  int // of its source
	file   *File
	atOnce int // how many passes may run

	turn <-chan struct{} // closed when it has come
	held []*BadRow       // until then
}

// visitor takes the good rows of one source.
type visitor func(*Row) error

// each reads every source, so many at once, and notes its bad rows in its file.
func (in *Inputs) each(ctx context.Context, files []File, atOnce int, newVisitor func() visitor) error {
	passes, ctx := errgroup.WithContext(ctx)
	passes.SetLimit(atOnce)
	turn := make(chan struct{})
	close(turn)
	for i := range in.Sources {
		p := &pass{inputs: in, index: i, file: &files[i], atOnce: atOnce, turn: turn}
		nextTurn := make(chan struct{})
		turn = nextTurn
		passes.Go(func() error {
			if err := p.run(ctx, newVisitor()); err != nil {
				return err
			}
			close(nextTurn)
			return nil
		})
	}
	if err := passes.Wait(); err != nil {
		return err
	}
	if err := in.checkRhythm(in.Sources); err != nil {
		return err
	}
	in.NoteFindings()
	return nil
}

// passesAtOnce is at most two, since each has the memory of a decompressor or of Parquet's pages.
func (in *Inputs) passesAtOnce() int {
	if slices.ContainsFunc(in.Paths, storage.IsRemote) {
		return 1 // Objects would push each other's blocks out of memory.
	}
	if slices.ContainsFunc(in.Sources, func(s *Source) bool { return s.sheet != "" }) {
		return 1 // Each sheet opens its whole workbook.
	}
	return 2
}

func (p *pass) run(ctx context.Context, visit visitor) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	source := p.inputs.Sources[p.index]
	p.file.Name, p.file.NoMedallion = source.Name, map[string]int64{}
	failure := p.read(ctx, source, visit)
	if err := p.awaitTurn(ctx); err != nil {
		return err
	}
	if failure != nil {
		return failure
	}
	p.file.Unused = source.found.unused
	p.reportProgress()
	return p.inputs.checkRhythm([]*Source{source})
}

func (p *pass) read(ctx context.Context, source *Source, visit visitor) error {
	rows := 0
	for row, err := range ahead(source.Rows(&p.inputs.options.Mapping)) {
		if bad, ok := errors.AsType[*BadRow](err); ok {
			err = p.reject(ctx, bad)
		} else if err == nil {
			row.Source = p.index
			err = visit(row)
		}
		if err != nil {
			return err
		}
		rows++
		if rows%4096 != 0 {
			continue
		}
		if err := p.checkIn(ctx); err != nil {
			return err
		}
	}
	return nil
}

// checkIn tells the user what it can, and fails if the reading is to stop.
func (p *pass) checkIn(ctx context.Context) error {
	if p.hasTurn() {
		if err := p.reportHeld(); err != nil {
			return err
		}
		p.reportProgress()
	}
	return context.Cause(ctx)
}

func (p *pass) reject(ctx context.Context, row *BadRow) error {
	p.file.addBad(row)
	p.held = append(p.held, row)
	if !p.hasTurn() && len(p.held) < mostHeldRows {
		return nil
	}
	return p.awaitTurn(ctx)
}

func (p *pass) hasTurn() bool {
	select {
	case <-p.turn:
		return true
	default:
		return false
	}
}

// awaitTurn also reports the bad rows that were held.
func (p *pass) awaitTurn(ctx context.Context) error {
	if !p.hasTurn() {
		select {
		case <-p.turn:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return p.reportHeld()
}

func (p *pass) reportHeld() error {
	held := p.held
	p.held = nil
	for _, row := range held {
		if err := p.inputs.options.BadRow(row); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) reportProgress() {
	progress := Progress{Stage: "reading", Bytes: true}
	for i, source := range p.inputs.Sources {
		progress.Total += source.Size
		if i < p.index {
			progress.Done += source.Size
		} else if i < p.index+p.atOnce {
			progress.Done += source.Position.Load()
		}
	}
	p.inputs.options.report(progress)
}
