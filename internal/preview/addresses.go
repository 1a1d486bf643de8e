package preview

import (
	"cmp"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html"

	"github.com/sandboard/sandboard/internal/preview/markdown"
	"github.com/sandboard/sandboard/internal/workspace"
)

// anchor is the id for a name in a document. Its prefix keeps a document from
// naming, and so standing in for, a part of the page.
func (p *markupRenderer) anchor(name string) string {
	if kind, number, ok := strings.Cut(name, ":"); ok && strings.HasPrefix(kind, "fn") {
		return fmt.Sprintf("doc-%s.%d.%s", markdown.Slug(kind), p.scope, markdown.Slug(number))
	}
	return "doc-" + markdown.Slug(name)
}

func (p *markupRenderer) link(token html.Token) (start, end string) {
	href, title := attribute(token, "href"), attribute(token, "title")
	to := func(address, more string) (string, string) {
		return `<a href="` + html.EscapeString(address) + `" title="` + html.EscapeString(strings.TrimSpace(title+" "+readable(href))) + `"` + more + ">", "</a>"
	}
	u, err := url.Parse(href)
	target, local := resolve(p.out.Entry.Path, href)
	switch name := cmp.Or(attribute(token, "id"), attribute(token, "name")); {
	case href == "" && name != "":
		return `<span id="` + p.anchor(name) + `">`, "</span>"
	case strings.HasPrefix(href, "#"):
		return to("#"+p.anchor(readable(href[1:])), "")
	case local && p.opts.Links != nil:
		return to(p.opts.Links.Page(target)+p.fragment(href), "")
	case err == nil && slices.Contains([]string{"http", "https", "mailto"}, u.Scheme):
		return to(u.String(), ` rel="noopener noreferrer nofollow" target="_blank"`)
	}
	// What leads nowhere may have been no link, as in a[i](x), and so is shown.
	if rest := strings.TrimSpace(readable(href) + " " + title); rest != "" {
		return "<span>[", "](" + html.EscapeString(rest) + ")</span>"
	}
	return "<span>", "</span>"
}

var lineAnchor = regexp.MustCompile(`^L\d+`)

// fragment keeps the line, or the heading, that a link to another file names.
func (p *markupRenderer) fragment(href string) string {
	_, name, _ := strings.Cut(href, "#")
	if name == "" {
		return ""
	}
	return "#" + cmp.Or(lineAnchor.FindString(name), p.anchor(readable(name)))
}

func readable(address string) string {
	if plain, err := url.PathUnescape(address); err == nil && utf8.ValidString(plain) {
		return plain
	}
	return address
}

func (p *markupRenderer) image(token html.Token) string {
	src, alt, title := attribute(token, "src"), cmp.Or(attribute(token, "alt"), "image"), attribute(token, "title")
	name, isAttachment := strings.CutPrefix(src, "attachment:")
	if !inlineImage.MatchString(src) {
		title = strings.TrimSpace(title + " " + readable(src))
	}
	target, local := resolve(p.out.Entry.Path, src)
	switch image := p.attachments[readable(name)]; {
	case isAttachment && image.Base64 != "" && p.attached+len(image.Base64) <= maxAttachedBytes:
		src, p.attached = "data:"+image.MediaType+";base64,"+image.Base64, p.attached+len(image.Base64)
	case isAttachment:
		src = ""
	case inlineImage.MatchString(src):
	case local && p.opts.Links != nil && isImageName(target):
		src = p.opts.Links.Image(target)
	default:
		p.remote++
		src = ""
	}
	if src != "" {
		p.images++
	}
	if src == "" || p.images > MaxImages {
		return `<span class="not-loaded" title="` + html.EscapeString(title) + `">` + html.EscapeString(alt) + " (not loaded)</span>"
	}
	token.Attr = slices.DeleteFunc(token.Attr, func(a html.Attribute) bool { return a.Key != "width" })
	token.Attr = append(token.Attr, html.Attribute{Key: "src", Val: src}, html.Attribute{Key: "alt", Val: alt}, html.Attribute{Key: "title", Val: title})
	return token.String()
}

// resolve finds the file of the workspace that an address in a document names.
func resolve(document workspace.Path, address string) (workspace.Path, bool) {
	if len(address) > 3*workspace.MaxPathLength { // Even escaped, no path is longer.
		return "", false
	}
	// Models often write their own files as sandbox:/workspace/….
	u, err := url.Parse(strings.TrimPrefix(address, "sandbox:"))
	if err != nil || u.Scheme != "" && u.Scheme != "file" || u.Host != "" || u.Path == "" {
		return "", false
	}
	if !path.IsAbs(u.Path) {
		u.Path = path.Join(string(document.Parent()), u.Path)
	}
	target, err := workspace.ParsePath(u.Path)
	return target, err == nil
}

func isImageName(p workspace.Path) bool {
	kind := KindOfName(p.Name())
	return kind == KindImage || kind == KindSVG
}

var inlineImage = regexp.MustCompile(`^data:image/(png|jpeg|gif|webp|svg\+xml);base64,[A-Za-z0-9+/=\s]*$`)
