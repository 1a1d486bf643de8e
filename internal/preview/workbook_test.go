package preview

import (
	"strings"
	"testing"

	"github.com/sandboard/sandboard/internal/preview/table"
)

func TestWorkbooksFromRealWriters(t *testing.T) {
	t.Parallel()
	file := writtenByPython(t, "workbooks.py", "xlsxwriter", "openpyxl")
	formatted := []string{"$45.0K", "15%", "-", "12 [stored value]", "0.3"}

	t.Run("formats", func(t *testing.T) {
		p := render(t, file("xlsxwriter.xlsx"), Options{})
		sheet := bodyOf[*Table](t, p)
		wantRows(t, sheet, formatted, []string{"2025-03-01", "2026-01-02", "TRUE", "one\rtwo", "_x000D_"})
		wantText(t, notesOf(p), "cannot be applied exactly")
		if got := *sheet.Rows[0].Cells[1].Origin; got != (table.Origin{Stored: "0.145", Format: "0%"}) {
			t.Errorf("the cell holds %+v", got)
		}
	})
	t.Run("placeholders", func(t *testing.T) {
		p := render(t, file("xlsxwriter.xlsx"), Options{Sheet: 2})
		sheet := bodyOf[*Table](t, p)
		wantRows(t, sheet, []string{"=B1*C1 [not calculated]", "6", "7", "13.00"},
			[]string{"{=B1:C1*2} [not calculated]", "{=B1:C1*2} [not calculated]", "0", "ab"})
		wantText(t, notesOf(p), "without their results", "as they were saved")
		if got := *sheet.Rows[0].Cells[3].Origin; got != (table.Origin{Stored: "13", Formula: "=B1+C1", Format: "0.00"}) {
			t.Errorf("the cell holds %+v", got)
		}
		wantText(t, sheet.Rows[1].Cells[3].Origin.Formula, `=CONCAT("a","b")`)
	})
	t.Run("other sheets", func(t *testing.T) {
		wantText(t, bodyOf[*Table](t, render(t, file("xlsxwriter.xlsx"), Options{Sheet: 3})).NoRows, "is a chart")
		hidden := bodyOf[*Table](t, render(t, file("xlsxwriter.xlsx"), Options{Sheet: 4}))
		if wantRows(t, hidden, nil, []string{"", "007"}); hidden.Sheets[3] != (Sheet{"Secret", "hidden"}) || hidden.Sheets[0].Remark != "" {
			t.Errorf("sheets are %+v", hidden.Sheets)
		}
	})
	t.Run("1904 and inline strings", func(t *testing.T) {
		wantRows(t, bodyOf[*Table](t, render(t, file("xlsxwriter-1904.xlsx"), Options{})), []string{"255:10:05", "1 Mar 2025", "one\rtwo"})
	})
	for _, name := range []string{"openpyxl.xlsx", "openpyxl-1904.xlsx", "openpyxl-iso.xlsx"} {
		t.Run(name, func(t *testing.T) {
			wantRows(t, bodyOf[*Table](t, render(t, file(name), Options{})), formatted,
				[]string{"2025-03-01 14:30:00", "2025年3月1日", "=A1*2 [not calculated]", "#N/A"})
		})
	}
}

func TestAResultOfZeroIsBelievedUnlessTheFileDoubtsIt(t *testing.T) {
	p := render(t, fileOf("a.xlsx", workbookOf(
		`<row><c><f>SUM(B1:B9)</f><v/></c><c><f>1-1</f><v>0</v></c><c t="s"><v>0</v></c><c t="str"><f>""</f><v/></c><c t="str"><v>_xD83D__xDE00_</v></c></row>`,
		`<si><r><t>ri</t></r><r><t>ch</t></r><rPh><t>hint</t></rPh></si>`)), Options{})
	wantRows(t, bodyOf[*Table](t, p), []string{"=SUM(B1:B9) [not calculated]", "0", "rich", "", "😀"})
}

// Excel writes a formula that was filled down only once.
func TestASharedFormulaIsShownAsItReadsInItsCell(t *testing.T) {
	const first = `A1*$A$2+LOG10(B$1)&amp;"A1"&amp;'Q1 A1'!$B1+Q1!A1+SUM(A:A,1:1,A1:$C3)+T1[A1]+1E3`
	rows := `<row><c r="B1"><f t="shared" si="0" ref="B1:C300">` + first + `</f><v>1</v></c></row>` +
		`<row r="300"><c r="C300"><f t="shared" si="0"/><v>2</v></c></row>`
	got := show[*Table](t, "a.xlsx", workbookOf(rows, ""), Options{Row: 300}).Rows[0].Cells[2].Origin.Formula
	if want := `=B300*$A$2+LOG10(C$1)&"A1"&'Q1 A1'!$B300+Q1!B300+SUM(B:B,300:300,B300:$C302)+T1[A1]+1E3`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestADamagedSheetIsNotTakenForAShortOne(t *testing.T) {
	p := render(t, fileOf("a.xlsx", workbookOf(`<row><c><v>1</v></c></row><row><c><v>2<<`, "")), Options{})
	wantRows(t, bodyOf[*Table](t, p), []string{"1"})
	wantText(t, notesOf(p), "after row 1", "damaged")
}

func TestASharedFormulaCannotMultiplyItself(t *testing.T) {
	rows := `<row><c><f t="shared" si="0">` + strings.Repeat("a", 400<<10) + `</f></c>` + strings.Repeat(`<c><f t="shared" si="0"/></c>`, 1000) + `</row>`
	wantText(t, render(t, fileOf("a.xlsx", workbookOf(rows, "")), Options{}).Fallback, "a row is larger than the limit")
}
