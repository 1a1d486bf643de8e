// Package numfmt applies a spreadsheet's number formats. It gives Excel's text
// or none: whatever it is not sure of, it refuses.
//
// Excelize's formatter is not used: it misreads conditions and some rounding, and
// cannot say when it has guessed.
package numfmt

import (
	"math"
	"strconv"
	"strings"
)

// MaxCodeBytes allows for Excel's own limit of 255 characters.
const MaxCodeBytes = 1024

// Format is a parsed format code. The zero value refuses every number.
type Format struct {
	Code    string
	numbers []section
	text    *section
	// regional is set for a date whose layout comes from the reader's computer.
	regional bool
}

// Parse reads a format code.
func Parse(code string) Format {
	f := Format{Code: code}
	if len(code) > MaxCodeBytes {
		return Format{}
	}
	sections := scan(code)
	if len(sections) > 4 {
		return f
	}
	if last := len(sections) - 1; last == 3 || sections[last].has(text) {
		f.text, sections = &sections[last], sections[:last]
	}
	if f.numbers = sections; len(sections) == 0 {
		f.numbers = scan("General")
	}
	return f
}

// Number formats a value, with dates counted from 1900 or from 1904.
func (f Format) Number(v float64, date1904 bool) (string, bool) {
	if f.regional {
		return isoFormat(v).Number(v, date1904)
	}
	s, minus := f.sectionFor(v)
	if s == nil || s.unknown || s.has(text) || math.IsNaN(v) || math.IsInf(v, 0) {
		return "", false
	}
	var (
		shown string
		ok    bool
	)
	switch {
	case s.system != "":
		return Parse(s.system).Number(v, date1904)
	case s.has(datePart, elapsed, meridiem):
		shown, ok = s.date(v, date1904)
	default:
		shown, ok = s.number(math.Abs(v), minus)
	}
	return strings.TrimSpace(shown), ok
}

// Text formats a string.
func (f Format) Text(value string) (string, bool) {
	if f.text == nil {
		return value, true
	}
	var out strings.Builder
	copies := 0
	for _, t := range f.text.tokens {
		switch t.kind {
		case text, general:
			if copies++; copies > 2 { // Or a short code could multiply a long text.
				return "", false
			}
			out.WriteString(value)
		case padding:
		case literal, point, comma, slash, percent:
			out.WriteString(t.text)
		default:
			return "", false
		}
	}
	return out.String(), !f.text.unknown
}

// sectionFor also says whether a minus must be added, because the section is
// not one that only negative numbers reach.
func (f Format) sectionFor(v float64) (_ *section, minus bool) {
	s := f.numbers
	switch {
	case len(s) == 0 || len(s) == 3 && s[2].when != nil:
		return nil, false
	case s[0].when != nil || len(s) > 1 && s[1].when != nil:
		return f.conditionalSection(v)
	case v < 0 && len(s) > 1:
		return &s[1], false
	case v == 0 && len(s) > 2:
		return &s[2], false
	}
	return &s[0], v < 0
}

// conditionalSection refuses where programs disagree: on the condition that a
// middle section implies, and on the sign of what is left for a last one.
func (f Format) conditionalSection(v float64) (_ *section, minus bool) {
	s := f.numbers
	first := s[0].when
	switch {
	case first == nil:
		return nil, false
	case first.holds(v):
		return &s[0], v < 0 && !first.onlyNegative()
	case len(s) == 2 && s[1].when == nil && (v >= 0 || first.onlyPositive() && first.than > 0):
		return &s[1], v < 0
	case len(s) == 1 || s[1].when == nil:
		return nil, false
	case s[1].when.holds(v):
		return &s[1], v < 0 && !s[1].when.onlyNegative()
	case len(s) == 3:
		return &s[2], v < 0
	}
	return nil, false
}

// condition is such as [>=1000].
type condition struct {
	operator string
	than     float64
}

func (c *condition) holds(v float64) bool {
	return v < c.than && strings.Contains(c.operator, "<") ||
		v > c.than && strings.Contains(c.operator, ">") ||
		v == c.than && strings.Contains(c.operator, "=")
}

func (c *condition) onlyNegative() bool {
	return !strings.Contains(c.operator, ">") && (c.than < 0 || c.than == 0 && c.operator == "<")
}

func (c *condition) onlyPositive() bool {
	return !strings.Contains(c.operator, "<") && (c.than > 0 || c.than == 0 && c.operator == ">")
}

// General shows all 15 digits that Excel keeps, as its formula bar does. In a
// cell it would show as many as fit the column.
func General(v float64) string {
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'e', significant-1, 64), 64)
	if size := math.Abs(v); size == 0 {
		return "0"
	} else if size < 1e-9 || size >= 1e21 {
		return strconv.FormatFloat(v, 'E', -1, 64)
	}
	return strconv.FormatFloat(v, 'f', -1, 64)
}
