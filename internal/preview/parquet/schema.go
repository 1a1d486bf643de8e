package parquet

import (
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/sandboard/sandboard/internal/preview/limit"
	"github.com/sandboard/sandboard/internal/preview/table"
)

// field is a node of the schema.
type field struct {
	format.SchemaElement
	children []*field
	// leaves are the stored columns at or below it, and index is a leaf's own place.
	leaves []*field
	index  int
	// A value reaches this field if its definition level is at least defined.
	// It repeats this field if its repetition level is repeats.
	defined, repeats int
	// scalar is set for a leaf.
	scalar scalar
}

func (f *File) readSchema(elements []format.SchemaElement) error {
	if len(elements) < 2 {
		return errDamaged
	}
	root := &field{SchemaElement: elements[0]}
	_, err := f.readChildren(root, elements[1:], 0)
	f.fields = root.children
	return err
}

// readChildren returns the elements that come after them.
func (f *File) readChildren(
	parent *field, elements []format.SchemaElement, depth int,
) (rest []format.SchemaElement, err error) {
	if depth > maxNesting {
		return nil, limit.TooMany("levels of nesting", maxNesting)
	}
	first := len(f.leaves)
	for range parent.NumChildren.V {
		if len(elements) == 0 {
			return nil, errDamaged
		}
		child := &field{SchemaElement: elements[0], defined: parent.defined, repeats: parent.repeats}
		elements = elements[1:]
		child.Name = table.Visible(fmt.Sprintf("%.200s", child.Name))
		if child.RepetitionType.V != format.Required {
			child.defined++
		}
		if child.repeated() {
			child.repeats++
		}
		if child.NumChildren.V > 0 {
			elements, err = f.readChildren(child, elements, depth+1)
		} else {
			child.scalar, err = scalarOf(child.SchemaElement)
			child.index = len(f.leaves)
			child.leaves = []*field{child}
			f.leaves = append(f.leaves, child)
		}
		if err != nil {
			return nil, err
		}
		parent.children = append(parent.children, child)
		if len(f.leaves) > table.MaxColumns {
			return nil, table.ErrTooWide
		}
	}
	parent.leaves = f.leaves[first:]
	if len(parent.leaves) == 0 {
		return nil, errDamaged
	}
	return elements, nil
}

func (f *field) repeated() bool { return f.RepetitionType.V == format.Repeated }

func (f *field) converted(to deprecated.ConvertedType) bool {
	return f.ConvertedType.Valid && f.ConvertedType.V == to
}

// wraps reports whether the field is only the outside of a list or a map.
func (f *field) wraps() bool {
	_, list := f.LogicalType.Value.(*format.ListType)
	return len(f.children) == 1 && f.children[0].repeated() && (list || f.converted(deprecated.List) || f.isMap())
}

func (f *field) isMap() bool {
	_, logical := f.LogicalType.Value.(*format.MapType)
	marked := logical || f.converted(deprecated.Map) || f.converted(deprecated.MapKeyValue)
	return marked && len(f.children) == 1 && f.children[0].repeated() && len(f.children[0].children) == 2
}

// item is the field inside a list's repeated one, or nil in the older layouts that have none.
func (f *field) item() *field {
	if inner := f.children[0]; len(inner.children) == 1 && inner.Name != "array" && inner.Name != f.Name+"_tuple" {
		return inner.children[0]
	}
	return nil
}

// typeName is such as list<struct<id: int64>>.
func (f *field) typeName() string {
	if f.repeated() {
		return "list<" + f.oneTypeName() + ">"
	}
	return f.oneTypeName()
}

func (f *field) oneTypeName() string {
	switch {
	case f.children == nil:
		return f.scalar.name
	case f.isMap():
		pair := f.children[0].children
		return "map<" + pair[0].typeName() + ", " + pair[1].typeName() + ">"
	case f.wraps() && f.item() != nil:
		return "list<" + f.item().typeName() + ">"
	case f.wraps():
		return f.children[0].typeName()
	}
	var parts []string
	for _, child := range f.children {
		parts = append(parts, child.Name+": "+child.typeName())
	}
	return "struct<" + strings.Join(parts, ", ") + ">"
}

// Schema lists the columns, one a line.
func (f *File) Schema() string {
	var lines []string
	for _, field := range f.fields {
		line := field.Name + ": " + field.typeName()
		if field.RepetitionType.V == format.Required {
			line += " not null"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
