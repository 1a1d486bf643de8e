package diff

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Hunk is a run of changed lines, with a few unchanged ones around it.
type Hunk []Line

// Line is one line of a hunk. Its number is zero in a version that lacks it.
type Line struct {
	Before, After int
	// Text has no line feed, and Unended says that the file had none there.
	Text    string
	Unended bool
	// Excerpt stands for a Text that is longer than [LongLine]. Only [File.First] sets it.
	Excerpt []Piece
}

func (f *File) add(from *udiff.Hunk) {
	// Counted here, because the library's number for the new version can be off.
	before := from.FromLine
	after := before + f.Added - f.Removed
	hunk := make(Hunk, len(from.Lines))
	for i, line := range from.Lines {
		text, ended := strings.CutSuffix(line.Content, "\n")
		hunk[i] = Line{Text: text, Unended: !ended}
		if line.Kind == udiff.Insert {
			f.Added++
		} else {
			hunk[i].Before, before = before, before+1
		}
		if line.Kind == udiff.Delete {
			f.Removed++
		} else {
			hunk[i].After, after = after, after+1
		}
	}
	f.Hunks = append(f.Hunks, hunk)
}

// Lines counts the lines of all hunks.
func (f File) Lines() (n int) {
	for _, hunk := range f.Hunks {
		n += len(hunk)
	}
	return n
}

// First returns the hunks as a page shows them, cut after a number of lines.
func (f File) First(lines int) (hunks []Hunk) {
	for _, hunk := range f.Hunks {
		if lines > 0 {
			hunks, lines = append(hunks, hunk.withExcerpts(lines)), lines-len(hunk)
		}
	}
	return hunks
}

// Row is a line of each version, side by side. Either may be zero.
type Row struct{ Left, Right Line }

// Rows sets each removed line beside the one that was added in its place.
func (h Hunk) Rows() (rows []Row) {
	left, right := 0, 0
	for _, line := range h {
		if line.Before > 0 && line.After > 0 {
			left, right = len(rows), len(rows)
		}
		if line.Before > 0 && left == len(rows) || line.Before == 0 && right == len(rows) {
			rows = append(rows, Row{})
		}
		if line.Before > 0 {
			rows[left].Left, left = line, left+1
		}
		if line.After > 0 {
			rows[right].Right, right = line, right+1
		}
	}
	return rows
}
