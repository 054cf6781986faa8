package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/tipstream/tipstream/event"
	"github.com/tipstream/tipstream/event/table"
)

const (
	formatTable = "table"
	formatJSON  = "json"
	formatCSV   = "csv"
)

// printable escapes what a terminal would act on instead of showing.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

func printJSON(out io.Writer, value any) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printTable aligns rows under the first. Counts get thousands separators.
func printTable(out io.Writer, rows ...[]any) error {
	aligned := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			if count, ok := value.(int64); ok {
				value = humanize.Comma(count)
			}
			cells[i] = printable(fmt.Sprint(value))
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	return aligned.Flush()
}

func printCSV(out io.Writer, rows ...[]any) error {
	w := &resultWriter{out: out, format: table.CSV}
	var columns []string
	for _, name := range rows[0] {
		columns = append(columns, fmt.Sprint(name))
	}
	err := w.begin(columns)
	for _, row := range rows[1:] {
		err = cmp.Or(err, w.write(row))
	}
	return cmp.Or(err, w.flush())
}

// resultWriter writes the rows of a report or a query.
type resultWriter struct {
	out    io.Writer
	format table.Format // or "", to align them a page at a time
	values *table.Values
	page   [][]any
}

const pageRows = 1000

func newResultWriter(out io.Writer, format string) *resultWriter {
	return &resultWriter{out: out, format: map[string]table.Format{formatJSON: table.JSONLines, formatCSV: table.CSV}[format]}
}

func (w *resultWriter) begin(columns []string) (err error) {
	if w.format != "" {
		w.values, err = table.NewValues(w.out, w.format, columns)
		return err
	}
	w.page = [][]any{nil}
	for _, name := range columns {
		w.page[0] = append(w.page[0], name)
	}
	return nil
}

func (w *resultWriter) write(row []any) error {
	if w.values != nil {
		return w.values.Write(row)
	}
	if len(w.page) > pageRows {
		if err := w.flush(); err != nil {
			return err
		}
	}
	cells := make([]any, len(row))
	for i, value := range row {
		cells[i] = cmp.Or(table.Show(value), "-")
	}
	w.page = append(w.page, cells)
	return nil
}

func (w *resultWriter) flush() error {
	if w.values != nil {
		return w.values.Close()
	}
	page := w.page
	w.page = page[:1]
	return printTable(w.out, page...)
}

// rideLines prints rides one by one, in columns of a fixed width.
type rideLines struct {
	out          io.Writer
	withRevision bool
	withRideID   bool // as the first ride has
	started      bool
}

func (l *rideLines) print(p *event.Prediction) error {
	const layout = "%-19s  %-13.13s  %6s  %7s  %-4.4s  %9s  %6s%s\n"
	if !l.started {
		l.withRideID = p.Trip.RideID != ""
	}
	heading, last := l.lastCells(p)
	if !l.started {
		l.started = true
		fmt.Fprintf(l.out, layout, "pickup", "medallion", "miles", "fare", "paid", "predicted", "tip", heading)
	}
	_, err := fmt.Fprintf(l.out, layout, p.Trip.Pickup, cell((*event.Text)(&p.Trip.Medallion)), cell(&p.Trip.Miles), cell(&p.Fare.Amount),
		cell((*event.Text)(&p.Fare.Payment)), cell(&p.PredictedTip), cell(&p.Fare.Tip), last)
	return err
}

// lastCells returns the columns that not every pipeline or feed has.
func (l *rideLines) lastCells(p *event.Prediction) (heading, cells string) {
	if l.withRevision {
		heading += "  revision"
		cells += fmt.Sprintf("%10s", cell(&p.Revision))
	}
	if l.withRideID {
		id := cell((*event.Text)(&p.Trip.RideID))
		heading += fmt.Sprintf("  %-*s", max(len(id), 12), "ride_id")
		cells += fmt.Sprintf("  %-12s", id)
	}
	if p.Trip.Attributes != "" {
		heading += "  attributes"
		cells += "  " + cell(&p.Trip.Attributes)
	}
	return heading, cells
}

// cell returns a field as a terminal shows it.
func cell(field event.Value) string {
	if field.Null() {
		return "-"
	}
	return printable(string(field.AppendTo(nil)))
}

// rowPrinter returns a writer of rows to standard output, in the chosen format.
func rowPrinter[T any](a *app, columns event.Columns[T]) (table.Writer[T], error) {
	switch a.format {
	case formatJSON:
		return table.NewWriter(a.stdout, table.JSONLines, columns)
	case formatCSV:
		return table.NewWriter(a.stdout, table.CSV, columns)
	}
	return &alignedRows[T]{out: a.stdout, columns: columns}, nil
}

// alignedRows prints a page at a time, without the columns that are null in it.
type alignedRows[T any] struct {
	out     io.Writer
	columns event.Columns[T]
	page    []T
}

func (w *alignedRows[T]) Write(row *T) error {
	if w.page = append(w.page, *row); len(w.page) < pageRows {
		return nil
	}
	return w.Close()
}

func (w *alignedRows[T]) Close() error {
	if len(w.page) == 0 {
		return nil
	}
	rows := make([][]any, len(w.page)+1)
	for _, column := range w.columns {
		if !slices.ContainsFunc(w.page, func(row T) bool { return !column.Field(&row).Null() }) {
			continue
		}
		rows[0] = append(rows[0], column.Name)
		for i := range w.page {
			rows[i+1] = append(rows[i+1], cell(column.Field(&w.page[i])))
		}
	}
	w.page = w.page[:0]
	return printTable(w.out, rows...)
}
