package numfmt

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type kind int

const (
	literal kind = iota
	padding      // _x and *x, which only align
	digit        // 0, # or ?
	numeral      // 1 to 9: a literal, but for a fraction's denominator
	point
	comma
	percent
	slash
	exponent
	text // @
	general
	datePart // a run of one letter, in lower case
	elapsed  // [h], [m] or [s]
	meridiem
)

type token struct {
	kind kind
	text string
}

// section is the part of a code between semicolons.
type section struct {
	tokens []token
	when   *condition
	// language is that of names of months and days, or "" if none is named.
	language string
	// system is our stand-in for the reader's own long date or time.
	system string
	// unknown is set if any of it was not understood.
	unknown bool
}

func (s *section) has(kinds ...kind) bool { return s.index(kinds...) >= 0 }

func (s *section) index(kinds ...kind) int {
	return slices.IndexFunc(s.tokens, func(t token) bool { return slices.Contains(kinds, t.kind) })
}

func (s *section) add(k kind, text string) { s.tokens = append(s.tokens, token{k, text}) }

var (
	lexeme = regexp.MustCompile(`(?is)"[^"]*"|\[[^\]]*\]|[\\_*].|general|am/pm|a/p|上午/下午|e[+-]|y+|m+|d+|h+|s+|e+|g+|a+|.`)
	marks  = map[string]kind{"0": digit, "#": digit, "?": digit, ".": point, ",": comma, "%": percent, "/": slash, "@": text}
)

func scan(code string) []section {
	sections := make([]section, 1)
	for _, word := range lexeme.FindAllString(code, -1) {
		if word == ";" {
			sections = append(sections, section{})
		} else {
			sections[len(sections)-1].read(word)
		}
	}
	return sections
}

func (s *section) read(word string) {
	lower, long := strings.ToLower(word), len(word) > 1
	switch first := lower[0]; {
	case marks[word] != literal:
		s.add(marks[word], word)
	case first == '"' && long:
		s.add(literal, word[1:len(word)-1])
	case first == '\\' && long:
		s.add(literal, word[1:])
	case (first == '_' || first == '*') && long:
		s.add(padding, word)
		// Any other filling, such as a row of dashes, is as long as the column is wide.
		s.unknown = s.unknown || first == '*' && word != "* "
	case first == '[' && long:
		s.readBracket(word[1 : len(word)-1])
	case lower == "general":
		s.add(general, "")
	case lower == "e+" || lower == "e-":
		s.add(exponent, word)
	case strings.Contains(word, "/"):
		s.add(meridiem, word)
	case strings.IndexByte("ymdhsega", first) >= 0:
		s.add(datePart, lower)
	case '1' <= first && first <= '9':
		s.add(numeral, word)
	case first >= utf8.RuneSelf || strings.Contains(`$-+():!^&'~{}<>= `, word):
		s.add(literal, word)
	default:
		s.unknown = true
	}
}

var (
	colour      = regexp.MustCompile(`(?i)^(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)$`)
	elapsedUnit = regexp.MustCompile(`(?i)^(h+|m+|s+)$`)
	comparison  = regexp.MustCompile(`^(<=|>=|<>|<|>|=) *(-?[\d.]+(?:[eE][+-]?\d+)?)$`)
)

func (s *section) readBracket(inside string) {
	switch compared := comparison.FindStringSubmatch(inside); {
	case colour.MatchString(inside):
	case elapsedUnit.MatchString(inside):
		s.add(elapsed, strings.ToLower(inside))
	case compared != nil:
		than, err := strconv.ParseFloat(compared[2], 64)
		s.when, s.unknown = &condition{compared[1], than}, s.unknown || err != nil || s.when != nil
	case strings.HasPrefix(inside, "$"):
		currency, locale, _ := strings.Cut(inside[1:], "-")
		s.add(literal, currency)
		s.readLocale(strings.ToLower(locale))
	default:
		s.unknown = true
	}
}

// languages are by the low ten bits of a Windows locale's number.
var (
	languages   = map[uint64]string{0x09: "en", 0x04: "zh", 0x11: "ja", 0x12: "ko"}
	languageTag = regexp.MustCompile(`^([a-z]{2,3})(-[a-z]{2,4}){0,2}$`)
)

func (s *section) readLocale(locale string) {
	id, err := strconv.ParseUint(locale, 16, 32)
	switch tag := languageTag.FindStringSubmatch(locale); {
	case locale == "" || strings.HasPrefix(locale, "x-euro"):
	case id == 0xf800 || locale == "x-sysdate":
		s.system = isoDate
	case id == 0xf400 || locale == "x-systime":
		s.system = isoTime
	case tag != nil:
		s.language = tag[1]
	case err != nil || id>>16&0xff > 1 || id>>24 > 1: // Another calendar, or other numerals.
		s.unknown = true
	case languages[id&0x3ff] != "":
		s.language = languages[id&0x3ff]
	default:
		s.language = "other"
	}
}
