package preview

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// Lexers backtrack, so hostile text can make them crawl. Past these limits, text
// is shown plain.
const (
	maxHighlightTime = 2 * time.Second
	maxHighlightLine = 8 << 10
	maxSpans         = 100_000
)

// highlighter has one time limit for all the code of a preview.
type highlighter struct {
	deadline time.Time
	spans    int
}

func newHighlighter() *highlighter { return &highlighter{deadline: time.Now().Add(maxHighlightTime)} }

func (h *highlighter) outOfTime() bool { return h.spans > maxSpans || time.Now().After(h.deadline) }

// lexer is nil for plain text and logs.
func (s *renderer) lexer() chroma.Lexer {
	name := s.out.Entry.Path.Name()
	switch lower := strings.ToLower(name); {
	case s.out.Kind == KindJSON, s.out.Kind == KindJSONLines, s.out.Kind == KindNotebook:
		return lexers.Get("json")
	case s.out.Kind == KindCSV, strings.HasSuffix(lower, ".txt"), strings.HasSuffix(lower, ".log"):
		return nil
	}
	return lexers.Match(name)
}

// lines highlights a page in place. Without a lexer, it is taken for a log.
func (h *highlighter) lines(lines []Line, lexer chroma.Lexer) {
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.String()
		if lexer == nil {
			lines[i].Level = levelOf(texts[i])
		}
	}
	if lexer == nil || len(lines) == 0 {
		return
	}
	i := 0
	lines[0].Spans = nil
	for _, span := range h.code(strings.Join(texts, "\n"), lexer) {
		for part := range strings.Lines(span.Text) {
			text, ends := strings.CutSuffix(part, "\n")
			if text != "" {
				lines[i].Spans = append(lines[i].Spans, Span{span.Class, text})
			}
			if ends {
				i++
				lines[i].Spans = nil
			}
		}
	}
}

// code returns spans that add up to exactly text, whatever the lexer does.
func (h *highlighter) code(text string, lexer chroma.Lexer) (spans []Span) {
	done := 0
	defer func() {
		_ = recover() // Chroma reports a lexer's failure by panicking.
		if done < len(text) {
			spans = append(spans, Span{Text: text[done:]})
		}
	}()
	if lexer == nil || h.outOfTime() || hasLongLine(text) {
		return nil
	}
	next, err := lexer.Tokenise(&chroma.TokeniseOptions{State: "root"}, text+"\n")
	if err != nil {
		return nil
	}
	for token := next(); token != chroma.EOF && !h.outOfTime(); token = next() {
		value := token.Value[:min(len(token.Value), len(text)-done)]
		if !strings.HasPrefix(text[done:], value) {
			break
		}
		class, last := classOf(token.Type), len(spans)-1
		done += len(value)
		if last >= 0 && spans[last].Class == class {
			spans[last].Text = text[done-len(value)-len(spans[last].Text) : done]
		} else if value != "" {
			spans = append(spans, Span{class, value})
			h.spans++
		}
	}
	return spans
}

func hasLongLine(text string) bool {
	for line := range strings.Lines(text) {
		if len(line) > maxHighlightLine {
			return true
		}
	}
	return false
}

// classOf folds chroma's many token types into the few colours that we use.
func classOf(t chroma.TokenType) string {
	is := func(types ...chroma.TokenType) bool { return slices.Contains(types, t) }
	switch {
	case t.InCategory(chroma.Comment):
		return "hl-comment"
	case t.InSubCategory(chroma.LiteralString), is(chroma.GenericInserted):
		return "hl-string"
	case t.InSubCategory(chroma.LiteralNumber), is(chroma.KeywordConstant, chroma.NameConstant, chroma.LiteralDate):
		return "hl-number"
	case t.InCategory(chroma.Keyword), is(chroma.OperatorWord, chroma.GenericDeleted):
		return "hl-keyword"
	case is(chroma.NameFunction, chroma.NameClass, chroma.NameTag, chroma.NameAttribute, chroma.NameBuiltin,
		chroma.NameDecorator, chroma.GenericHeading, chroma.GenericSubheading):
		return "hl-name"
	}
	return ""
}

func levelOf(line string) string {
	start := line[:min(len(line), 80)]
	has := func(word string) bool { return strings.Contains(start, word) }
	switch {
	case slices.ContainsFunc([]string{"ERROR", "FATAL", "CRITICAL", "Error: ", "level=error", "Traceback (", "panic: "}, has):
		return "error"
	case slices.ContainsFunc([]string{"WARN", "Warning: ", "level=warn"}, has):
		return "warning"
	}
	return ""
}

var terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// printable drops a terminal's colour codes, and shows other control characters
// as their pictures, such as ␀.
func printable(text string) string {
	if strings.Contains(text, "\x1b") {
		text = terminalCodes.ReplaceAllString(text, "")
	}
	return table.Visible(text)
}
