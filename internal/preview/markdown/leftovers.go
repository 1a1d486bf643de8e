package markdown

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	east "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
	"golang.org/x/net/html"
)

// leftOvers puts back the text that Markdown's rules would drop.
type leftOvers struct{}

func (leftOvers) Transform(document *ast.Document, reader text.Reader, _ parser.Context) {
	source, used := reader.Source(), map[string]bool{}
	for _, node := range nodesOf(document, ast.KindLink, ast.KindImage, east.KindTableRow, ast.KindList, ast.KindFencedCodeBlock, east.KindFootnote) {
		var reference *ast.ReferenceLink
		switch node := node.(type) {
		case *ast.Link:
			reference = node.Reference
			if !node.HasChildren() {
				node.AppendChild(node, escaped("", node.Destination, ""))
			}
		case *ast.Image:
			reference = node.Reference
			showAltAsWritten(node, source)
		case *east.TableRow:
			addExtraCells(node, source)
		case *ast.List:
			keepNumbers(node, source)
		case *ast.FencedCodeBlock:
			if node.Info != nil {
				node.Parent().InsertBefore(node.Parent(), node, escaped(`<p class="fence">`, node.Info.Value(source), "</p>"))
			}
		case *east.Footnote:
			if node.Index < 0 {
				showUncited(document, node)
			}
		}
		if reference != nil {
			used[util.ToLinkReference(reference.Value)] = true
		}
	}
	// A line such as "[Note]: important" defines a link, which nothing uses.
	for _, node := range nodesOf(document, ast.KindLinkReferenceDefinition) {
		definition := node.(*ast.LinkReferenceDefinition)
		if label := util.ToLinkReference(definition.Label); used[label] {
			delete(used, label) // Only the first of a label counts.
		} else {
			node.Parent().ReplaceChild(node.Parent(), node, escaped("<p>", definitionText(definition), "</p>\n"))
		}
	}
}

func escaped(start string, text []byte, end string) *written {
	return writtenAs(start + html.EscapeString(string(text)) + end)
}

func definitionText(d *ast.LinkReferenceDefinition) []byte {
	text := slices.Concat([]byte("["), d.Label, []byte("]: "), d.Destination)
	if len(d.Title) > 0 {
		text = slices.Concat(text, []byte(` "`), d.Title, []byte(`"`))
	}
	return text
}

// showAltAsWritten keeps the tags and addresses in an image's description, where only text is rendered.
func showAltAsWritten(image *ast.Image, source []byte) {
	for _, node := range nodesOf(image, ast.KindRawHTML, ast.KindAutoLink, ast.KindLink, ast.KindImage) {
		var kept []byte
		switch node := node.(type) {
		case *ast.RawHTML:
			kept = node.Segments.Value(source)
		case *ast.AutoLink:
			kept = node.Label(source)
		case *ast.Link:
			kept = slices.Concat([]byte(" "), node.Destination, []byte(" "), node.Title)
		case *ast.Image:
			kept = slices.Concat([]byte(" "), node.Destination, []byte(" "), node.Title)
		}
		node.Parent().InsertAfter(node.Parent(), node, ast.NewString(kept))
	}
}

// addExtraCells shows what a row has beyond the columns of its table's first row.
func addExtraCells(row *east.TableRow, source []byte) {
	last := row.LastChild()
	if last == nil || last.Lines().Len() == 0 {
		return
	}
	rest, _, _ := bytes.Cut(source[last.Lines().At(0).Stop:], []byte("\n"))
	if rest = bytes.Trim(rest, "| \t\r"); len(rest) > 0 {
		row.AppendChild(row, escaped("<td>", rest, "</td>"))
	}
}

var itemNumber = regexp.MustCompile(`^\s*(\d{1,9})[.)]`)

// keepNumbers gives items the numbers that were written, unless all are the same,
// which asks for them to be counted.
func keepNumbers(list *ast.List, source []byte) {
	var numbers []string
	for item := list.FirstChild(); item != nil && list.IsOrdered(); item = item.NextSibling() {
		found := itemNumber.FindSubmatch(source[min(max(0, item.Pos()), len(source)):])
		if found == nil {
			return
		}
		numbers = append(numbers, string(found[1]))
	}
	if len(slices.Compact(slices.Clone(numbers))) < 2 && strings.Trim(strings.Join(numbers, ""), "01") == "" {
		return
	}
	for item, i := list.FirstChild(), 0; item != nil; item, i = item.NextSibling(), i+1 {
		item.SetAttributeString("value", []byte(numbers[i]))
	}
}

// showUncited moves a footnote that nothing cites to the end of the text.
func showUncited(document *ast.Document, note *east.Footnote) {
	quote := ast.NewBlockquote()
	quote.AppendChild(quote, escaped("<p>[^", note.Ref, "]:</p>"))
	for note.HasChildren() {
		quote.AppendChild(quote, note.FirstChild())
	}
	document.AppendChild(document, quote)
}
