// Package office reads what a docx or pptx file says, a page at a time. It keeps
// text, structure and pictures, and no layout.
package office

import "strings"

// Block is a paragraph or a table.
type Block struct {
	Runs []Run
	// Heading is a level from 1, or 0.
	Heading int
	// Label is the bullet or number of a list's item, and Level its depth from 0.
	Label string
	Level int
	Table []Row
	// Section is our own heading for what follows, such as "Footnotes".
	Section string
}

// Row is a row of a table.
type Row struct{ Cells []Cell }

// Cell is a cell of a table. One that is merged into the cell above it is Continued.
type Cell struct {
	Blocks    []Block
	Columns   int
	Continued bool
}

// Run is text of one style, a picture, or a remark.
type Run struct {
	Text    string
	Style   Style
	Picture *Picture
	// Link is an http, https or mailto address.
	Link string
	// Remark is our word for what is not shown, such as a chart.
	Remark string
}

// Style is a set of the marks that can change what text means.
type Style uint8

// The styles. The last two are tracked changes.
const (
	Bold Style = 1 << iota
	Italic
	Struck
	Raised
	Lowered
	Inserted
	Deleted
)

// Picture is an image that a browser can show.
type Picture struct {
	Description, MediaType string
	Data                   []byte
	// Width is in CSS pixels, or 0.
	Width int
}

// Slide is one slide of a presentation.
type Slide struct {
	Number                  int
	Hidden                  bool
	Blocks, Notes, Comments []Block
}

func (b Block) empty() bool {
	for _, run := range b.Runs {
		if strings.TrimSpace(run.Text) != "" || run.Picture != nil || run.Remark != "" {
			return false
		}
	}
	return len(b.Table) == 0
}

// add joins text to the run before it if they look alike: Word splits words at will.
func (b *Block) add(run Run) {
	const short = 1 << 10 // Joining copies, so it stops before that gets costly.
	if n := len(b.Runs); n > 0 && run.Text != "" {
		if last := &b.Runs[n-1]; last.Text != "" && len(last.Text) < short && last.Style == run.Style && last.Link == run.Link {
			last.Text += run.Text
			return
		}
	}
	b.Runs = append(b.Runs, run)
}

const (
	bullet    = "•"
	maxLevel  = 8
	maxMerged = 100
)

func clamp(n, least, most int) int { return min(max(n, least), most) }
