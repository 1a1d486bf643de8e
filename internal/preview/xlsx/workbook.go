// Package xlsx reads one page of one sheet of a workbook, without loading the rest.
package xlsx

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// MaxSheets bounds a workbook's tabs.
const MaxSheets = 500

// Sheet is a tab of a workbook.
type Sheet struct {
	Name   string
	Hidden bool
	// Chart is set for a sheet that is a chart, and so has no cells.
	Chart bool
	part  string
}

// Workbook is the outline of a file.
type Workbook struct {
	Sheets []Sheet
	// Recalculates is set if the file does not trust its own results, and asks
	// for them to be worked out when it is opened.
	Recalculates bool

	pkg       *ooxml.Package
	relations ooxml.Relations
	date1904  bool
}

// Open reads the names of the sheets.
func Open(pkg *ooxml.Package) (*Workbook, error) {
	name, relations, err := pkg.Main("xl/workbook.xml")
	if err != nil {
		return nil, err
	}
	b := &Workbook{pkg: pkg, relations: relations}
	err = pkg.Outline(name, func(in *ooxml.Part, e ooxml.Element) error {
		switch e.Name {
		case "workbookPr":
			b.date1904 = e.Is("date1904")
		case "calcPr":
			b.Recalculates = e.Is("fullCalcOnLoad") || e.Attr("calcMode") == "manual"
		case "sheets":
			return in.Children(b.addSheet)
		}
		return nil
	})
	if err == nil && len(b.Sheets) == 0 {
		err = errors.New("it has no sheets")
	}
	return b, err
}

func (b *Workbook) addSheet(e ooxml.Element) error {
	if len(b.Sheets) == MaxSheets {
		return limit.TooMany("sheets", MaxSheets)
	}
	relation := b.relations.ByID(e.Ref("id"))
	b.Sheets = append(b.Sheets, Sheet{
		Name: fmt.Sprintf("%.100s", unescape(e.Attr("name"))), Hidden: strings.Contains(strings.ToLower(e.Attr("state")), "hidden"),
		Chart: relation.Type == "chartsheet", part: relation.Target,
	})
	return nil
}

// Size is how much a sheet unpacks to.
func (b *Workbook) Size(sheet Sheet) int64 { return b.pkg.Size(sheet.part) }

// HasDrawings reports whether a sheet has charts or pictures. One whose relations cannot be read is taken to have none.
func (b *Workbook) HasDrawings(sheet Sheet) bool {
	relations, _ := b.pkg.Relations(sheet.part)
	return relations.Part("drawing") != ""
}
