package ipynb

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"
)

// Output is an image, or else the other forms that one result was saved in.
type Output struct {
	Image                Image
	HTML, Markdown, Text string
	// Error is set for a traceback, and for what went to stderr.
	Error bool
}

// Image holds nothing but the letters of base64.
type Image struct{ MediaType, Base64 string }

// multiline is a string that may be stored as a list of its lines. Any other JSON is read as written.
type multiline string

func (m *multiline) UnmarshalJSON(data []byte) error {
	*m = multiline(joined(data, ""))
	return nil
}

// traceback is a list of lines that have no line ends.
type traceback string

func (t *traceback) UnmarshalJSON(data []byte) error {
	*t = traceback(joined(data, "\n"))
	return nil
}

// joined takes the lines one at a time: as a slice, short ones would take many times their size.
func joined(data []byte, separator string) (text string) {
	if json.Unmarshal(data, &text) == nil {
		return text
	}
	var out strings.Builder
	lines := json.NewDecoder(bytes.NewReader(data))
	if start, _ := lines.Token(); start != json.Delim('[') {
		return string(data)
	}
	for lines.More() {
		if lines.Decode(&text) != nil {
			return string(data)
		}
		out.WriteString(text)
		out.WriteString(separator)
	}
	return out.String()
}

// bundle holds one result in several media types.
type bundle struct {
	SVG      multiline       `json:"image/svg+xml"`
	PNG      multiline       `json:"image/png"`
	JPEG     multiline       `json:"image/jpeg"`
	GIF      multiline       `json:"image/gif"`
	WebP     multiline       `json:"image/webp"`
	HTML     multiline       `json:"text/html"`
	Markdown multiline       `json:"text/markdown"`
	TeX      multiline       `json:"text/latex"`
	JSON     json.RawMessage `json:"application/json"`
	Plain    multiline       `json:"text/plain"`
}

func (b bundle) image() Image {
	if b.SVG != "" {
		return Image{"image/svg+xml", base64.StdEncoding.EncodeToString([]byte(b.SVG))}
	}
	for _, image := range []Image{{"image/png", string(b.PNG)}, {"image/jpeg", string(b.JPEG)}, {"image/gif", string(b.GIF)}, {"image/webp", string(b.WebP)}} {
		image.Base64 = strings.ReplaceAll(strings.TrimSpace(image.Base64), "\n", "")
		if image.Base64 != "" && strings.Trim(image.Base64, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=") == "" {
			return image
		}
	}
	return Image{}
}

type savedOutput struct {
	Name      string
	Text      multiline
	Data      bundle
	Error     string `json:"ename"`
	Value     string `json:"evalue"`
	Traceback traceback
}

func (s savedOutput) output() Output {
	if image := s.Data.image(); image.Base64 != "" {
		return Output{Image: image}
	}
	if s.Error != "" || s.Traceback != "" {
		text := string(s.Traceback)
		if !strings.Contains(text, s.Error) || !strings.Contains(text, s.Value) {
			text += s.Error + ": " + s.Value
		}
		return Output{Text: text, Error: true}
	}
	// Beside JSON or TeX, the plain form is often only the name of an object.
	text := cmp.Or(s.Text, multiline(s.Data.JSON), s.Data.Plain, s.Data.TeX)
	if s.Data.TeX != "" && strings.HasPrefix(string(text), "<IPython.") {
		text = s.Data.TeX
	}
	return Output{HTML: string(s.Data.HTML), Markdown: string(s.Data.Markdown), Text: string(text), Error: s.Name == "stderr"}
}
