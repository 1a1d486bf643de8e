package table

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// MaxValueBytes is how much is shown of one value of a database or a Parquet file.
const MaxValueBytes = 4 << 10

// ValueBytes is that for a table of so many columns. A very wide row shares its room.
func ValueBytes(columns int) int { return MaxValueBytes / max(1, columns/100) }

// Cell keeps the file's text apart from our words about it.
type Cell struct {
	Text string
	// Remark stands for what is not text, such as NULL, or says that Text is cut.
	Remark string
	// Doubt is set if Text may not be what the writer meant to be seen.
	Doubt Doubt
	// Origin is set for a workbook's cell that is not empty.
	Origin *Origin
}

// Doubt is a warning about a cell, in a few words for the reader.
type Doubt string

// The doubts.
const (
	Uncalculated Doubt = "not calculated"
	Unformatted  Doubt = "stored value"
	OpenQuote    Doubt = "open quote"
)

// Origin is what a workbook holds for a cell.
type Origin struct{ Stored, Formula, Format string }

// Column is a column that the file names.
type Column struct{ Name, Type string }

// Null is the absence of a value.
var Null = Cell{Remark: "NULL"}

// Texts makes plain cells.
func Texts(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

// String shows text, or its first [MaxValueBytes].
func String(text []byte) Cell {
	if len(text) > MaxValueBytes {
		return StringStart(text, int64(len(text)))
	}
	return Cell{Text: Visible(string(text))}
}

// StringStart shows the start of a text of size bytes, and says that it is cut.
func StringStart(start []byte, size int64) Cell {
	text := strings.ToValidUTF8(string(start[:min(len(start), MaxValueBytes)]), string(utf8.RuneError))
	return Cell{Text: Visible(strings.TrimSuffix(text, string(utf8.RuneError))), Remark: "… " + humanize.IBytes(uint64(size)) + " in all"}
}

// Binary shows the first bytes of a value of size bytes.
func Binary(start []byte, size int64) Cell {
	const shown = 16
	cell := Cell{Text: fmt.Sprintf("%x", start[:min(len(start), shown)]), Remark: "binary, " + humanize.IBytes(uint64(size))}
	if size > shown {
		cell.Remark = "… " + cell.Remark
	}
	return cell
}

// Float shows the shortest digits that give the same number of this many bits.
func Float(f float64, bits int) Cell {
	if size := math.Abs(f); size != 0 && !(1e-4 <= size && size < 1e16) {
		return Cell{Text: strconv.FormatFloat(f, 'e', -1, bits)}
	}
	text := strconv.FormatFloat(f, 'f', -1, bits)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return Cell{Text: text}
}

// Visible shows control characters as their pictures, such as ␀, since a browser
// would drop them. Bytes that are not UTF-8 become U+FFFD.
func Visible(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' && r != '\t' && r != '\n' && r != '\r' {
			return '␀' + r
		}
		return r
	}, text)
}
