package office

import (
	"cmp"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// paragraphStyle has zero values for what it leaves to the style that it is based on.
type paragraphStyle struct {
	id, basedOn string
	// heading is -1 for text that says that it is none.
	heading     int
	list, level string
	// depth is that of a style such as "List Bullet 2", which is a list of its own with one level.
	depth int
}

func propertiesOf(pPr ooxml.Node) paragraphStyle {
	style := paragraphStyle{list: pPr.Child("numPr", "numId").Attr("val"), level: pPr.Child("numPr", "ilvl").Attr("val")}
	if outline := pPr.Child("outlineLvl"); outline.Exists() {
		if style.heading = outline.Number("val") + 1; style.heading < 1 || style.heading > maxLevel+1 {
			style.heading = -1
		}
	}
	return style
}

// eachTree reads the elements under the root of a part that may be missing.
func eachTree(pkg *ooxml.Package, name string, use func(ooxml.Node)) error {
	err := pkg.Outline(name, func(in *ooxml.Part, e ooxml.Element) error {
		node, err := in.Tree(e)
		use(node)
		return err
	})
	if errors.Is(err, ooxml.ErrMissing) {
		return nil
	}
	return err
}

// maxDefinitions bounds the styles and the lists that are kept. Word allows about 4,000 styles.
const maxDefinitions = 10_000

func readStyles(pkg *ooxml.Package, name string) (map[string]paragraphStyle, error) {
	styles := map[string]paragraphStyle{}
	return styles, eachTree(pkg, name, func(node ooxml.Node) {
		if node.Name != "style" || len(styles) == maxDefinitions {
			return
		}
		style := propertiesOf(node.Child("pPr"))
		style.basedOn = node.Child("basedOn").Attr("val")
		// A built-in style has its English name in every language, unlike its id.
		style.heading = cmp.Or(style.heading, headingNamed(node.Child("name").Attr("val")))
		style.depth = depthNamed(node.Child("name").Attr("val"))
		styles[node.Attr("styleId")] = style
	})
}

var listStyle = regexp.MustCompile(`(?i)^list (?:bullet |number )?([2-5])$`)

func depthNamed(name string) int {
	if number := listStyle.FindStringSubmatch(name); number != nil {
		return int(number[1][0] - '1')
	}
	return 0
}

func headingNamed(name string) int {
	if strings.EqualFold(name, "title") {
		return 1
	}
	if level, ok := strings.CutPrefix(strings.ToLower(name), "heading"); ok {
		n, _ := strconv.Atoi(strings.TrimSpace(level))
		return clamp(n, 0, maxLevel+1)
	}
	return 0
}

// style is what applies to a paragraph with these properties.
func (r *docxReader) style(pPr ooxml.Node) paragraphStyle {
	const longestChain = 20
	style := propertiesOf(pPr)
	style.id = pPr.Child("pStyle").Attr("val")
	for id, i := style.id, 0; id != "" && i < longestChain; id, i = r.styles[id].basedOn, i+1 {
		base := r.styles[id]
		style.heading = cmp.Or(style.heading, base.heading)
		style.depth = cmp.Or(style.depth, base.depth)
		style.list, style.level = cmp.Or(style.list, base.list), cmp.Or(style.level, base.level)
	}
	return style
}
