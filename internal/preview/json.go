package preview

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// Limits on JSON.
const (
	MaxJSONBytes      = 4 << 20
	MaxJSONNesting    = 100
	maxFormattedBytes = 12 << 20
	// A record of JSON Lines up to this long reads well on one line.
	shortRecord = 100
)

// jsonShape is what it would cost to lay out or decode a text.
type jsonShape struct{ values, formattedBytes int }

// measureJSON checks text, without building anything.
func measureJSON(text []byte) (jsonShape, error) {
	shape := jsonShape{formattedBytes: len(text)}
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == ':':
			shape.formattedBytes++
		case c == '{' || c == '[':
			if depth++; depth > MaxJSONNesting {
				return shape, limit.TooMany("levels of nesting", MaxJSONNesting)
			}
			fallthrough
		case c == ',':
			shape.values++
			shape.formattedBytes += 1 + 2*depth
		case c == '}' || c == ']':
			depth--
			shape.formattedBytes += 1 + 2*depth
		}
	}
	if json.Valid(text) {
		return shape, nil
	}
	err := json.Unmarshal(text, new(struct{}))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if int(syntax.Offset) >= len(text) && (depth > 0 || inString) {
			return shape, errors.New("it ends too early, as if it were only half written")
		}
		err = fmt.Errorf("line %d is not valid JSON: %w", 1+bytes.Count(text[:max(0, syntax.Offset-1)], []byte("\n")), err)
	}
	return shape, err
}

// formatJSON changes white space only: numbers, escapes, the order of keys and
// repeated keys stay as written.
func formatJSON(text []byte, most int) ([]byte, error) {
	shape, err := measureJSON(text)
	if err != nil {
		return nil, err
	}
	if shape.formattedBytes > most {
		return nil, limit.TooBig("laid out, it is", int64(most))
	}
	formatted := bytes.NewBuffer(make([]byte, 0, shape.formattedBytes))
	err = json.Indent(formatted, text, "", "  ")
	return formatted.Bytes(), err
}

var jsonEscape = regexp.MustCompile(`(?i)\\ud[89ab]..\\u....|\\u....|\\.`)

// unescaped spells out the visible characters beyond ASCII, which Python writes
// as escapes by default.
func unescaped(text string) string {
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var char string
		_ = json.Unmarshal([]byte(`"`+escape+`"`), &char) // One that a page has cut stays as it is.
		if r, _ := utf8.DecodeRuneInString(char); r > unicode.MaxASCII && r != utf8.RuneError && unicode.IsPrint(r) {
			return char
		}
		return escape
	})
}

func (s *renderer) json() (Body, error) {
	raw, err := s.wholeText(MaxJSONBytes)
	if err != nil {
		return nil, err
	}
	formatted, err := formatJSON(raw, maxFormattedBytes)
	if err != nil {
		return nil, err
	}
	text, err := s.plainText(inMemory(bytes.TrimSpace(formatted)))
	if err != nil {
		return nil, err
	}
	for i, line := range text.Lines {
		text.Lines[i].Spans = []Span{{Text: unescaped(line.String())}}
	}
	newHighlighter().lines(text.Lines, s.lexer())
	text.Formatted = true
	return text, nil
}

// jsonLines lays each record out under its own line number.
func (s *renderer) jsonLines() (Body, error) {
	text, err := s.plainText(s.source)
	if err != nil {
		return nil, err
	}
	h, lexer, invalid := newHighlighter(), s.lexer(), 0
	for i, line := range text.Lines {
		record := strings.TrimSpace(line.String())
		if record == "" {
			continue
		}
		if !json.Valid([]byte(record)) {
			text.Lines[i].Level = "warning"
			invalid++
			continue
		}
		if formatted, err := formatJSON([]byte(record), 8*len(record)); err == nil && len(record) > shortRecord {
			record = string(formatted)
		}
		text.Lines[i].Spans = h.code(unescaped(record), lexer)
	}
	if invalid > 0 {
		s.note("Lines that are not valid JSON are marked, and shown as written: %d on this page.", invalid)
	}
	return text, nil
}
