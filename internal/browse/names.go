package browse

import (
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/sandboard/sandboard/internal/errs"
)

// Shown spells out what cannot be seen, or could disguise a name: control
// characters, changes of direction and bytes that are not UTF-8.
func Shown(name string) string {
	var shown strings.Builder
	for rest := name; rest != ""; {
		r, n := utf8.DecodeRuneInString(rest)
		if r == utf8.RuneError && n == 1 || unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			shown.WriteString(strings.Trim(strconv.Quote(rest[:n]), `"`))
		} else {
			shown.WriteString(rest[:n])
		}
		rest = rest[n:]
	}
	return shown.String()
}

// fold gives one spelling to names that look alike: in any letter case, with any
// white space, with accents composed or not, and with characters that take no room.
func fold(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r >= utf8.RuneSelf }) {
		name = strings.Map(func(r rune) rune {
			if unicode.Is(unicode.Cf, r) {
				return -1
			}
			return unicode.ToUpper(r) // Here both Greek sigmas are one letter.
		}, norm.NFKC.String(name))
		name = strings.Join(strings.Fields(name), " ")
	}
	return strings.ToLower(name)
}

// matcher accepts a name that holds the pattern, or that matches it as a
// wildcard such as *.csv, once both are folded.
func matcher(pattern string) (func(name string) bool, error) {
	if len(pattern) > MaxPatternLength {
		return nil, errs.Invalid("the name to look for is %d bytes long; the limit is %d", len(pattern), MaxPatternLength)
	}
	if pattern = fold(pattern); pattern == "" {
		return func(string) bool { return true }, nil
	}
	wild, spelledOut := strings.ContainsAny(pattern, "*?"), strings.Contains(pattern, `\`)
	bracketsAsText := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(pattern)
	return func(name string) bool {
		folded := fold(name)
		if strings.Contains(folded, pattern) || spelledOut && strings.Contains(fold(Shown(name)), pattern) {
			return true
		}
		if !wild {
			return false
		}
		// A malformed wildcard is just text that did not match.
		matched, _ := path.Match(pattern, folded)
		matchedAsText, _ := path.Match(bracketsAsText, folded)
		return matched || matchedAsText
	}, nil
}
