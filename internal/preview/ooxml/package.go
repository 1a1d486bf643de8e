// Package ooxml reads the zip of XML parts that xlsx, docx and pptx files are.
package ooxml

import (
	"archive/zip"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"strings"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// Limits on a package.
const (
	MaxUnpackedBytes = 256 << 20
	// maxOutlineBytes bounds a part of which something is kept for each element.
	maxOutlineBytes = 8 << 20
)

// ErrMissing is the error for a part that the package does not hold.
var ErrMissing = errors.New("a part of it is missing")

// Package reads until its context ends, and unpacks at most [MaxUnpackedBytes]
// in all, however often a part is named.
type Package struct {
	ctx   context.Context
	files map[string]*zip.File
	left  int64
}

// Open reads nothing yet.
func Open(ctx context.Context, r *zip.Reader) *Package {
	p := &Package{ctx: ctx, files: map[string]*zip.File{}, left: MaxUnpackedBytes}
	for _, file := range r.File {
		p.files[strings.ToLower(file.Name)] = file
	}
	return p
}

// Size is a part's unpacked size, to which archive/zip holds its content, or 0.
func (p *Package) Size(name string) int64 {
	if file := p.files[strings.ToLower(name)]; file != nil {
		return int64(min(file.UncompressedSize64, MaxUnpackedBytes+1))
	}
	return 0
}

func (p *Package) open(name string) (io.ReadCloser, error) {
	file := p.files[strings.ToLower(name)]
	if file == nil {
		return nil, fmt.Errorf("%w (%.200s)", ErrMissing, name)
	}
	if p.left -= p.Size(name); p.left < 0 {
		return nil, limit.TooBig("unpacked, it is", MaxUnpackedBytes)
	}
	content, err := file.Open()
	if err != nil {
		return nil, damaged(name)
	}
	return content, nil
}

func damaged(name string) error { return fmt.Errorf("%.200s is damaged", name) }

// Bytes reads a part whole. Its [Package.Size] must have been checked.
func (p *Package) Bytes(name string) ([]byte, error) {
	content, err := p.open(name)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	data := make([]byte, p.Size(name))
	if _, err := io.ReadFull(content, data); err != nil {
		return nil, damaged(name)
	}
	return data, nil
}

// Read calls visit with a part whose root element has just started.
func (p *Package) Read(name string, visit func(in *Part, root Element) error) error {
	content, err := p.open(name)
	if err != nil {
		return err
	}
	defer content.Close()
	capped := &limit.Reader{From: content, Err: errTokenTooBig}
	in := &Part{ctx: p.ctx, name: name, capped: capped, decoder: xml.NewDecoder(capped)}
	root, err := in.Seek("")
	if errors.Is(err, io.EOF) {
		return damaged(name)
	} else if err != nil {
		return err
	}
	return visit(in, root)
}

// Outline visits the elements directly under the root of a small part.
func (p *Package) Outline(name string, visit func(*Part, Element) error) error {
	if p.Size(name) > maxOutlineBytes {
		return limit.TooBig(name+" is", maxOutlineBytes)
	}
	return p.Read(name, func(in *Part, _ Element) error {
		return in.Children(func(e Element) error { return visit(in, e) })
	})
}

// Relation leads from a part to another, or to an address outside.
type Relation struct {
	ID string
	// Type is the last word of the type's URI, such as "styles".
	Type string
	// Target is the name of a part, unless it is External.
	Target   string
	External bool
}

// Relations are one part's.
type Relations struct {
	All  []Relation
	byID map[string]int
}

// ByID gives the zero value for an unknown id.
func (r Relations) ByID(id string) Relation {
	if i, ok := r.byID[id]; ok {
		return r.All[i]
	}
	return Relation{}
}

// Part names the first part of a type, or gives "".
func (r Relations) Part(ofType string) string {
	for _, relation := range r.All {
		if relation.Type == ofType && !relation.External {
			return relation.Target
		}
	}
	return ""
}

const maxRelations = 20_000

// Relations gives those of a part, or of the package for "".
func (p *Package) Relations(name string) (Relations, error) {
	dir, base := path.Split(name)
	found := Relations{byID: map[string]int{}}
	err := p.Outline(dir+"_rels/"+base+".rels", func(_ *Part, e Element) error {
		if len(found.All) == maxRelations {
			return limit.TooMany("parts and links", maxRelations)
		}
		r := Relation{e.Attr("Id"), path.Base(e.Attr("Type")), e.Attr("Target"), e.Attr("TargetMode") == "External"}
		if !r.External {
			if !path.IsAbs(r.Target) {
				r.Target = path.Join("/", dir, r.Target)
			}
			r.Target = r.Target[1:]
			if plain, err := url.PathUnescape(r.Target); err == nil && p.Size(r.Target) == 0 {
				r.Target = plain
			}
		}
		found.byID[r.ID], found.All = len(found.All), append(found.All, r)
		return nil
	})
	if errors.Is(err, ErrMissing) {
		err = nil
	}
	return found, err
}

// Main names the part that holds the document, and gives its relations.
func (p *Package) Main(usual string) (name string, relations Relations, err error) {
	if relations, err = p.Relations(""); err != nil {
		return "", relations, err
	}
	if name = relations.Part("officeDocument"); name == "" {
		name = usual
	}
	relations, err = p.Relations(name)
	return name, relations, err
}
