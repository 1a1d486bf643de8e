package markdown

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/renderer"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
	"golang.org/x/net/html"
)

// A tag is markup only if it is one of these, and is closed or needs no closing.
// Any other is text, as in "I moved the <script> tag" and "List<String>".
var (
	formatting = strings.Fields(`p h1 h2 h3 h4 h5 h6 blockquote pre code kbd samp em strong b i u s del ins sub sup small mark a
		ul ol li dl dt dd table caption thead tbody tfoot tr th td details summary div span center font picture figure figcaption`)
	empty       = strings.Fields("br hr img")
	optionalEnd = strings.Fields("p li dt dd thead tbody tfoot tr th td")
)

// tagPattern wants a value for each attribute, so that "a<b and c>d" is no tag.
var (
	tagPattern = regexp.MustCompile(`<(/?)([A-Za-z][A-Za-z0-9]*)(?:\s+(?:open|[\w-]+\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>=]+)))*\s*/?>`)
	blockStart = regexp.MustCompile(`^\s*</?([A-Za-z][A-Za-z0-9]*)`)
)

func knownTag(name string) bool {
	return slices.Contains(formatting, name) || slices.Contains(empty, name)
}

// textThatLooksLikeHTML starts a paragraph where a block of HTML would start with
// a tag that is text. Such a block could run to the end of the file.
type textThatLooksLikeHTML struct{ parser.BlockParser }

func (textThatLooksLikeHTML) Trigger() []byte { return []byte("<") }

func (p textThatLooksLikeHTML) Open(parent ast.Node, reader text.Reader, pc parser.Context) (ast.Node, parser.State) {
	line, _ := reader.PeekLine()
	if start := blockStart.FindSubmatch(line); start != nil && knownTag(string(bytes.ToLower(start[1]))) {
		return nil, parser.NoChildren
	}
	return p.BlockParser.Open(parent, reader, pc)
}

// written is HTML that is ready. It is a block or an inline, as its place requires.
type written struct {
	ast.BaseInline
	pieces []*piece
}

var kindWritten = ast.NewNodeKind("Written")

func (*written) Kind() ast.NodeKind              { return kindWritten }
func (w *written) Dump(source []byte, level int) { ast.DumpHelper(w, source, level, nil, nil) }

type piece struct{ html string }

func writtenAs(html string) *written { return &written{pieces: []*piece{{html}}} }

type writtenRenderer struct{}

func (writtenRenderer) RegisterFuncs(all renderer.NodeRendererFuncRegisterer) {
	all.Register(kindWritten, func(w util.BufWriter, _ []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
		for _, piece := range node.(*written).pieces {
			if entering {
				_, _ = w.WriteString(piece.html) // The renderer's flush reports a failure.
			}
		}
		return ast.WalkContinue, nil
	})
}

// openTag waits for its end, in a paragraph or else in the document.
type openTag struct {
	name  string
	scope ast.Node
}

type pendingTag struct {
	*piece
	markup string
}

type tagMatcher map[openTag][]pendingTag

// settleHTML replaces raw HTML with its markup, and the rest of it as text.
func settleHTML(document ast.Node, source []byte) {
	open := tagMatcher{}
	for _, node := range nodesOf(document, ast.KindRawHTML, ast.KindHTMLBlock) {
		var settled *written
		switch node := node.(type) {
		case *ast.RawHTML:
			scope := node.Parent()
			for scope.Type() == ast.TypeInline {
				scope = scope.Parent()
			}
			settled = open.settle(string(node.Segments.Value(source)), scope)
		case *ast.HTMLBlock:
			raw := node.Lines().Value(source)
			if node.HasClosure() {
				raw = append(slices.Clip(raw), node.ClosureLine.Value(source)...)
			}
			settled = open.settle(string(raw), nil)
		}
		node.Parent().ReplaceChild(node.Parent(), node, settled)
	}
}

func (open tagMatcher) settle(raw string, scope ast.Node) *written {
	w, done := &written{}, 0
	asText := func(text string) { w.pieces = append(w.pieces, &piece{strings.ReplaceAll(text, "<", "&lt;")}) }
	for _, at := range tagPattern.FindAllStringSubmatchIndex(raw, -1) {
		asText(raw[done:at[0]])
		done = at[1]
		markup, name := raw[at[0]:at[1]], strings.ToLower(raw[at[4]:at[5]])
		tag := pendingTag{&piece{html.EscapeString(markup)}, markup}
		w.pieces = append(w.pieces, tag.piece)
		switch closes := at[3] > at[2]; {
		case !knownTag(name):
		case slices.Contains(empty, name), scope == nil && slices.Contains(optionalEnd, name):
			tag.html = markup
		case !closes:
			open[openTag{name, scope}] = append(open[openTag{name, scope}], tag)
		case open.close(openTag{name, scope}) || open.close(openTag{name, nil}):
			tag.html = markup
		}
	}
	asText(raw[done:])
	return w
}

// close makes markup of the last such tag, if there is one.
func (open tagMatcher) close(tag openTag) bool {
	waiting := open[tag]
	if len(waiting) > 0 {
		last := waiting[len(waiting)-1]
		last.html, open[tag] = last.markup, waiting[:len(waiting)-1]
	}
	return len(waiting) > 0
}

// nodesOf lists the nodes of some kinds in order, so that the tree can be changed meanwhile.
func nodesOf(root ast.Node, kinds ...ast.NodeKind) (nodes []ast.Node) {
	_ = ast.Walk(root, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // The walker never fails.
		if entering && node != root && slices.Contains(kinds, node.Kind()) {
			nodes = append(nodes, node)
		}
		return ast.WalkContinue, nil
	})
	return nodes
}
