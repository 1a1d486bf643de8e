package ooxml

import (
	"context"
	"encoding/xml"
	"errors"
	"io"
	"strconv"

	"github.com/sandboard/sandboard/internal/preview/limit"
)

// MaxValueBytes bounds a tag or a run of text. A cell holds at most 32,767 characters.
const MaxValueBytes = 512 << 10

var errTokenTooBig = limit.TooBig("a single value in it is", MaxValueBytes)

// Part streams one XML file. It holds one token at a time, however large or deep
// the file is.
type Part struct {
	ctx     context.Context
	name    string
	capped  *limit.Reader
	decoder *xml.Decoder
	depth   int
}

// next gives [io.EOF] only at the end of a whole document.
func (p *Part) next() (xml.Token, error) {
	if err := p.ctx.Err(); err != nil {
		return nil, err
	}
	p.capped.Left = MaxValueBytes
	token, err := p.decoder.RawToken()
	switch token.(type) {
	case xml.StartElement:
		p.depth++
	case xml.EndElement:
		p.depth--
	}
	switch {
	case err == nil, errors.Is(err, errTokenTooBig), errors.Is(err, io.EOF) && p.depth == 0:
		return token, err
	default:
		return nil, damaged(p.name)
	}
}

// Element is a start tag. Its Name has no prefix.
type Element struct {
	Name  string
	attrs []xml.Attr
}

func elementOf(start xml.StartElement) Element { return Element{start.Name.Local, start.Attr} }

// Attr gives an attribute's value, whatever its prefix.
func (e Element) Attr(name string) string {
	for _, attr := range e.attrs {
		if attr.Name.Local == name {
			return attr.Value
		}
	}
	return ""
}

// Ref gives the id of a relation. Its attribute has a prefix, unlike an element's own id.
func (e Element) Ref(name string) string {
	for _, attr := range e.attrs {
		if attr.Name.Local == name && attr.Name.Space != "" {
			return attr.Value
		}
	}
	return ""
}

// Number is 0 for an attribute that is missing or not a number.
func (e Element) Number(name string) int {
	n, _ := strconv.ParseInt(e.Attr(name), 10, 32)
	return int(n)
}

// Is reports whether an attribute is true.
func (e Element) Is(name string) bool { return e.Attr(name) == "1" || e.Attr(name) == "true" }

// Seek goes to the next element of this name, or of any for "".
func (p *Part) Seek(name string) (Element, error) {
	for {
		token, err := p.next()
		if err != nil {
			return Element{}, err
		}
		if start, ok := token.(xml.StartElement); ok && (start.Name.Local == name || name == "") {
			return elementOf(start), nil
		}
	}
}

// Children visits each element directly inside the one that has just started,
// and reads to that one's end.
func (p *Part) Children(visit func(Element) error) error {
	if p.depth > maxNesting {
		return errTooDeep
	}
	for depth := p.depth; p.depth >= depth; {
		token, err := p.next()
		if errors.Is(err, io.EOF) {
			return damaged(p.name)
		}
		if start, ok := token.(xml.StartElement); ok && p.depth == depth+1 {
			err = visit(elementOf(start))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Text reads the text inside the element that has just started.
func (p *Part) Text() (string, error) {
	var text []byte
	for depth := p.depth; p.depth >= depth; {
		token, err := p.next()
		if err != nil {
			return "", err
		}
		if data, ok := token.(xml.CharData); ok {
			if text = append(text, data...); len(text) > MaxValueBytes {
				return "", errTokenTooBig
			}
		}
	}
	return string(text), nil
}
