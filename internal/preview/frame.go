package preview

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"github.com/sandboard/sandboard/internal/lifecycle"
)

// Limits on a web page.
const (
	MaxHTMLBytes = 8 << 20
	// MaxEmbeddedBytes bounds the workspace's images and stylesheets in one page.
	MaxEmbeddedBytes = 8 << 20
)

// FramePolicy is the Content-Security-Policy that must go with [WriteFrame].
const FramePolicy = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; font-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

func (s *subject) frame() (Body, error) {
	_, err := s.wholeText(MaxHTMLBytes)
	return Frame{}, err
}

// Opener opens another file of the workspace.
type Opener func(lifecycle.Path) (lifecycle.File, error)

// WriteFrame writes a web page as UTF-8, with the workspace's own images and
// stylesheets embedded. [FramePolicy] is what keeps it from running or fetching.
// This drops what a policy does not govern: connection hints, refreshes, links
// and nested documents.
func WriteFrame(ctx context.Context, to io.Writer, file lifecycle.File, encoding string, others Opener) error {
	s, err := open(ctx, file, Options{Encoding: encoding})
	if err != nil {
		return err
	}
	text, err := s.wholeText(MaxHTMLBytes)
	if s.err != nil {
		return s.err
	} else if err != nil {
		return lifecycle.Errorf(lifecycle.CodeTooLarge, "this page cannot be shown: %w", err)
	}
	f := framer{subject: s, others: others, to: bufio.NewWriter(to), room: MaxEmbeddedBytes}
	tokens := html.NewTokenizer(bytes.NewReader(text))
	var inside atom.Atom
	for tokens.Next() != html.ErrorToken {
		if len(tokens.Raw()) > maxTokenBytes && bytes.Count(tokens.Raw(), []byte(" ")) > maxMarks && tokens.Raw()[0] == '<' {
			continue // A tag with that many attributes is not worth its memory.
		}
		token := tokens.Token()
		f.write(token, inside)
		if inside = 0; token.Type == html.StartTagToken || token.Type == html.SelfClosingTagToken {
			inside = token.DataAtom
		}
		if inside == atom.Noscript {
			tokens.NextIsNotRawText()
		}
	}
	return f.to.Flush()
}

type framer struct {
	*subject
	others Opener
	to     *bufio.Writer
	room   int64
	files  int
}

var dropped = []atom.Atom{
	atom.Script, atom.Link, atom.Meta, atom.Base, atom.Iframe, atom.Frame, atom.Frameset, atom.Object, atom.Embed,
	atom.Noembed, atom.Noframes, atom.Plaintext, atom.Xmp,
}

func (f *framer) write(token html.Token, inside atom.Atom) {
	switch {
	case token.Type == html.CommentToken:
	case token.Type == html.DoctypeToken:
		f.put("<!doctype html>")
	case token.Type == html.TextToken && inside == atom.Style:
		f.put(styleText(token.Data))
	case token.Type == html.TextToken && inside == atom.Script:
	case token.DataAtom == atom.Link && strings.EqualFold(attribute(token, "rel"), "stylesheet"):
		if _, css := f.embed(attribute(token, "href")); css != nil {
			f.put("<style>" + styleText(string(css)) + "</style>")
		}
	case !slices.Contains(dropped, token.DataAtom):
		token.Attr = slices.DeleteFunc(token.Attr, func(a html.Attribute) bool {
			leads := strings.HasSuffix(a.Key, "href") && !strings.HasPrefix(a.Val, "#") && !strings.HasPrefix(a.Val, "data:image/")
			return leads || slices.Contains([]string{"srcset", "action", "formaction", "ping"}, a.Key)
		})
		if i := slices.IndexFunc(token.Attr, func(a html.Attribute) bool { return a.Key == "src" }); i >= 0 && !strings.HasPrefix(token.Attr[i].Val, "data:") {
			mediaType, data := f.embed(token.Attr[i].Val)
			token.Attr[i].Val = "data:" + mediaType + ";base64," + base64.StdEncoding.EncodeToString(data)
		}
		f.put(token.String())
	}
}

// put leaves errors to the final flush.
func (f *framer) put(text string) { _, _ = f.to.WriteString(text) }

// styleText can hold no tag, even inside SVG, where a style element's text is markup.
func styleText(css string) string { return strings.ReplaceAll(css, "<", `\3c `) }

// embed reads a file that the page names. One that cannot be had is left out, as
// a browser would leave it.
func (f *framer) embed(address string) (mediaType string, data []byte) {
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
