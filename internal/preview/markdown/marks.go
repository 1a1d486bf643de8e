package markdown

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
)

// marks departs from CommonMark where that would swallow what is no mark, as in
// 5~10 and 2*3*4, and where it misses a mark because a script has no spaces.
type marks struct{}

func (marks) Trigger() []byte { return []byte("*_~$") }

var (
	// formula is TeX, with what Markdown would take for its own. Prices have none of that.
	formula = regexp.MustCompile(`^(?:\$\$[^$]+\$\$|\$[^\s$\d][^$]*[\\_^][^$]*[^\s$]\$|\$\\[^$]*[^\s$]\$)`)
	// dunder is such as __init__.py or __main__().
	dunder = regexp.MustCompile(`^__[a-z]+__(?:\(|\.[a-z])`)
)

const longestFormula = 1 << 10

func (marks) Parse(parent ast.Node, block text.Reader, pc parser.Context) ast.Node {
	line, segment := block.PeekLine()
	rest := bytes.TrimLeft(line, string(line[:1]))
	run, before := len(line)-len(rest), block.PrecendingCharacter()
	after, _ := utf8.DecodeRune(rest)
	literal := 0
	switch line[0] {
	case '$':
		if tex := formula.Find(line[:min(len(line), longestFormula)]); !bytes.Contains(tex, []byte("`")) {
			literal = len(tex)
		}
	case '~':
		if run != 2 {
			literal = run
		}
	case '_':
		if name := dunder.Find(line); name != nil {
			literal = bytes.LastIndexByte(name, '_') + 1
		}
	case '*':
		if isEastAsian(before) || isEastAsian(after) {
			return unspacedEmphasis(parent, block, pc, before, after)
		} else if isOperator(before, run, after) && !closesBold(pc.LastDelimiter(), run) {
			literal = run
		}
	}
	if literal == 0 {
		return nil
	}
	block.Advance(literal)
	return ast.NewRawTextSegment(segment.WithStop(segment.Start + literal))
}

// isOperator reports whether stars multiply, as in price*qty, or raise, as in 2**10.
func isOperator(before rune, stars int, after rune) bool {
	operand := func(r, bracket rune) bool {
		return r == bracket || r < utf8.RuneSelf && (unicode.IsDigit(r) || unicode.IsLetter(r))
	}
	return stars == 1 && operand(before, ')') && operand(after, '(') || stars == 2 && operand(before, ')') && unicode.IsDigit(after)
}

func closesBold(last *parser.Delimiter, stars int) bool {
	return stars == 2 && last != nil && last.Char == '*' && last.Length >= 2 && last.CanOpen && !last.CanClose
}

func isEastAsian(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul) ||
		'\u3001' <= r && r <= '\u303f' || '\uff01' <= r && r <= '\uff65'
}

// unspacedEmphasis lets stars open and close beside punctuation, as in **结论：**销量.
func unspacedEmphasis(parent ast.Node, block text.Reader, pc parser.Context, before, after rune) ast.Node {
	node := parser.NewEmphasisParser().Parse(parent, block, pc)
	if stars, ok := node.(*parser.Delimiter); ok && stars.Length > 1 {
		stars.CanOpen = stars.CanOpen || !unicode.IsSpace(after) && after != utf8.RuneError && !strings.ContainsRune("，。：；！？、）", after)
		stars.CanClose = stars.CanClose || !unicode.IsSpace(before)
	}
	return node
}
