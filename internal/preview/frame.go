package preview

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on a web page.
const (
	MaxHTMLBytes = 8 << 20
	// MaxEmbeddedBytes bounds the workspace's images and stylesheets in one page.
	MaxEmbeddedBytes = 8 << 20
	maxAttributes    = 200
	maxTokenGaps     = 200_000
)

// FramePolicy is the Content-Security-Policy that must go with [WriteFrame].
const FramePolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

func (s *renderer) frame() (Body, error) {
	_, err := s.wholeText(MaxHTMLBytes)
	return Frame{}, err
}

// Opener opens another file of the workspace.
type Opener func(workspace.Path) (workspace.File, error)

// WriteFrame writes a web page as UTF-8, with the workspace's own images and
// stylesheets embedded. [FramePolicy] is what keeps it from running or fetching.
// This drops what a policy does not govern: connection hints, refreshes, links
// and nested documents.
func WriteFrame(ctx context.Context, to io.Writer, file workspace.File, encoding string, others Opener) error {
	s, err := open(ctx, file, Options{Encoding: encoding})
	if err != nil {
		return err
	}
	if s.size > MaxHTMLBytes {
		return errs.Errorf(errs.CodeTooLarge, "this page cannot be shown: %w", limit.TooBig("it is", MaxHTMLBytes))
	}
	raw, err := s.stream(s.start, s.size)
	if err != nil {
		return err
	}
	defer raw.Close()
	f := frameWriter{renderer: s, others: others, to: bufio.NewWriter(to), room: MaxEmbeddedBytes}
	in := &attributeLimiter{from: s.encoding.codec.NewDecoder().Reader(raw)}
	tokens := html.NewTokenizer(in)
	var inside atom.Atom
	for kind := tokens.Next(); kind != html.ErrorToken && in.gaps <= maxTokenGaps; kind = tokens.Next() {
		switch kind {
		case html.DoctypeToken:
			f.put("<!doctype html>")
		case html.TextToken:
			f.text(tokens, inside)
		}
		if inside = 0; kind == html.StartTagToken || kind == html.SelfClosingTagToken || kind == html.EndTagToken {
			tag := tagOf(tokens, kind)
			if f.tag(tag); kind != html.EndTagToken {
				inside = tag.DataAtom
			}
		}
		if inside == atom.Noscript {
			tokens.NextIsNotRawText()
		}
		if in.gaps = 0; inside == atom.Script || inside == atom.Style {
			in.gaps = -MaxHTMLBytes // What comes next is no tag.
		}
	}
	if in.gaps > maxTokenGaps {
		f.put("<p><strong>The rest of this page is not shown: one tag or run of text in it is too long. The Text view has it all.</strong>")
	}
	return cmp.Or(s.err, f.to.Flush())
}

// attributeLimiter fails on a token with so many separators that it could hold
// a huge number of attributes. The tokenizer would keep them all in memory.
type attributeLimiter struct {
	from io.Reader
	gaps int
}

func (g *attributeLimiter) Read(p []byte) (int, error) {
	if g.gaps > maxTokenGaps {
		return 0, io.EOF
	}
	n, err := g.from.Read(p[:min(len(p), 4096)])
	for _, c := range p[:n] {
		if c <= ' ' || c == '/' || c == '"' || c == '\'' {
			g.gaps++
		}
	}
	return n, err
}

func tagOf(tokens *html.Tokenizer, kind html.TokenType) html.Token {
	name, more := tokens.TagName()
	tag := html.Token{Type: kind, Data: string(name), DataAtom: atom.Lookup(name)}
	for more && len(tag.Attr) < maxAttributes {
		var key, value []byte
		key, value, more = tokens.TagAttr()
		tag.Attr = append(tag.Attr, html.Attribute{Key: string(key), Val: string(value)})
	}
	return tag
}

// frameWriter escapes as it writes, since one token may be most of the page. It leaves
// errors to the final flush.
type frameWriter struct {
	*renderer
	others Opener
	to     *bufio.Writer
	room   int64
	files  int
}

var (
	dropped = []atom.Atom{
		atom.Script, atom.Link, atom.Meta, atom.Base, atom.Iframe, atom.Frame, atom.Frameset, atom.Object, atom.Embed,
		atom.Noembed, atom.Noframes, atom.Plaintext, atom.Xmp,
	}
	asText = strings.NewReplacer("&", "&amp;", "<", "&lt;", `"`, "&quot;")
	// A style can hold no tag, even inside SVG, where its text is markup.
	asStyle = strings.NewReplacer("<", `\3c `)
)

func (f *frameWriter) put(text string) { _, _ = f.to.WriteString(text) }

func (f *frameWriter) escape(as *strings.Replacer, text string) { _, _ = as.WriteString(f.to, text) }

func (f *frameWriter) text(tokens *html.Tokenizer, inside atom.Atom) {
	switch inside {
	case atom.Script:
	case atom.Style:
		f.escape(asStyle, string(tokens.Text()))
	default:
		f.escape(asText, string(tokens.Text()))
	}
}

func (f *frameWriter) tag(tag html.Token) {
	switch {
	case tag.DataAtom == atom.Link && strings.EqualFold(attribute(tag, "rel"), "stylesheet"):
		_, css := f.embed(attribute(tag, "href"))
		f.put("<style>")
		f.escape(asStyle, string(css))
		f.put("</style>")
	case slices.Contains(dropped, tag.DataAtom):
	case tag.Type == html.EndTagToken:
		f.put("</" + tag.Data + ">")
	default:
		f.put("<" + tag.Data)
		for _, a := range tag.Attr {
			f.attribute(a)
		}
		if tag.Type == html.SelfClosingTagToken {
			f.put("/")
		}
		f.put(">")
	}
}

func (f *frameWriter) attribute(a html.Attribute) {
	leads := strings.HasSuffix(a.Key, "href") && !strings.HasPrefix(a.Val, "#") && !strings.HasPrefix(a.Val, "data:image/")
	if leads || slices.Contains([]string{"srcset", "action", "formaction", "ping"}, a.Key) {
		return
	}
	f.put(" " + a.Key + `="`)
	if a.Key == "src" && !strings.HasPrefix(a.Val, "data:") {
		mediaType, data := f.embed(a.Val)
		f.put("data:" + mediaType + ";base64,")
		encoder := base64.NewEncoder(base64.StdEncoding, f.to)
		_, _ = encoder.Write(data)
		_ = encoder.Close()
	} else {
		f.escape(asText, a.Val)
	}
	f.put(`"`)
}

// embed reads a file that the page names. One that cannot be had is left out, as
// a browser would leave it.
func (f *frameWriter) embed(address string) (mediaType string, data []byte) {
	target, local := resolve(f.out.Entry.Path, address)
	if !local || f.files == MaxImages || !isImageName(target) && !strings.HasSuffix(string(target), ".css") {
		return "", nil
	}
	f.files++
	file, err := f.others(target)
	if err != nil {
		return "", nil
	}
	defer file.Close()
	s, err := newSource(f.ctx, file, "", true)
	if err != nil || s.size > f.room {
		return "", nil
	}
	f.room -= s.size
	if data, err = s.read(s.start, s.size); err != nil {
		return "", nil
	}
	_, mediaType = s.mediaType()
	return mediaType, data
}
