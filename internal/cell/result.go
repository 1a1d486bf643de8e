package cell

import (
	"encoding/json"
	"strings"
)

// Result is one value that a cell shows, in each format that it has. The fields are those of E2B's clients.
type Result struct {
	IsMain     bool            `json:"is_main_result" doc:"It is the last expression's value, and not a display."`
	Text       *string         `json:"text,omitempty"`
	HTML       string          `json:"html,omitempty"`
	Markdown   string          `json:"markdown,omitempty"`
	SVG        string          `json:"svg,omitempty"`
	LaTeX      string          `json:"latex,omitempty"`
	JavaScript string          `json:"javascript,omitempty"`
	PNG        string          `json:"png,omitempty" doc:"In base64, as are jpeg and pdf."`
	JPEG       string          `json:"jpeg,omitempty"`
	PDF        string          `json:"pdf,omitempty"`
	JSON       json.RawMessage `json:"json,omitempty"`
	Data       json.RawMessage `json:"data,omitempty" doc:"A table: each column's name, with its values."`
	Chart      json.RawMessage `json:"chart,omitempty" doc:"What a matplotlib figure shows."`
	// Extra has the other media types.
	Extra map[string]json.RawMessage `json:"extra,omitempty"`
}

// Error is what a cell failed with.
type Error struct {
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// bundle is a value by media type, as Jupyter has it.
type bundle map[string]json.RawMessage

// The media types that only our kernels give.
const (
	dataType   = "e2b/data"
	chartType  = "e2b/chart"
	figureType = "sandboard/figure"
)

func (r *Result) texts() map[string]*string {
	return map[string]*string{
		"text/html":              &r.HTML,
		"text/markdown":          &r.Markdown,
		"image/svg+xml":          &r.SVG,
		"text/latex":             &r.LaTeX,
		"application/javascript": &r.JavaScript,
		"image/png":              &r.PNG,
		"image/jpeg":             &r.JPEG,
		"application/pdf":        &r.PDF,
	}
}

// take puts each of a bundle's formats in its field. One of the wrong type is left out.
func (r *Result) take(formats bundle) {
	texts := r.texts()
	for mediaType, value := range formats {
		switch {
		case texts[mediaType] != nil:
			_ = json.Unmarshal(value, texts[mediaType])
		case mediaType == "text/plain":
			var text string
			_ = json.Unmarshal(value, &text)
			r.Text = new(unquoted(text))
		case mediaType == "application/json":
			r.JSON = value
		case mediaType == dataType:
			r.Data = value
		case mediaType == chartType:
			r.Chart = value
		case mediaType == figureType:
			r.Chart = chartOf(value)
		case r.Extra == nil:
			r.Extra = map[string]json.RawMessage{mediaType: value}
		default:
			r.Extra[mediaType] = value
		}
	}
	r.PNG = strings.TrimSpace(r.PNG)
	r.JPEG = strings.TrimSpace(r.JPEG)
}

// unquoted shows a string as itself, as E2B's clients expect.
func unquoted(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '\'' || text[0] == '"') {
		return text[1 : n-1]
	}
	return text
}
