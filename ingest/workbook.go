package ingest

import (
	"bytes"
	"encoding/csv"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/xuri/excelize/v2"
)

// addWorkbook adds each sheet as a source of its own.
func (in *Inputs) addWorkbook(book *Source, data *content, parts []*Source) error {
	sheets, err := sheetsOf(data, parts)
	if err != nil {
		return fmt.Errorf("%s: %w", book.Name, err)
	}
	return in.addGroup(book.Name, "workbook", book.optional, func() error {
		for _, sheet := range sheets {
			s := &Source{
				Name:       book.Name,
				Size:       book.Size,
				open:       book.open,
				packedSize: book.packedSize,
				partition:  book.partition,
				sheet:      sheet,
				optional:   book.optional || len(sheets) > 1,
			}
			if len(sheets) > 1 {
				s.Name += "/" + sheet
			}
			in.addUnlessPassedOver(s)
		}
		return nil
	})
}

func sheetsOf(data *content, parts []*Source) ([]string, error) {
	left := data.limit
	for _, part := range parts {
		if left -= part.Size; left < 0 || part.Size < 0 {
			return nil, data.overLimit("save the sheet as CSV")
		}
		if err := checkXML(part); err != nil {
			return nil, damagedWorkbook(err)
		}
	}
	file, err := data.whole()
	if err != nil {
		return nil, err
	}
	book, err := openWorkbook(file, data.limit)
	if err != nil {
		return nil, err
	}
	defer book.Close()
	return book.GetSheetList(), nil
}

// checkXML reads a part of a workbook to its end. Excelize takes damage for the end of a sheet.
func checkXML(part *Source) error {
	if path.Ext(part.Name) != ".xml" || !strings.HasPrefix(part.Name, "xl/") {
		return nil
	}
	text, err := part.open()
	if err != nil {
		return err
	}
	defer text.Close()
	decoder := xml.NewDecoder(text)
	decoder.CharsetReader = func(_ string, text io.Reader) (io.Reader, error) { return text, nil }
	for err == nil {
		_, err = decoder.Token()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func damagedWorkbook(err error) error { return fmt.Errorf("the workbook is damaged: %w", err) }

func openWorkbook(file *io.SectionReader, limit int64) (book *excelize.File, err error) {
	// Raw values have all their digits, and a date is a serial number whatever its format.
	options := excelize.Options{RawCellValue: true, UnzipSizeLimit: limit}
	if book, err = excelize.OpenReader(io.NewSectionReader(file, 0, file.Size()), options); err != nil {
		if book != nil {
			_ = book.Close() // It may have temporary files.
		}
		return nil, damagedWorkbook(err)
	}
	return book, nil
}

// readSheet reads a sheet as the CSV that it would be saved as, so its lines are its rows.
func readSheet(file *io.SectionReader, limit int64, sheet string, m *matcher, yield func(*record) bool) error {
	book, err := openWorkbook(file, limit)
	if err != nil {
		return err
	}
	defer book.Close()
	rows, err := book.Rows(sheet)
	if err != nil {
		return damagedWorkbook(err)
	}
	defer rows.Close()
	text := &sheetText{rows: rows}
	text.writer = csv.NewWriter(&text.unread)
	properties, err := book.GetWorkbookProps()
	if err != nil {
		return damagedWorkbook(err)
	}
	return readCSV(text, m.header, func(r *record) bool {
		r.from1904 = properties.Date1904 != nil && *properties.Date1904
		return yield(r)
	})
}

type sheetText struct {
	rows   *excelize.Rows
	width  int // of the widest row so far
	writer *csv.Writer
	unread bytes.Buffer
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

func (t *sheetText) Read(p []byte) (int, error) {
	if t.unread.Len() == 0 && t.rows.Next() {
		if err := t.writeRow(); err != nil {
			return 0, err
		}
	}
	if err := t.rows.Error(); err != nil {
		return 0, damagedWorkbook(err)
	}
	return t.unread.Read(p)
}

func (t *sheetText) writeRow() error {
	cells, err := t.rows.Columns(excelize.Options{RawCellValue: true})
	if err != nil {
		return damagedWorkbook(err)
	}
	length := 0
	for i, cell := range cells {
		if length += len(cell); length > MaxRowBytes { // Every cell may share one long text.
			return fmt.Errorf("a row is over the limit of %d bytes", MaxRowBytes)
		}
		cells[i] = lineBreaks.Replace(cell)
	}
	t.width = max(t.width, len(cells))
	if len(cells) > 0 { // A sheet leaves out the blank end of a row, which in text would mean that it is cut off.
		cells = append(cells, make([]string, t.width-len(cells))...)
	}
	return t.writer.WriteAll([][]string{cells})
}
