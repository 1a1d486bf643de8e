package office

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// Document is a page of a docx file. Its parts are paragraphs and rows of tables.
type Document struct {
	Blocks []Block
	Extent
	// Tracked is set if the page has changes that nobody has accepted or rejected.
	Tracked bool
}

type docxReader struct {
	page
	Document
	styles map[string]paragraphStyle
	lists  lists
	seen   int
	// section is a heading that waits for the first block under it.
	section string
	// changed is the tracked change of the row that is being read.
	changed Style
	// noteNumbers are by the kind and id of a note, in the order of first mention.
	noteNumbers map[string]map[string]int
}

// asides follow the body, each under our own heading.
var asides = []struct{ relation, title string }{
	{"footnotes", "Footnotes"}, {"endnotes", "Endnotes"}, {"comments", "Comments"}, {"header", "Headers"}, {"footer", "Footers"},
}

// ReadDocument reads the page that starts at a part, from 1.
func ReadDocument(pkg *ooxml.Package, first int) (*Document, error) {
	name, relations, err := pkg.Main("word/document.xml")
	if err != nil {
		return nil, err
	}
	r := &docxReader{page: page{pkg: pkg}, noteNumbers: map[string]map[string]int{}}
	r.Extent = Extent{First: max(1, first), Total: -1}
	if r.styles, err = readStyles(pkg, relations.Part("styles")); err != nil {
		return nil, err
	}
	if r.lists, err = readLists(pkg, relations.Part("numbering")); err != nil {
		return nil, err
	}
	switch err := r.parts(name, relations); {
	case err == nil:
		r.Total = r.seen
	case errors.Is(err, errPageFull):
		r.Next = r.seen
	case len(r.Blocks) == 0:
		return nil, err
	default:
		r.Cut = err
	}
	return &r.Document, nil
}

func (r *docxReader) parts(body string, relations ooxml.Relations) error {
	r.relations = relations
	err := r.pkg.Read(body, func(in *ooxml.Part, root ooxml.Element) error {
		if root.Name != "document" {
			return errors.New("its content is not what its name says")
		}
		return r.stream(in, "")
	})
	for _, aside := range asides {
		r.section = aside.title
		for _, relation := range relations.All {
			if err != nil || relation.Type != aside.relation {
				continue
			}
			if r.relations, err = r.pkg.Relations(relation.Target); err == nil {
				err = r.pkg.Read(relation.Target, func(in *ooxml.Part, _ ooxml.Element) error { return r.stream(in, "") })
			}
		}
	}
	return err
}

// stream reads the blocks in the element that has just started. The first gets the label.
func (r *docxReader) stream(in *ooxml.Part, label string) error {
	return in.Children(func(e ooxml.Element) error {
		switch e.Name {
		case "p", "altChunk":
			return r.part(in, e, func(node ooxml.Node) {
				blocks := r.blocks(node)
				if label != "" && len(blocks) > 0 {
					blocks[0].Label, label = label, ""
				}
				r.keep(blocks...)
			})
		case "tbl":
			return r.streamRows(in, new(int))
		case "footnote", "endnote", "comment":
			if e.Attr("type") != "" && e.Attr("type") != "normal" { // The rule above the notes.
				return nil
			}
			return r.stream(in, r.noteLabel(e.Name, e.Attr("id"))+strings.TrimRight(fmt.Sprintf(" %.100s", e.Attr("author")), " "))
		case "Fallback":
			return nil
		}
		return r.stream(in, "")
	})
}

// streamRows pages a table by its rows. kept counts those on this page.
func (r *docxReader) streamRows(in *ooxml.Part, kept *int) error {
	return in.Children(func(e ooxml.Element) error {
		if e.Name != "tr" {
			return r.streamRows(in, kept)
		}
		return r.part(in, e, func(node ooxml.Node) {
			row := r.row(node)
			if r.skipping {
				return
			}
			if *kept++; *kept == 1 {
				r.keep(Block{})
			}
			table := &r.Blocks[len(r.Blocks)-1].Table
			*table = append(*table, row)
		})
	})
}

func (r *docxReader) part(in *ooxml.Part, e ooxml.Element, use func(ooxml.Node)) error {
	if r.seen++; r.full() {
		return errPageFull
	}
	r.skipping = r.seen < r.First
	node, err := in.Tree(e)
	if err == nil {
		use(node)
	}
	return err
}

func (r *docxReader) keep(blocks ...Block) {
	if r.skipping || len(blocks) == 0 {
		return
	}
	if r.section != "" {
		r.Blocks, r.section = append(r.Blocks, Block{Section: r.section}), ""
	}
	r.Blocks = append(r.Blocks, blocks...)
}

func (r *docxReader) row(tr ooxml.Node) (row Row) {
	if before := tr.Child("trPr", "gridBefore").Number("val"); before > 0 {
		row.Cells = []Cell{{Columns: min(before, maxMerged)}}
	}
	around := r.changed
	r.changed |= changeOf(tr.Child("trPr"))
	for tc := range tr.All("tc") {
		r.count()
		merge := tc.Child("tcPr", "vMerge")
		row.Cells = append(row.Cells, Cell{
			Blocks: r.blocks(tc), Columns: clamp(tc.Child("tcPr", "gridSpan").Number("val"), 1, maxMerged),
			Continued: merge.Exists() && merge.Attr("val") != "restart",
		})
	}
	r.changed = around
	return row
}

func (r *docxReader) blocks(node ooxml.Node) (blocks []Block) {
	switch node.Name {
	case "p":
		return r.paragraph(node)
	case "altChunk":
		r.count()
		return []Block{{Runs: []Run{{Remark: "Embedded document (not shown)"}}}}
	case "tbl":
		var table Block
		for tr := range node.All("tr") {
			r.count()
			table.Table = append(table.Table, r.row(tr))
		}
		return []Block{table}
	}
	for _, child := range node.Children {
		blocks = append(blocks, r.blocks(child)...)
	}
	return blocks
}

// noteLabel numbers each kind of note by itself.
func (r *docxReader) noteLabel(kind, id string) string {
	const most = 100_000
	if r.noteNumbers[kind] == nil {
		r.noteNumbers[kind] = map[string]int{}
	}
	numbers := r.noteNumbers[kind]
	if id = fmt.Sprintf("%.20s", id); numbers[id] == 0 && len(numbers) < most {
		numbers[id] = len(numbers) + 1
	}
	if kind == "footnote" {
		return fmt.Sprintf("[%d]", numbers[id])
	}
	return fmt.Sprintf("[%s %d]", kind, numbers[id])
}
