package xlsx

import (
	"cmp"
	"errors"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// maxSharedBytes bounds a page's text: many cells may name one long string.
const maxSharedBytes = 8 * table.MaxRowBytes

// fillShared streams the workbook's strings, and keeps those that cells name.
func (b *Workbook) fillShared(cells []pendingCell) error {
	waiting := map[string][]*table.Origin{}
	for _, cell := range cells {
		if cell.kind == "s" {
			waiting[cell.value] = append(waiting[cell.value], cell.Origin)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	return b.pkg.Read(cmp.Or(b.relations.Part("sharedStrings"), "xl/sharedStrings.xml"), func(in *ooxml.Part, _ ooxml.Element) error {
		for i, size := 0, 0; len(waiting) > 0; i++ {
			if _, err := in.Seek("si"); errors.Is(err, io.EOF) {
				return errors.New("a cell names a string that it does not hold")
			} else if err != nil {
				return err
			}
			index := strconv.Itoa(i)
			if waiting[index] == nil {
				continue
			}
			text, err := richText(in)
			if err != nil {
				return err
			}
			if size += len(text) * len(waiting[index]); size > maxSharedBytes {
				return limit.TooBig("the text of this page is", maxSharedBytes)
			}
			for _, origin := range waiting[index] {
				origin.Stored = text
			}
			delete(waiting, index)
		}
		return nil
	})
}

// richText joins the runs of a string, without their phonetic hints.
func richText(in *ooxml.Part) (string, error) {
	var joined []byte
	add := func(e ooxml.Element) error {
		if e.Name != "t" {
			return nil
		}
		text, err := in.Text()
		if joined = append(joined, unescape(text)...); len(joined) > table.MaxRowBytes {
			return table.ErrRowTooBig
		}
		return err
	}
	err := in.Children(func(e ooxml.Element) error {
		if e.Name == "r" {
			return in.Children(add)
		}
		return add(e)
	})
	return string(joined), err
}

var escapes = regexp.MustCompile(`(?:_x[0-9A-Fa-f]{4}_)+`)

// unescape reads Excel's spelling of what XML cannot hold, such as _x000D_ for a CR.
func unescape(text string) string {
	if !strings.Contains(text, "_x") {
		return text
	}
	return table.Visible(escapes.ReplaceAllStringFunc(text, func(run string) string {
		var units []uint16
		for ; run != ""; run = run[len("_x000D_"):] {
			unit, _ := strconv.ParseUint(run[2:6], 16, 16)
			units = append(units, uint16(unit))
		}
		return string(utf16.Decode(units))
	}))
}
