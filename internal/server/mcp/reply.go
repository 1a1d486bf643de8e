package mcp

import (
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// A model's context is small, so every reply is bounded.
const (
	// maxText bounds one stream, result, diff or page of a file.
	maxText   = 32 << 10
	maxImage  = 3 << 20
	maxImages = 8
	// maxItems bounds a folder's entries, and maxRows any other list.
	maxItems = 500
	maxRows  = 20
)

// reply is lines of text, and then any images.
type reply struct {
	lines  []string
	images []sdk.Content
	failed bool
}

func (r *reply) say(format string, args ...any) {
	r.lines = append(r.lines, fmt.Sprintf(format, args...))
}

// quote adds a sandbox's text under a heading, unless it is empty.
func (r *reply) quote(heading, text string) {
	if text != "" {
		r.say("%s:\n%s", heading, strings.TrimSuffix(clip(text, maxText), "\n"))
	}
}

func (r *reply) show(image []byte, mediaType string) {
	if len(image) > maxImage || len(r.images) == maxImages {
		r.say("[Cut: an image was left out. The limits are %d images, of %d MiB each.]", maxImages, maxImage>>20)
		return
	}
	r.images = append(r.images, &sdk.ImageContent{Data: image, MIMEType: mediaType})
}

func (r *reply) result() *sdk.CallToolResult {
	text := &sdk.TextContent{Text: strings.ToValidUTF8(strings.Join(r.lines, "\n"), "\uFFFD")}
	return &sdk.CallToolResult{Content: append([]sdk.Content{text}, r.images...), IsError: r.failed}
}

// clip keeps both ends, since an error is usually last.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return text[:limit/2] + "\n[Cut: the middle was left out, as it is too long.]\n" + text[len(text)-limit/2:]
}

// oneLine keeps a customer's words from passing for further lines of a list.
func oneLine(text string) string {
	const longest = 300
	words := []rune(strings.Join(strings.Fields(text), " "))
	if len(words) > longest {
		return string(words[:longest]) + " [cut]"
	}
	return string(words)
}

func (r *reply) sayIfMore(cursor string) {
	if cursor != "" {
		r.say("[Cut: there are more. Call again with cursor %q.]", cursor)
	}
}
