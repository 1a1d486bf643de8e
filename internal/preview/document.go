package preview

import (
	"bytes"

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
	safe, err := p.markdown(markdown.FenceFrontMatter(withLineFeeds(text)))
	if err != nil {
		return nil, err
	}
	p.finish()
	return &Document{safe}, nil
}

// withLineFeeds is for the parser, which does not take a lone CR for a line end.
func withLineFeeds(text []byte) []byte {
	if !bytes.Contains(text, []byte("\r")) {
		return text
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

func (p *markupRenderer) markdown(text []byte) (SafeHTML, error) {
	if len(text) > MaxMarkdownBytes {
		return "", limit.TooBig("it is", MaxMarkdownBytes)
	}
	var out bytes.Buffer
	if err := p.parser.Render(&limit.Writer{To: &out, Left: maxDocumentBytes - p.bytes, Err: errDocumentTooBig}, text); err != nil {
		return "", err
	}
	return p.sanitize(out.Bytes())
}
