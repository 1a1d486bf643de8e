package office

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// MaxSlides bounds a presentation.
const MaxSlides = 5000

// Presentation is a page of the slides of a pptx file.
type Presentation struct {
	Slides []Slide
	Extent
}

type pptxReader struct{ page }

// ReadPresentation reads the page that starts at a slide, from 1.
func ReadPresentation(pkg *ooxml.Package, first int) (*Presentation, error) {
	names, err := slideNames(pkg)
	if err != nil {
		return nil, err
	}
	r, out := pptxReader{page{pkg: pkg}}, &Presentation{Extent: Extent{First: max(1, first), Total: len(names)}}
	for number := out.First; number <= len(names); number++ {
		if r.full() || len(out.Slides) == pageSlides {
			out.Next = number
			break
		}
		slide := Slide{Number: number}
		if err := r.slide(&slide, names[number-1]); err != nil {
			slide.Blocks = append(slide.Blocks, Block{Runs: []Run{{Remark: "This slide cannot be read: " + err.Error()}}})
		}
		out.Slides = append(out.Slides, slide)
	}
	return out, nil
}

// slideNames are in the order of the show, which their own numbers need not follow.
func slideNames(pkg *ooxml.Package) (names []string, err error) {
	name, relations, err := pkg.Main("ppt/presentation.xml")
	if err != nil {
		return nil, err
	}
	err = pkg.Read(name, func(in *ooxml.Part, root ooxml.Element) error {
		if root.Name != "presentation" {
			return errors.New("its content is not what its name says")
		}
		return in.Children(func(list ooxml.Element) error {
			if list.Name != "sldIdLst" {
				return nil
			}
			return in.Children(func(e ooxml.Element) error {
				if names = append(names, relations.ByID(e.Ref("id")).Target); len(names) > MaxSlides {
					return limit.TooMany("slides", MaxSlides)
				}
				return nil
			})
		})
	})
	return names, err
}

func (r *pptxReader) tree(name string) (node ooxml.Node, err error) {
	if r.relations, err = r.pkg.Relations(name); err != nil {
		return node, err
	}
	err = r.pkg.Read(name, func(in *ooxml.Part, root ooxml.Element) (err error) {
		node, err = in.Tree(root)
		return err
	})
	return node, err
}

func (r *pptxReader) slide(slide *Slide, name string) error {
	root, err := r.tree(name)
	if err != nil {
		return err
	}
	slide.Hidden = root.Attr("show") == "0" || root.Attr("show") == "false"
	slide.Blocks = r.shapes(root.Child("cSld", "spTree"))
	slices.SortStableFunc(slide.Blocks, func(a, b Block) int { return b.Heading - a.Heading }) // The title goes first.
	notes, comments := r.relations.Part("notesSlide"), r.relations.Part("comments")
	return cmp.Or(r.notes(slide, notes), r.comments(slide, comments))
}

// comments reads both the old kind, which is plain text, and the new, which has paragraphs and replies.
func (r *pptxReader) comments(slide *Slide, name string) error {
	if name == "" {
		return nil
	}
	root, err := r.tree(name)
	for comment := range root.All("cm") {
		var block Block
		if r.add(&block, Run{Text: comment.Child("text").Text}); !block.empty() {
			slide.Comments = append(slide.Comments, block)
		}
		slide.Comments = append(slide.Comments, r.text(comment.Child("txBody"), false)...)
		for reply := range comment.All("reply") {
			slide.Comments = append(slide.Comments, r.text(reply.Child("txBody"), true)...)
		}
	}
	return err
}

func (r *pptxReader) notes(slide *Slide, name string) error {
	if name == "" {
		return nil
	}
	root, err := r.tree(name)
	for shape := range root.All("sp") {
		// The rest of a page of notes is its picture of the slide, its number and the like.
		if role := shape.First("ph"); role.Attr("type") == "body" || !role.Exists() {
			slide.Notes = append(slide.Notes, r.text(shape.Child("txBody"), false)...)
		}
	}
	return err
}

// shapes reads from back to front, as a screen reader does.
func (r *pptxReader) shapes(group ooxml.Node) (blocks []Block) {
	for _, shape := range group.Children {
		var block Block
		switch table := shape.First("tbl"); {
		case shape.Name == "sp" && !shape.First("blip").Exists():
			blocks = append(blocks, r.shape(shape)...)
		case shape.Name == "sp" || shape.Name == "pic":
			blip := shape.First("blip")
			r.add(&block, r.picture(cmp.Or(blip.Ref("embed"), blip.Ref("link")), shape.First("cNvPr").Attr("descr"), shape.First("ext").Number("cx")))
			blocks = append(append(blocks, block), r.shape(shape)...)
		case shape.Name == "graphicFrame" && table.Exists():
			blocks = append(blocks, r.table(table))
		case shape.Name == "graphicFrame":
			r.add(&block, unshown(shape))
			blocks = append(blocks, block)
		default:
			blocks = append(blocks, r.shapes(shape)...)
		}
	}
	return blocks
}

func (r *pptxReader) shape(shape ooxml.Node) []Block {
	placeholder := shape.First("ph")
	role := cmp.Or(placeholder.Attr("type"), "obj")
	if role == "sldNum" {
		return nil
	}
	// The layout gives a content placeholder its bullets.
	blocks := r.text(shape.Child("txBody"), placeholder.Exists() && role == "obj")
	for i := range blocks {
		if role == "title" || role == "ctrTitle" {
			blocks[i].Heading = 1
		}
	}
	return blocks
}

func (r *pptxReader) table(tbl ooxml.Node) (block Block) {
	for tr := range tbl.All("tr") {
		var row Row
		r.count()
		for tc := range tr.All("tc") {
			if r.count(); !tc.Is("hMerge") {
				row.Cells = append(row.Cells, Cell{
					Blocks: r.text(tc.Child("txBody"), false), Columns: clamp(tc.Number("gridSpan"), 1, maxMerged), Continued: tc.Is("vMerge"),
				})
			}
		}
		block.Table = append(block.Table, row)
	}
	return block
}

func (r *pptxReader) text(body ooxml.Node, bulleted bool) (blocks []Block) {
	var counts [maxLevel + 1]int
	for p := range body.All("p") {
		properties := p.Child("pPr")
		block := Block{Level: clamp(properties.Number("lvl"), 0, maxLevel)}
		if r.inline(&block, p); block.empty() {
			continue
		}
		clear(counts[block.Level+1:])
		count, numbered := &counts[block.Level], properties.Child("buAutoNum")
		switch {
		case numbered.Exists():
			*count++
			block.Label = autoNumber(numbered.Attr("type"), max(1, numbered.Number("startAt"))+*count-1)
		case properties.Child("buChar").Exists(), !properties.Child("buNone").Exists() && (bulleted || block.Level > 0):
			block.Label, *count = bullet, 0
		default:
			*count = 0
		}
		blocks = append(blocks, block)
	}
	return blocks
}

func (r *pptxReader) inline(to *Block, node ooxml.Node) {
	for _, child := range node.Children {
		switch child.Name {
		case "r", "fld":
			properties := child.Child("rPr")
			address := r.relations.ByID(properties.Child("hlinkClick").Ref("id"))
			r.add(to, Run{Text: child.Child("t").Text, Style: drawnStyle(properties), Link: linkTo(address.Target)})
			if address.External {
				r.spellOut(to, address.Target)
			}
		case "br":
			r.add(to, Run{Text: "\n"})
		case "oMath":
			r.add(to, equation(child))
		default:
			r.inline(to, child)
		}
	}
}

func drawnStyle(properties ooxml.Node) (style Style) {
	baseline, strike := properties.Number("baseline"), properties.Attr("strike")
	for mark, set := range map[Style]bool{
		Bold: properties.Is("b"), Italic: properties.Is("i"), Struck: strike != "" && strike != "noStrike", Raised: baseline > 0, Lowered: baseline < 0,
	} {
		if set {
			style |= mark
		}
	}
	return style
}

// autoNumber follows a scheme such as alphaLcParenR, for "a)".
func autoNumber(scheme string, n int) string {
	formats := map[string]string{"alphaLc": "lowerLetter", "alphaUc": "upperLetter", "romanLc": "lowerRoman", "romanUc": "upperRoman"}
	switch text := numeral(n, formats[scheme[:min(len(scheme), len("alphaLc"))]]); {
	case strings.HasSuffix(scheme, "ParenBoth"):
		return "(" + text + ")"
	case strings.HasSuffix(scheme, "ParenR"):
		return text + ")"
	default:
		return text + "."
	}
}
