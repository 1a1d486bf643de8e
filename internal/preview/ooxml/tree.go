package ooxml

import (
	"iter"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// Limits on what is read at once: a paragraph, a row of a table or a slide.
const (
	maxNesting   = 100
	maxTreeBytes = 16 << 20
	// markBytes is about what an element or an attribute takes in memory.
	markBytes = 96
	// textCopies allows for text being read, joined and escaped.
	textCopies = 4
)

var (
	errTooDeep    = limit.TooMany("levels of nesting", maxNesting)
	errTreeTooBig = limit.TooBig("in memory, one paragraph, row or slide is", maxTreeBytes)
)

// Node is an element with all that is in it. The zero value stands for one that is missing.
type Node struct {
	Element
	Children []Node
	// Text is set for the elements that hold it.
	Text string
}

// Tree reads the element that has just started. It leaves out drawn outlines,
// which are large and hold no text, and the second copy of alternate content.
func (p *Part) Tree(e Element) (Node, error) {
	left := maxTreeBytes
	return p.tree(e, &left)
}

func (p *Part) tree(e Element, left *int) (node Node, err error) {
	node.Element = e
	if e.Name == "t" || e.Name == "delText" || e.Name == "instrText" || e.Name == "text" {
		node.Text, err = p.Text()
	} else {
		err = p.Children(func(e Element) error {
			if e.Name == "custGeom" || e.Name == "Fallback" || e.Name == "extLst" {
				return nil
			}
			child, err := p.tree(e, left)
			node.Children = append(node.Children, child)
			return err
		})
	}
	*left -= 2*markBytes + len(e.Name) + textCopies*len(node.Text)
	for _, attr := range e.attrs {
		*left -= markBytes + len(attr.Name.Space) + len(attr.Name.Local) + len(attr.Value)
	}
	if err == nil && *left < 0 {
		err = errTreeTooBig
	}
	return node, err
}

// Exists reports whether the node is not missing.
func (n Node) Exists() bool { return n.Name != "" }

// Child follows the first child of each name in turn.
func (n Node) Child(path ...string) Node {
	if len(path) == 0 {
		return n
	}
	for _, child := range n.Children {
		if child.Name == path[0] {
			return child.Child(path[1:]...)
		}
	}
	return Node{}
}

// All yields the elements of a name at any depth, but not those inside them.
func (n Node) All(name string) iter.Seq[Node] {
	return func(yield func(Node) bool) { n.each(name, yield) }
}

func (n Node) each(name string, yield func(Node) bool) bool {
	for _, child := range n.Children {
		if child.Name == name && !yield(child) || child.Name != name && !child.each(name, yield) {
			return false
		}
	}
	return true
}

// First gives the first of [Node.All].
func (n Node) First(name string) Node {
	for found := range n.All(name) {
		return found
	}
	return Node{}
}
