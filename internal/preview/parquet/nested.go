package parquet

import (
	"strconv"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/table"
)

// nested puts one row's lists, maps and structs together again from their stored
// columns, and writes them much as JSON.
type nested struct {
	// leaves hold what has yet to be written, from the file's leaf number first.
	leaves []stored
	first  int
	out    strings.Builder
	cut    bool
}

func (n *nested) cell(f *field) table.Cell {
	switch e, _ := n.peek(f); {
	case !f.repeated() && e.defined < f.defined:
		return table.Null
	case !f.repeated() && f.children == nil:
		return table.Cell{Text: e.text, Remark: e.remark}
	}
	n.value(f)
	if n.cut {
		return table.Cell{Text: n.out.String(), Remark: "… and more"}
	}
	return table.Cell{Text: n.out.String()}
}

func (n *nested) peek(f *field) (entry, bool) {
	leaf := n.leaves[f.leaves[0].index-n.first]
	if len(leaf.entries) == 0 {
		n.cut = n.cut || leaf.cut
		return entry{}, false
	}
	return leaf.entries[0], true
}

// pass drops the entry that each column under a field has for it.
func (n *nested) pass(f *field) {
	for _, under := range f.leaves {
		if leaf := &n.leaves[under.index-n.first]; len(leaf.entries) > 0 {
			leaf.entries = leaf.entries[1:]
		}
	}
}

func (n *nested) write(text string) {
	n.cut = n.cut || n.out.Len() > table.MaxValueBytes
	if !n.cut {
		n.out.WriteString(text)
	}
}

func (n *nested) value(f *field) {
	switch e, ok := n.peek(f); {
	case !ok:
		n.cut = true
	case f.repeated():
		n.each(f, "[", "]", func() { n.one(f) })
	case e.defined < f.defined:
		n.pass(f)
		n.write("null")
	default:
		n.one(f)
	}
}

// each writes the repetitions of a field.
func (n *nested) each(f *field, open, end string, write func()) {
	n.write(open)
	if e, _ := n.peek(f); e.defined < f.defined {
		n.pass(f)
	} else {
		for write(); !n.cut; write() {
			if e, ok := n.peek(f); !ok || e.repetition < f.repeats {
				break
			}
			n.write(", ")
		}
	}
	n.write(end)
}

// one writes a field that is there.
func (n *nested) one(f *field) {
	switch {
	case f.children == nil:
		e, _ := n.peek(f)
		n.pass(f)
		if f.scalar.quoted {
			e.text = strconv.Quote(e.text)
		}
		n.write(e.text)
		if e.remark != "" {
			n.write(" (" + e.remark + ")")
		}
	case f.isMap():
		pair := f.children[0]
		n.each(pair, "{", "}", func() {
			n.value(pair.children[0])
			n.write(": ")
			n.value(pair.children[1])
		})
	case f.wraps() && f.item() != nil:
		n.each(f.children[0], "[", "]", func() { n.value(f.item()) })
	case f.wraps():
		n.value(f.children[0])
	default:
		separator := "{"
		for _, child := range f.children {
			n.write(separator + strconv.Quote(child.Name) + ": ")
			n.value(child)
			separator = ", "
		}
		n.write("}")
	}
}
