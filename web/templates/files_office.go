package templates

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"iter"
	"slices"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/preview/office"
)

// outline puts a document's headings below the page's own, with no level skipped.
type outline struct{ base, last int }

func newOutline(base int) *outline { return &outline{base, base} }

func (o *outline) next(level int) int {
	o.last = min(o.base+level, o.last+1, 6)
	return o.last
}

func isItem(block office.Block) bool {
	return block.Label != "" && block.Heading == 0 && block.Table == nil
}

// listsTogether yields each list's items at once, and other blocks singly.
func listsTogether(blocks []office.Block) iter.Seq[[]office.Block] {
	return func(yield func([]office.Block) bool) {
		for len(blocks) > 0 {
			n := 1
			for n < len(blocks) && isItem(blocks[0]) && isItem(blocks[n]) {
				n++
			}
			if !yield(blocks[:n]) {
				return
			}
			blocks = blocks[n:]
		}
	}
}

var styleTags = []struct {
	style office.Style
	tag   string
}{
	{office.Inserted, "ins"}, {office.Deleted, "del"}, {office.Bold, "b"}, {office.Italic, "i"},
	{office.Struck, "s"}, {office.Raised, "sup"}, {office.Lowered, "sub"},
}

// markup leaves a failure to write to its flush.
func markup(write func(w *bufio.Writer)) templ.Component {
	return templ.ComponentFunc(func(_ context.Context, to io.Writer) error {
		w := bufio.NewWriterSize(to, 512)
		write(w)
		return w.Flush()
	})
}

// runs is not a template, which would put white space between them, and copy each picture.
func runs(all []office.Run) templ.Component {
	return markup(func(w *bufio.Writer) {
		for _, run := range all {
			switch {
			case run.Picture != nil:
				writePicture(w, run.Picture)
			case run.Remark != "":
				fmt.Fprintf(w, `<span class="not-loaded">%s</span>`, html.EscapeString(run.Remark))
			case run.Link != "":
				fmt.Fprintf(w, `<a href="%s" title="%[1]s" rel="noopener noreferrer nofollow" target="_blank">%s</a>`, html.EscapeString(run.Link), styled(run))
			default:
				fmt.Fprint(w, styled(run))
			}
		}
	})
}

func styled(run office.Run) string {
	text := html.EscapeString(run.Text)
	for _, mark := range slices.Backward(styleTags) {
		if run.Style&mark.style != 0 {
			text = "<" + mark.tag + ">" + text + "</" + mark.tag + ">"
		}
	}
	return text
}

func writePicture(w *bufio.Writer, picture *office.Picture) {
	fmt.Fprintf(w, `<img alt="%s"`, html.EscapeString(pick(picture.Description == "", "A picture", picture.Description)))
	if picture.Width > 0 {
		fmt.Fprintf(w, ` width="%d"`, picture.Width)
	}
	fmt.Fprintf(w, ` src="data:%s;base64,`, picture.MediaType)
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	_, _ = encoder.Write(picture.Data)
	_ = encoder.Close()
	fmt.Fprint(w, `">`)
}
