package xlsx

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// maxFormulaBytes bounds the formulas that are kept because other cells use them.
const maxFormulaBytes = 8 << 20

// place counts from 0.
type place struct{ column, row int }

// placeOf reads a name such as B7.
func placeOf(name string) (at place, ok bool) {
	letters := strings.TrimRight(name, "0123456789")
	row, err := strconv.Atoi(name[len(letters):])
	column, ok := columnOf(letters)
	if err != nil || !ok {
		return place{}, false
	}
	return place{column, row - 1}, true
}

func columnOf(letters string) (column int, ok bool) {
	for _, letter := range letters {
		if letter < 'A' || letter > 'Z' || len(letters) > 3 {
			return 0, false
		}
		column = column*26 + int(letter-'A') + 1
	}
	return column - 1, letters != ""
}

// formulas are those that a sheet writes once for many cells.
type formulas struct {
	shared map[string]sharedFormula
	arrays []arrayFormula
	bytes  int
}

type sharedFormula struct {
	text string
	at   place
}

type arrayFormula struct {
	text     string
	from, to place
}

// laterFunction marks functions that Excel added after 2007. It does not show the mark.
var laterFunction = strings.NewReplacer("_xlfn.", "", "_xlws.", "", "_xlpm.", "")

// define takes a cell's f element, and gives the formula as people write it.
func (f *formulas) define(e ooxml.Element, text string, at place) (string, error) {
	if text == "" {
		return "", nil
	}
	text = "=" + laterFunction.Replace(strings.TrimPrefix(text, "="))
	_, corner, _ := strings.Cut(e.Attr("ref"), ":")
	switch to, spreads := placeOf(corner); e.Attr("t") {
	case "shared":
		f.shared[e.Attr("si")] = sharedFormula{text, at}
	case "array":
		if text = "{" + text + "}"; !spreads {
			return text, nil
		}
		f.arrays = slices.DeleteFunc(f.arrays, func(a arrayFormula) bool { return a.to.row < at.row })
		if f.arrays = append(f.arrays, arrayFormula{text, at, to}); len(f.arrays) > table.MaxColumns {
			return "", table.ErrTooWide
		}
	default:
		return text, nil
	}
	const entryBytes = 100
	if f.bytes += len(text) + len(e.Attr("si")) + entryBytes; f.bytes > maxFormulaBytes {
		return "", limit.TooBig("its shared formulas are", maxFormulaBytes)
	}
	return text, nil
}

// inherited gives the formula of a cell that does not spell one out, or "".
func (f *formulas) inherited(sharedAs string, at place) string {
	if first, ok := f.shared[sharedAs]; ok && sharedAs != "" {
		return moved(first.text, place{at.column - first.at.column, at.row - first.at.row})
	}
	for _, a := range f.arrays {
		if a.from.column <= at.column && at.column <= a.to.column && a.from.row <= at.row && at.row <= a.to.row {
			return a.text
		}
	}
	return ""
}

var (
	// formulaWord takes in strings, sheets' names, tables' columns and functions whole, so that none passes for a reference.
	formulaWord = regexp.MustCompile(`"[^"]*"|'[^']*'|[\pL\d_.]*\[[^\[\]]*\]|[\pL\d_.$\\]+(?::[\pL\d_.$]+)?[(!\[]?`)
	reference   = regexp.MustCompile(`^(?:(\$?)([A-Z]{1,3}))?(?:(\$?)(\d{1,7}))?$`)
)

// moved is a formula as it reads when copied by some columns and rows.
func moved(formula string, by place) string {
	return formulaWord.ReplaceAllStringFunc(formula, func(word string) string {
		if strings.ContainsAny(word[:1], `"'[`) || strings.HasSuffix(word, "!") {
			return word
		}
		ends := strings.Split(word, ":")
		for i, end := range ends {
			// Only a range may name a whole column or row.
			if m := reference.FindStringSubmatch(end); m != nil && (len(ends) == 2 || m[2] != "" && m[4] != "") {
				ends[i] = movedReference(m[1], m[2], m[3], m[4], by)
			}
		}
		return strings.Join(ends, ":")
	})
}

func movedReference(fixedColumn, letters, fixedRow, digits string, by place) string {
	if column, ok := columnOf(letters); ok && fixedColumn == "" {
		if column += by.column; column < 0 {
			return "#REF!"
		}
		letters = table.ColumnName(column)
	}
	if row, err := strconv.Atoi(digits); err == nil && fixedRow == "" {
		if row += by.row; row < 1 {
			return "#REF!"
		}
		digits = strconv.Itoa(row)
	}
	return fixedColumn + letters + fixedRow + digits
}
