package db

import (
	"encoding/json"
	"strings"

	"github.com/sandboard/sandboard/internal/fleet"
)

// redaction takes names out of one column's value, and counts what it finds there.
type redaction struct {
	names                   fleet.Names
	replaced, fixed, unsure int
}

func (r *redaction) column(kind textKind, value string) string {
	switch kind {
	case proseText:
		return r.prose(value)
	case labelsText, recordText:
		return r.json(kind, value)
	case verbatimText:
		r.verbatim(value)
	case userText:
		if r.names.Has(value) {
			r.replaced++
			return ""
		}
	case actorText:
		if r.names.Has(value) {
			r.fixed++
		}
	}
	return value
}

func (r *redaction) prose(text string) string {
	text, found := r.names.Redact(text)
	r.replaced += found.Whole
	r.unsure += found.Unsure
	return text
}

func (r *redaction) verbatim(text string) {
	_, found := r.names.Redact(text)
	r.fixed += found.Whole
	r.unsure += found.Unsure
}

// json returns the value byte for byte, unless a name in it is replaced.
func (r *redaction) json(kind textKind, value string) string {
	var decoded any
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	if decoder.Decode(&decoded) != nil {
		r.verbatim(value)
		return value
	}
	encoded, err := json.Marshal(r.jsonValue(kind, "", decoded))
	if err != nil || r.replaced == 0 {
		return value
	}
	return string(encoded)
}

func (r *redaction) jsonValue(kind textKind, field string, value any) any {
	switch value := value.(type) {
	case string:
		if kind == labelsText || field == "reason" {
			return r.prose(value)
		}
		if field == "user" {
			return r.column(userText, value)
		}
		r.verbatim(value)
	case []any:
		for i, element := range value {
			value[i] = r.jsonValue(kind, field, element)
		}
	case map[string]any:
		// An erasure's own lists of mentions are Sandboard's words.
		for name, member := range value {
			if kind == labelsText {
				r.verbatim(name)
			} else if name == "expected" || name == "mentions" {
				continue
			}
			value[name] = r.jsonValue(kind, name, member)
		}
	}
	return value
}
