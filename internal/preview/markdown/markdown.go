// Package markdown renders Markdown as its writer meant it, and hides none of its
// text. The HTML that it gives must still be sanitized.
package markdown

import (
	"io"
	"regexp"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

var engine = goldmark.New(
	goldmark.WithExtensions(
		extension.NewTable(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
		extension.Strikethrough, extension.Linkify, extension.TaskList,
		extension.NewFootnote(extension.WithFootnoteBacklinkHTML("↑"))),
	// A lower number goes first: before goldmark's own marks at 500, and its footnotes at 999.
	goldmark.WithParserOptions(
		parser.WithBlockParsers(util.Prioritized(textThatLooksLikeHTML{parser.NewParagraphParser()}, 890)),
		parser.WithInlineParsers(util.Prioritized(marks{}, 450)),
		parser.WithASTTransformers(util.Prioritized(leftOvers{}, 900))),
	goldmark.WithRendererOptions(html.WithUnsafe(), renderer.WithNodeRenderers(util.Prioritized(writtenRenderer{}, 100))),
)

// Renderer renders the texts of one page. They share its limits, and the ids of its headings.
type Renderer struct {
	marks int
	ids   map[string]int
}

// Render writes HTML.
func (r *Renderer) Render(to io.Writer, source []byte) error {
	if err := r.checkLimits(source); err != nil {
		return err
	}
	document := engine.Parser().Parse(text.NewReader(source))
	r.nameHeadings(document, source)
	settleHTML(document, source)
	return engine.Renderer().Render(to, source, document)
}

var frontMatter = regexp.MustCompile(`\A---\r?\n([\w-]+:.*\n(?:.*\n)*?)---\r?\n`)

// FenceFrontMatter makes code of it. Read as Markdown, it would be one long heading.
func FenceFrontMatter(source string) string {
	return frontMatter.ReplaceAllString(source, "````yaml\n${1}````\n")
}
