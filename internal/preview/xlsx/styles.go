package xlsx

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/numfmt"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// maxFormats is four times Excel's own limit. Cells in further formats show what they store.
const maxFormats = 1000

// formats gives the number format of each style that the cells use.
func (b *Workbook) formats(cells []pendingCell) (map[int]numfmt.Format, error) {
	idOf, codes, style := map[int]int{}, map[int]string{}, 0
	for _, cell := range cells {
		idOf[cell.style] = 0
	}
	err := b.pkg.Outline(cmp.Or(b.relations.Part("styles"), "xl/styles.xml"), func(in *ooxml.Part, list ooxml.Element) error {
		return in.Children(func(e ooxml.Element) error {
			switch list.Name {
			case "numFmts":
				if len(codes) == 100*maxFormats {
					return limit.TooMany("number formats", 100*maxFormats)
				}
				codes[e.Number("numFmtId")] = cmp.Or(unescape(e.Attr("formatCode")), "General")
			case "cellXfs":
				if _, used := idOf[style]; used {
					idOf[style] = e.Number("numFmtId")
				}
				style++
			}
			return nil
		})
	})
	if err != nil && !errors.Is(err, ooxml.ErrMissing) {
		return nil, err
	}
	byStyle, byID := map[int]numfmt.Format{}, map[int]numfmt.Format{}
	for _, cell := range cells {
		id := idOf[cell.style]
		if _, made := byID[id]; !made && len(byID) < maxFormats {
			if byID[id] = numfmt.BuiltIn(id); codes[id] != "" {
				byID[id] = numfmt.Parse(codes[id])
			}
		}
		byStyle[cell.style] = byID[id]
	}
	return byStyle, nil
}

// format gives each cell Excel's text, or else what it stores, marked.
func (b *Workbook) format(cells []pendingCell) error {
	formats, err := b.formats(cells)
	for _, cell := range cells {
		format := formats[cell.style]
		text, ok := b.formatted(cell, format)
		if cell.Text, cell.Origin.Format = text, format.Code; !ok {
			cell.Text, cell.Doubt = cell.Origin.Stored, table.Unformatted
		}
	}
	return err
}

func (b *Workbook) formatted(cell pendingCell, format numfmt.Format) (string, bool) {
	switch stored := cell.Origin.Stored; {
	case cell.isNumber():
		number, err := strconv.ParseFloat(stored, 64)
		text, ok := format.Number(number, b.date1904)
		return text, ok && err == nil
	case cell.kind == "d":
		number, valid := serial(stored)
		text, ok := format.Number(number, false)
		return text, ok && valid
	case cell.kind == "b":
		return map[string]string{"0": "FALSE", "1": "TRUE"}[stored], stored == "0" || stored == "1"
	case cell.kind == "e":
		return stored, true
	default:
		return format.Text(stored)
	}
}

// serial counts from 1900 to a date that is stored as ISO 8601. Before March of that year, Excel's calendar is wrong.
func serial(iso string) (float64, bool) {
	const serialOf1970, march1900 = 25569, 61
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04:05Z", time.DateOnly} {
		if t, err := time.Parse(layout, iso); err == nil {
			days := float64(t.UnixMilli())/float64(24*time.Hour/time.Millisecond) + serialOf1970
			return days, days >= march1900
		}
	}
	return 0, false
}
