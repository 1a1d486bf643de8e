package preview

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/chroma/v2"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/microcosm-cc/bluemonday"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/sandboard/sandboard/internal/preview/ipynb"
	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/markdown"
)

// SafeHTML runs nothing, fetches nothing but the workspace's own images, and
// closes what it opens. It must be placed with only div, section, article and
// main elements around it: it holds none of those, so it cannot close them.
type SafeHTML string

// Limits on the HTML of a document.
const (
	MaxImages        = 100
	maxHTMLNesting   = 100
	maxLanguages     = 20
	maxAttachedBytes = 6 << 20
)

var policy = func() *bluemonday.Policy {
	p := bluemonday.NewPolicy()
	p.AllowElements(strings.Fields(`p br hr h1 h2 h3 h4 h5 h6 blockquote pre code kbd samp em strong b i u s del ins
		sub sup small mark ul ol li dl dt dd table caption thead tbody tfoot tr th td details summary div center figcaption`)...)
	p.AllowAttrs("href", "title", "name", "id").OnElements("a")
	p.AllowAttrs("src", "alt", "title").OnElements("img")
	p.AllowAttrs("width").Matching(bluemonday.Integer).OnElements("img")
	p.AllowAttrs("id").OnElements("h1", "h2", "h3", "h4", "h5", "h6", "li", "sup")
	p.AllowAttrs("class").Matching(regexp.MustCompile(`^fence$`)).OnElements("p")
	p.AllowAttrs("value").Matching(bluemonday.Integer).OnElements("li")
	p.AllowAttrs("class").Matching(regexp.MustCompile(`^language-[\w+#-]{1,30}$`)).OnElements("code")
	p.AllowAttrs("align").Matching(bluemonday.CellAlign).OnElements("th", "td")
	p.AllowAttrs("colspan", "rowspan").Matching(regexp.MustCompile(`^\d{1,3}$`)).OnElements("th", "td")
	p.AllowAttrs("start").Matching(bluemonday.Integer).OnElements("ol")
	p.AllowAttrs("type", "checked").OnElements("input")
	return p
}()

// markupRenderer renders the Markdown and HTML of one preview. All of it
// counts against the same limits.
type markupRenderer struct {
	*renderer
	*highlighter
	parser markdown.Renderer
	// bytes leaves out attachments, which have a limit of their own.
	bytes, attached, images, remote int
	// scope counts a notebook's cells, each of which numbers its own footnotes.
	scope int
	// heading is the level of the last heading. The page's own go down to 2.
	heading int
	lexers  map[string]chroma.Lexer
	// attachments are a notebook cell's own images, by name.
	attachments map[string]ipynb.Image
}

func (s *renderer) newMarkupRenderer() *markupRenderer {
	return &markupRenderer{renderer: s, highlighter: newHighlighter(), heading: 2, lexers: map[string]chroma.Lexer{}}
}

func (p *markupRenderer) finish() {
	if p.remote > 0 {
		p.note("Images from outside the workspace are never loaded.")
	}
	if p.images > MaxImages {
		p.note("Only the first %d images are shown.", MaxImages)
	}
}

// openElement is an element that has yet to be closed, and what we wrote for it.
type openElement struct{ tag, end string }

// sanitize leaves the choice of elements and attributes to the policy, and then
// rewrites every address and balances the tags.
func (p *markupRenderer) sanitize(unsafe []byte) (SafeHTML, error) {
	var (
		out   strings.Builder
		stack []openElement
		lexer chroma.Lexer
	)
	closeTo := func(depth int) {
		for ; len(stack) > depth; stack = stack[:len(stack)-1] {
			out.WriteString(stack[len(stack)-1].end)
		}
	}
	var allowed bytes.Buffer
	attached := p.attached
	if policy.SanitizeReaderToWriter(bytes.NewReader(unsafe), &limit.Writer{To: &allowed, Left: maxDocumentBytes - p.bytes, Err: errDocumentTooBig}) != nil {
		return "", errDocumentTooBig
	}
	tokens := html.NewTokenizer(&allowed)
	for tokens.Next() != html.ErrorToken {
		switch token := tokens.Token(); token.Type {
		case html.TextToken:
			out.WriteString(string(SpansHTML(p.code(token.Data, lexer))))
		case html.StartTagToken, html.SelfClosingTagToken:
			lexer = p.language(strings.TrimPrefix(attribute(token, "class"), "language-"))
			start, end := p.element(token)
			if out.WriteString(start); end != "" {
				stack = append(stack, openElement{token.Data, end})
			}
		case html.EndTagToken:
			lexer = nil
			for depth, open := range slices.Backward(stack) {
				if open.tag == token.Data {
					closeTo(depth)
					break
				}
			}
		}
		switch {
		case len(stack) > maxHTMLNesting:
			return "", limit.TooMany("levels of nesting", maxHTMLNesting)
		case p.bytes+out.Len()-(p.attached-attached) > maxDocumentBytes:
			return "", errDocumentTooBig
		}
	}
	closeTo(0)
	p.bytes += out.Len() - (p.attached - attached)
	// The corner of a pandas table heads nothing, and screen readers should not say that it does.
	return SafeHTML(strings.ReplaceAll(out.String(), "<th></th>", "<td></td>")), nil
}

// language is cached and bounded, because looking up an unknown name is slow.
func (p *markupRenderer) language(name string) chroma.Lexer {
	if _, known := p.lexers[name]; !known && name != "" && len(p.lexers) < maxLanguages {
		p.lexers[name] = lexers.Get(name)
	}
	return p.lexers[name]
}

var showingTag = regexp.MustCompile(`<img |(^|>)\s*[^<\s]`)

// showsSomething reports whether there is any text or image among the tags.
func showsSomething(safe SafeHTML) bool { return showingTag.MatchString(string(safe)) }

// SpansHTML escapes highlighted text. A lone CR breaks the line, where a browser would run the parts together.
func SpansHTML(spans []Span) SafeHTML {
	var out strings.Builder
	for _, span := range spans {
		if text := html.EscapeString(lineEnds.Replace(span.Text)); span.Class == "" {
			out.WriteString(text)
		} else {
			fmt.Fprintf(&out, `<span class="%s">%s</span>`, span.Class, text)
		}
	}
	return SafeHTML(out.String())
}

func attribute(token html.Token, name string) string {
	if i := slices.IndexFunc(token.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
		return token.Attr[i].Val
	}
	return ""
}

// element gives the start and end tags to write for one that the policy allows.
func (p *markupRenderer) element(token html.Token) (start, end string) {
	token.Type = html.StartTagToken
	switch token.DataAtom {
	case atom.Br, atom.Hr:
		return token.String(), ""
	case atom.Img:
		return p.image(token), ""
	case atom.Input:
		if attribute(token, "type") != "checkbox" {
			return "", ""
		} else if slices.ContainsFunc(token.Attr, func(a html.Attribute) bool { return a.Key == "checked" }) {
			return "☑", ""
		}
		return "☐", ""
	case atom.A:
		return p.link(token)
	case atom.Div, atom.Center, atom.Figcaption: // Without a break, what is in two of them would run together.
		return `<span class="block">`, "</span>"
	case atom.Details:
		return "<details open>", "</details>"
	case atom.Li, atom.Sup:
		for i, a := range token.Attr {
			if a.Key == "id" {
				token.Attr[i].Val = p.anchor(a.Val)
			}
		}
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		p.heading = min(int(token.Data[1]-'0')+2, p.heading+1, 6)
		return fmt.Sprintf(`<h%d class="%s" id="%s">`, p.heading, token.Data, p.anchor(attribute(token, "id"))), fmt.Sprintf("</h%d>", p.heading)
	case atom.Pre, atom.Table: // These scroll sideways, so the keyboard must reach them.
		token.Attr = []html.Attribute{{Key: "tabindex", Val: "0"}}
	}
	return token.String(), "</" + token.Data + ">"
}
