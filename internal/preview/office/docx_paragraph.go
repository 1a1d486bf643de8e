package office

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// paragraph is being read. The text boxes that are anchored in it come after it.
type paragraph struct {
	Block
	boxes []Block
	// field is the instruction that is open, and fieldLink where that leads.
	field, fieldLink string
}

const maxField = 8 << 10

func (r *docxReader) paragraph(node ooxml.Node) []Block {
	style := r.style(node.Child("pPr"))
	p := paragraph{Block: Block{Heading: max(0, style.heading)}}
	p.Label, p.Level = r.lists.next(style)
	p.Level = max(p.Level, style.depth)
	r.inline(&p, node, Run{Style: r.changed})
	if p.empty() {
		return p.boxes
	}
	r.count(p.Label)
	return append([]Block{p.Block}, p.boxes...)
}

var (
	characters = map[string]string{"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
	changes    = map[string]Style{"ins": Inserted, "moveTo": Inserted, "del": Deleted, "moveFrom": Deleted}
)

// inline adds what is in a node. as has the style and link that apply to it.
func (r *docxReader) inline(p *paragraph, node ooxml.Node, as Run) {
	for _, child := range node.Children {
		run := as
		switch child.Name {
		case "pPr", "rPr", "sdtPr", "rt":
		case "t", "delText", "tab", "ptab", "br", "cr", "noBreakHyphen":
			run.Link = cmp.Or(run.Link, p.fieldLink)
			run.Text = cmp.Or(characters[child.Name], child.Text)
			r.Tracked = r.Tracked || !r.skipping && run.Style&(Inserted|Deleted) != 0
			r.add(&p.Block, run)
		case "sym":
			r.add(&p.Block, Run{Remark: "symbol"})
		case "footnoteReference", "endnoteReference", "commentReference":
			r.add(&p.Block, Run{Text: r.noteLabel(strings.TrimSuffix(child.Name, "Reference"), child.Attr("id")), Style: Raised})
		case "oMath":
			r.add(&p.Block, equation(child))
		case "drawing", "pict", "object":
			r.drawing(p, child)
		case "hyperlink":
			address := r.relations.ByID(child.Ref("id")).Target
			if anchor := child.Attr("anchor"); address != "" && anchor != "" {
				address += "#" + anchor
			}
			r.linked(p, child, run, address)
		case "fldSimple":
			r.linked(p, child, run, fieldAddress(child.Attr("instr")))
		case "instrText":
			p.field += child.Text[:min(len(child.Text), max(maxField-len(p.field), 0))]
		case "fldChar":
			if child.Attr("fldCharType") == "separate" {
				p.fieldLink = linkTo(fieldAddress(p.field))
			} else {
				r.spellOut(&p.Block, fieldAddress(p.field))
				p.field, p.fieldLink = "", ""
			}
		default:
			run.Style |= changes[child.Name] | styleOf(child.Child("rPr"))
			r.inline(p, child, run)
		}
	}
}

func (r *docxReader) linked(p *paragraph, node ooxml.Node, as Run, address string) {
	as.Link = linkTo(address)
	r.inline(p, node, as)
	r.spellOut(&p.Block, address)
}

var linkField = regexp.MustCompile(`^\s*HYPERLINK\s+"([^"]+)"(?:.*\\l\s+"([^"]+)")?`)

// fieldAddress is empty unless a field's instruction is a link out of the document.
func fieldAddress(instruction string) string {
	parts := linkField.FindStringSubmatch(instruction)
	if parts == nil {
		return ""
	}
	return strings.TrimSuffix(parts[1]+"#"+parts[2], "#")
}

// changeOf tells whether a row of a table was inserted or deleted.
func changeOf(properties ooxml.Node) (style Style) {
	for _, child := range properties.Children {
		style |= changes[child.Name]
	}
	return style
}

var runStyles = map[string]Style{"b": Bold, "i": Italic, "strike": Struck, "dstrike": Struck, "superscript": Raised, "subscript": Lowered}

func styleOf(properties ooxml.Node) (style Style) {
	for _, child := range properties.Children {
		switch value := child.Attr("val"); {
		case child.Name == "vertAlign":
			style |= runStyles[value]
		case value != "0" && value != "false" && value != "off":
			style |= runStyles[child.Name]
		}
	}
	return style
}

func (r *docxReader) drawing(p *paragraph, node ooxml.Node) {
	before, boxed := len(p.Runs), false
	description, width := node.First("docPr").Attr("descr"), node.First("extent").Number("cx")
	var visit func(ooxml.Node)
	visit = func(node ooxml.Node) {
		switch node.Name {
		case "txbxContent":
			p.boxes, boxed = append(p.boxes, r.blocks(node)...), true
		case "blip", "imagedata":
			r.add(&p.Block, r.picture(cmp.Or(node.Ref("embed"), node.Ref("link"), node.Ref("id")), description, width))
		default:
			for _, child := range node.Children {
				visit(child)
			}
		}
	}
	// A line or a box with nothing in it is only layout.
	if visit(node); len(p.Runs) == before && !boxed && node.Name != "pict" && !node.First("wsp").Exists() {
		r.add(&p.Block, unshown(node))
	}
}
