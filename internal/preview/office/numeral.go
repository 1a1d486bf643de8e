package office

import (
	"fmt"
	"strconv"
	"strings"
)

// numeral writes an item's number in a format of Word's. A format that it lacks,
// such as words, gives the same number in digits.
func numeral(n int, format string) string {
	const largest = 3999
	switch {
	case format == "none" || format == "bullet":
		return ""
	case n < 1 || n > largest:
	case format == "decimalZero":
		return fmt.Sprintf("%02d", n)
	case format == "lowerLetter":
		return letters(n)
	case format == "upperLetter":
		return strings.ToUpper(letters(n))
	case format == "lowerRoman":
		return roman(n)
	case format == "upperRoman":
		return strings.ToUpper(roman(n))
	}
	return strconv.Itoa(n)
}

// letters goes on after z with aa, bb and cc.
func letters(n int) string { return strings.Repeat(string(rune('a'+(n-1)%26)), (n-1)/26+1) }

func roman(n int) (text string) {
	names := strings.Fields("m cm d cd c xc l xl x ix v iv i")
	for i, value := range []int{1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1} {
		text, n = text+strings.Repeat(names[i], n/value), n%value
	}
	return text
}
