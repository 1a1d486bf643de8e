package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/charmbracelet/x/ansi"

	"github.com/sandboard/sandboard/internal/client"
)

// drivesTerminal covers C0, C1, and the marks that reorder text.
func drivesTerminal(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
}

// Inert spells out each character with which text could drive a terminal.
func Inert(text string) string {
	var b strings.Builder
	for _, r := range text {
		if drivesTerminal(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// oneLine also keeps text from passing for another row or column.
func oneLine(text string) string { return Inert(strings.Join(strings.Fields(text), " ")) }

// printJSON is still the same JSON after [Inert], whose escapes are JSON's own.
func printJSON[T any](out io.Writer, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(out, Inert(string(text)))
	}
	return err
}

// table describes how a list is shown to people.
type table[T any] struct {
	heading []string
	row     func(T) []string
	empty   string
}

func (t table[T]) print(to Streams, list client.List[T], asJSON bool) error {
	if asJSON {
		return printJSON(to.Out, list)
	}
	if len(list.Items) == 0 {
		to.note("%s", t.empty)
		return nil
	}
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, strings.Join(t.heading, "\t"))
	for _, item := range list.Items {
		cells := t.row(item.Value)
		for i, cell := range cells {
			cells[i] = cmp.Or(oneLine(cell), "-")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	width := terminalWidth(to.Out)
	for line := range strings.SplitSeq(strings.TrimSuffix(aligned.String(), "\n"), "\n") {
		if width >= narrowest {
			line = ansi.Truncate(line, width, "…")
		}
		if _, err := fmt.Fprintln(to.Out, line); err != nil {
			return err
		}
	}
	if list.Next != nil {
		to.note("There are more. Narrow the search, or raise --limit.")
	}
	if list.Partial {
		to.note("Only the newest were searched. Use a longer word.")
	}
	return nil
}

// narrowest is the width below which a row wraps, since cutting it would leave too little.
const narrowest = 100
