package preview

import (
	"bytes"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/markdown"
)

// Limits on Markdown, beside those of its parser.
const (
	MaxMarkdownBytes = 1 << 20
	maxDocumentBytes = 4 << 20
)

var errDocumentTooBig = limit.TooBig("rendered, it is", maxDocumentBytes)

// Document is Markdown, rendered.
type Document struct{ HTML SafeHTML }

func (s *renderer) markdown() (Body, error) {
	text, err := s.wholeText(MaxMarkdownBytes)
	if err != nil {
		return nil, err
	}
	p := s.newMarkupRenderer()
	safe, err := p.markdown(markdown.FenceFrontMatter(lineEnds.Replace(string(text))))
	if err != nil {
		return nil, err
	}
	p.finish()
	return &Document{safe}, nil
}

// lineEnds are LFs for the parser and the browser, neither of which breaks a line at a lone CR.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (p *markupRenderer) markdown(text string) (SafeHTML, error) {
	if len(text) > 2*MaxMarkdownBytes {
		return "", errDocumentTooBig
	}
	var out bytes.Buffer
	source := []byte(printable(lineEnds.Replace(text)))
	if err := p.parser.Render(&limit.Writer{To: &out, Left: maxDocumentBytes - p.bytes, Err: errDocumentTooBig}, source); err != nil {
		return "", err
	}
	return p.sanitize(out.Bytes())
}
