package markdown

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/yuin/goldmark/ast"
)

// Slug makes an id of a heading as GitHub does, in any script. A link's fragment
// that goes through it too leads there, whatever its letter case and punctuation.
func Slug(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == ' ':
			return '-'
		case r == '-' || r == '_' || unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark):
			return unicode.ToLower(r)
		}
		return -1
	}, strings.TrimSpace(text))
}

func (r *Renderer) nameHeadings(document ast.Node, source []byte) {
	if r.ids == nil {
		r.ids = map[string]int{}
	}
	for _, heading := range nodesOf(document, ast.KindHeading) {
		var title strings.Builder
		for _, text := range nodesOf(heading, ast.KindText) {
			title.Write(text.(*ast.Text).Value(source))
		}
		id := Slug(title.String())
		if r.ids[id]++; r.ids[id] > 1 {
			id = fmt.Sprint(id, "-", r.ids[id]-1)
		}
		heading.SetAttributeString("id", []byte(id))
	}
}
