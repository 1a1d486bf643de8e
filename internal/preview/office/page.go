package office

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/gabriel-vasile/mimetype"

	"github.com/sandboard/sandboard/internal/preview/ooxml"
)

// A page ends with the part that reaches one of these.
const (
	pageSlides       = 50
	pageRuns         = 20_000
	pageTextBytes    = 1 << 20
	pagePictureBytes = 8 << 20
	pagePictures     = 100
)

// MaxPictureBytes bounds a picture. A page holds at most twice as much.
const MaxPictureBytes = 8 << 20

// Extent says which parts a page holds: slides, or paragraphs and rows of tables.
type Extent struct {
	// First counts from 1. Next is the first part of the next page, or 0.
	First, Next int
	// Total is -1 if the parts were not all counted.
	Total int
	// Cut says why the parts after these cannot be read.
	Cut error
}

// page counts what has been kept, and reads what the two formats have in common.
type page struct {
	pkg *ooxml.Package
	// relations are those of the part that is being read.
	relations ooxml.Relations
	// skipping is set while parts before the page are read, for their numbering.
	skipping                                bool
	runs, textBytes, pictures, pictureBytes int
}

var errPageFull = errors.New("the page is full")

func (p *page) full() bool {
	return p.runs >= pageRuns || p.textBytes >= pageTextBytes || p.pictureBytes >= pagePictureBytes || p.pictures >= pagePictures
}

func (p *page) count(texts ...string) {
	if p.skipping {
		return
	}
	p.runs++
	for _, text := range texts {
		p.textBytes += len(text)
	}
}

func (p *page) add(to *Block, run Run) {
	// One relation can give a long address to every word of a paragraph.
	if p.textBytes > 4*pageTextBytes {
		run.Link = ""
	}
	p.count(run.Text, run.Link, run.Remark)
	to.add(run)
}

func linkTo(address string) string {
	const longest = 8 << 10
	if u, err := url.Parse(address); err == nil && len(address) <= longest && slices.Contains([]string{"http", "https", "mailto"}, u.Scheme) {
		return u.String()
	}
	return ""
}

// spellOut shows an address that is no link of ours, so that it is not lost.
func (p *page) spellOut(to *Block, address string) {
	if address != "" && linkTo(address) == "" {
		p.add(to, Run{Remark: fmt.Sprintf("links to %.300s", address)})
	}
}

// emusPerPixel converts a drawing's unit of length.
const emusPerPixel = 9525

// picture reads the image that a relation names, or says why not.
func (p *page) picture(id, description string, width int) Run {
	relation := p.relations.ByID(id)
	description = description[:min(len(description), 1<<10)]
	left := func(why string) Run {
		return Run{Remark: strings.ToValidUTF8(cmp.Or(description, "Picture"), "") + " (" + why + ")"}
	}
	size := int(p.pkg.Size(relation.Target))
	switch {
	case p.skipping:
		return left("on an earlier page")
	case relation.External:
		return left("not loaded: it is outside the file")
	case size > MaxPictureBytes || p.pictureBytes+size > 2*MaxPictureBytes:
		return left("too large to show")
	case p.pictures >= 2*pagePictures:
		return left("too many to show")
	}
	p.pictures, p.pictureBytes = p.pictures+1, p.pictureBytes+size
	data, err := p.pkg.Bytes(relation.Target)
	if err != nil {
		return left("missing or damaged")
	}
	mediaType := mimetype.Detect(data).String()
	if !slices.Contains([]string{"image/png", "image/apng", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/svg+xml"}, mediaType) {
		return left("in a format that browsers lack")
	}
	return Run{Picture: &Picture{Description: description, MediaType: mediaType, Data: data, Width: max(0, width/emusPerPixel)}}
}

// unshown names a drawing that is neither text nor a picture.
func unshown(drawing ooxml.Node) Run {
	switch uri := drawing.First("graphicData").Attr("uri"); {
	case strings.Contains(uri, "chart"):
		return Run{Remark: "Chart (not shown)"}
	case strings.Contains(uri, "diagram"):
		return Run{Remark: "Diagram (not shown)"}
	}
	return Run{Remark: "Object (not shown)"}
}

// equation gives the symbols in order. Without its layout, a/b would read as ab.
func equation(math ooxml.Node) Run {
	var symbols []string
	for t := range math.All("t") {
		symbols = append(symbols, t.Text)
	}
	return Run{Remark: "Equation, without its layout: " + strings.Join(symbols, " ")}
}
