package templates

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/table"
)

func rowsText(t *table.Page) string { return partsText("row", t.First, len(t.Rows), t.Total) }

// partsText says which parts a page shows. The total is -1 if it is not known.
func partsText(noun string, first, count, total int) string {
	if total == count || count == 0 {
		return Plural(max(0, total), noun, noun+"s")
	}
	return fmt.Sprintf("%ss %s–%s", capital(noun), Number(first), Number(first+count-1)) + pick(total < 0, "", " of "+Number(total))
}

var figureCell = regexp.MustCompile(`^[-+−(]?[$€£¥]?\d[\d.,' ]*([KM%]|[eE][-+]\d+|\)| ?[€£]| [KMGT]?i?B)?$`)

// figureColumns marks the columns that read better aligned to the right. It
// changes no cell.
func figureColumns(t *table.Page) []bool {
	votes := make([]int, t.Width)
	for _, row := range t.Rows[:min(len(t.Rows), 30)] {
		for i, cell := range row.Cells {
			if cell.Text != "" && !row.Heading {
				votes[i] += pick(len(cell.Text) < 30 && cell.Remark == "" && figureCell.MatchString(cell.Text), 1, -1)
			}
		}
	}
	figures := make([]bool, t.Width)
	for i := range votes {
		figures[i] = votes[i] > 0
	}
	return figures
}

// linesOf is about how many lines a text takes in the widest cell.
func linesOf(text string) int {
	const bytesInLine = 70
	return 1 + max(strings.Count(text, "\n"), strings.Count(text, "\r")) + len(text)/bytesInLine
}

// isTall reports whether a cell should scroll, and not push the other rows out of view.
func isTall(text string) bool { return linesOf(text) > 8 }

// fitsPinned reports whether a row can stay in view without covering the others.
func fitsPinned(row table.Row) bool {
	return !slices.ContainsFunc(row.Cells, func(cell table.Cell) bool { return linesOf(cell.Text) > 2 })
}

type cellFact struct{ name, value string }

// originOf lists what a workbook holds for a cell beyond the text that is shown.
func originOf(cell table.Cell) (facts []cellFact) {
	o := cell.Origin
	if o == nil {
		return nil
	}
	if o.Stored != cell.Text {
		facts = append(facts, cellFact{"Stored", pick(o.Stored == "", "nothing", o.Stored)})
	}
	if o.Formula != "" && o.Formula != cell.Text {
		facts = append(facts, cellFact{"Formula", o.Formula})
	}
	if o.Format != "" && o.Format != "General" && (o.Stored != cell.Text || cell.Doubt != "") {
		facts = append(facts, cellFact{"Format", o.Format})
	}
	return facts
}

func originText(facts []cellFact) string {
	var lines []string
	for _, fact := range facts {
		lines = append(lines, fmt.Sprintf("%s: %.200s", fact.name, fact.value))
	}
	return strings.Join(lines, "\n")
}
