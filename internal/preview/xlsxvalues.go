package preview

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// maxSharedBytes bounds a page's text: many cells may name one long string.
const maxSharedBytes = 8 * MaxRowBytes

// fillShared streams the workbook's strings, and keeps those that cells name.
func (b *workbook) fillShared(ctx context.Context, cells []pendingCell) error {
	if len(cells) == 0 {
		return nil
	}
	waiting := map[string][]*string{}
	for _, cell := range cells {
		index := strings.TrimSpace(*cell.text())
		waiting[index] = append(waiting[index], cell.text())
	}
	in, err := openPart(b.zip, cmp.Or(b.parts["sharedStrings"], "xl/sharedStrings.xml"))
	if err != nil {
		return err
	}
	defer in.Close()
	for i, size := 0, 0; len(waiting) > 0; i++ {
		if _, err := in.seek("si"); errors.Is(err, io.EOF) {
			return errors.New("a cell names a string that it does not hold")
		} else if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		index := strconv.Itoa(i)
		if waiting[index] == nil {
			continue
		}
		text, err := in.richText()
		if err != nil {
			return err
		}
		if size += len(text) * len(waiting[index]); size > maxSharedBytes {
			return tooBig("the text of this page is", maxSharedBytes)
		}
		text = strings.ReplaceAll(text, "_x000D_", "") // Excel's spelling of a CR.
		for _, cell := range waiting[index] {
			*cell = text
		}
		delete(waiting, index)
	}
	return nil
}

// Excel's own limits on number formats.
const (
	maxFormatBytes = 1024
	maxFormats     = 250
)

// numberFormats gives the format of each style that the cells use.
func (b *workbook) numberFormats(cells []pendingCell) (formatOf map[int]int, custom map[int]string, err error) {
	formatOf, custom = map[int]int{}, map[int]string{}
	for _, cell := range cells {
		formatOf[cell.style] = 0
	}
	style := 0
	err = b.outline(cmp.Or(b.parts["styles"], "xl/styles.xml"), func(in *part, list element) error {
		return in.children(func(e element) error {
			switch list.Name.Local {
			case "numFmts":
				if code := e.attr("formatCode"); code != "" && len(code) <= maxFormatBytes && len(custom) < 10*maxFormats {
					custom[e.number("numFmtId")] = code
				}
			case "cellXfs":
				if _, used := formatOf[style]; used {
					formatOf[style] = e.number("numFmtId")
				}
				style++
			}
			return nil
		})
	})
	if errors.Is(err, errPartMissing) {
		err = nil
	}
	return formatOf, custom, err
}

// format shows numbers and dates as Excel would, by way of one cell of a
// scratch workbook. A value that cannot be formatted stays as it is stored.
func (b *workbook) format(ctx context.Context, cells []pendingCell) error {
	formatOf, custom, err := b.numberFormats(cells)
	if err != nil {
		return err
	}
	const sheet, at = "Sheet1", "A1"
	// The short date follows the reader's region, so it is shown unambiguously.
	scratch := excelize.NewFile(excelize.Options{ShortDatePattern: "yyyy-mm-dd"})
	defer scratch.Close()
	if err := scratch.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: &b.date1904}); err != nil {
		return err
	}
	styles := map[int]int{}
	for _, cell := range cells {
		if err := ctx.Err(); err != nil {
			return err
		}
		format := formatOf[cell.style]
		if _, made := styles[format]; !made && len(styles) < maxFormats {
			style := excelize.Style{NumFmt: format}
			if code, ok := custom[format]; ok {
				style = excelize.Style{CustomNumFmt: &code}
			}
			styles[format], _ = scratch.NewStyle(&style)
		}
		if _, err := strconv.ParseFloat(*cell.text(), 64); err != nil {
			continue
		}
		set := errors.Join(scratch.SetCellDefault(sheet, at, *cell.text()), scratch.SetCellStyle(sheet, at, at, styles[format]))
		if text, err := scratch.GetCellValue(sheet, at); set == nil && err == nil && len(text) <= maxFormatBytes {
			*cell.text() = text
		}
	}
	return nil
}
