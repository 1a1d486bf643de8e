package numfmt

import (
	"fmt"
	"math"
	"strings"
)

const (
	isoDate = "yyyy-mm-dd"
	isoTime = "hh:mm:ss"
)

// builtIn leaves out the currencies (5 to 8, 42, 44), whose symbol is the reader's.
// The short dates (14, 22) are the reader's too, and are shown unambiguously.
var builtIn = map[int]string{
	0: "General", 1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?", 13: "# ??/??",
	14: isoDate, 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM", 20: "h:mm", 21: "h:mm:ss",
	22: isoDate + " hh:mm",
	37: "#,##0_);(#,##0)", 38: "#,##0_);[Red](#,##0)", 39: "#,##0.00_);(#,##0.00)", 40: "#,##0.00_);[Red](#,##0.00)",
	41: `_(* #,##0_);_(* \(#,##0\);_(* "-"_);_(@_)`, 43: `_(* #,##0.00_);_(* \(#,##0.00\);_(* "-"??_);_(@_)`,
	45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0", 48: "##0.0E+0", 49: "@",
}

// BuiltIn gives a format that a workbook names only by its number.
func BuiltIn(id int) Format {
	if code, ok := builtIn[id]; ok {
		f := Parse(code)
		if strings.HasPrefix(code, isoDate) { // That code is ours, and not the file's.
			f.Code = fmt.Sprint("built-in ", id)
		}
		return f
	}
	// These are East Asian and Thai. The same number is a date in one country and
	// a time in the next, and the file does not say which it came from.
	regional := 27 <= id && id <= 36 || 50 <= id && id <= 58 || 71 <= id && id <= 81 && id != 79
	return Format{Code: fmt.Sprint("built-in ", id), regional: regional}
}

var isoFormats = [...]Format{Parse(isoTime), Parse(isoDate), Parse(isoDate + " " + isoTime)}

// isoFormat shows all that a value holds of a date and a time.
func isoFormat(v float64) Format {
	switch {
	case v < 1:
		return isoFormats[0]
	case v == math.Trunc(v):
		return isoFormats[1]
	}
	return isoFormats[2]
}
