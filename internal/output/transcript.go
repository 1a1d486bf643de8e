package output

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxStyle bounds the colour codes that are carried from one character to the next.
	maxStyle = 120
	// copiesPerByte bounds what is copied of redrawn lines, in relation to what was printed.
	copiesPerByte = 4
)

// controls matches all that a terminal would not print: a control sequence, a whole control string
// such as a title or a link, any other escape, and the characters that move the cursor.
var controls = regexp.MustCompile(
	`\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]_P^X][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]?|[\n\r\x08]`,
)

var colourCode = regexp.MustCompile(`^[0-9;]*$`)

// transcript is a terminal that prints on paper. Where a screen would erase or overwrite text, it
// keeps the line as it was, and goes on below. Only a progress line, which is drawn again with the
// same words, is reduced to its last state.
type transcript struct {
	paper strings.Builder
	line  []cell
	x     int
	style string
	// replaced is the line's last state before it was drawn over. It is not on the paper yet.
	replaced []cell
	// budget is how many more cells may be copied or filled in.
	budget int
	// folded counts the states of progress lines that were left out.
	folded int
}

type cell struct {
	char  rune
	style string
	// copied means that an earlier state of the line has it, so nothing is lost with it.
	copied bool
}

func (c cell) wouldBeLost() bool { return !c.copied && !unicode.IsSpace(c.char) }

// transcribe returns text that holds no control but line feeds and colours.
func transcribe(text string) (plain string, folded int) {
	t := transcript{budget: copiesPerByte*len(text) + screenCols*100}
	for text != "" {
		at := controls.FindStringIndex(text)
		if at == nil {
			at = []int{len(text), len(text)}
		}
		t.print([]rune(text[:at[0]]))
		t.control(text[at[0]:at[1]])
		text = text[at[1]:]
	}
	t.leaveLine()
	return t.paper.String(), t.folded
}

func (t *transcript) control(code string) {
	switch code {
	case "\n":
		if !t.leaveLine() {
			t.paper.WriteByte('\n')
		}
	case "\r":
		t.x = 0
	case "\b":
		t.x = max(t.x-1, 0)
	case "\x1bc", "\x1bD", "\x1bE", "\x1bM", "\x1b8":
		t.leaveLine()
	default:
		if sequence, ok := strings.CutPrefix(code, "\x1b["); ok && sequence != "" {
			t.sequence(sequence[:len(sequence)-1], sequence[len(sequence)-1])
		}
	}
}

func (t *transcript) sequence(parameters string, final byte) {
	first, second, _ := strings.Cut(parameters, ";")
	switch final {
	case 'm':
		t.colour(parameters)
	case 'C':
		t.x = max(t.x, min(t.x+count(first), screenCols))
	case 'D':
		t.x = max(t.x-count(first), 0)
	case 'G':
		t.x = count(first) - 1
	case 'K':
		t.erase(first)
	case 'J':
		if first == "" || first == "0" {
			t.erase(first)
		} else {
			t.leaveLine()
		}
	case 'H', 'f':
		t.leaveLine()
		t.x = count(second) - 1
	case 'A', 'B', 'E', 'F', 'd', 'u':
		t.leaveLine()
	}
}

// count reads a distance or a column, which is 1 unless it is given.
func count(parameter string) int {
	n, _ := strconv.Atoi(parameter)
	return min(max(n, 1), screenCols)
}

func (t *transcript) colour(parameters string) {
	if !colourCode.MatchString(parameters) || len(parameters) > maxStyle/2 {
		return
	}
	if strings.Trim(parameters, "0") == "" {
		t.style = ""
		return
	}
	t.style += "\x1b[" + parameters + "m"
	for len(t.style) > maxStyle {
		_, t.style, _ = strings.Cut(t.style, "m")
	}
}

// print keeps the line before it writes any of the text, so that no word is split between two states.
func (t *transcript) print(text []rune) {
	for i, char := range text {
		if at := t.x + i; at < len(t.line) && t.line[at].char != char && t.line[at].wouldBeLost() {
			t.keepLine()
			break
		}
	}
	for _, char := range text {
		t.put(char)
	}
}

func (t *transcript) put(char rune) {
	if gap := t.x - len(t.line); gap > 0 {
		gap = max(min(gap, t.budget), 1)
		t.line = append(t.line, slices.Repeat([]cell{{char: ' '}}, gap)...)
		t.budget -= gap
		t.x = len(t.line)
	}
	if t.x == len(t.line) {
		t.line = append(t.line, cell{})
	}
	t.line[t.x] = cell{char: char, style: t.style}
	t.x++
}

// erase clears the line after the cursor, before it, or all of it.
func (t *transcript) erase(part string) {
	from, to := min(t.x, len(t.line)), len(t.line)
	switch part {
	case "1":
		from, to = 0, min(t.x+1, len(t.line), screenCols)
	case "2":
		from = 0
	}
	if slices.ContainsFunc(t.line[from:to], cell.wouldBeLost) {
		t.keepLine()
	}
	if to >= len(t.line) {
		t.line = t.line[:min(from, len(t.line))]
		return
	}
	for i := from; i < to; i++ {
		t.line[i] = cell{char: ' '}
	}
}

// keepLine comes before a change that would lose text. Past the budget, the line is left for a new one.
func (t *transcript) keepLine() {
	if len(t.line) > t.budget {
		t.leaveLine()
		return
	}
	t.budget -= len(t.line)
	t.settleReplaced()
	t.replaced = slices.Clone(t.line)
	for i := range t.line {
		t.line[i].copied = true
	}
}

// settleReplaced prints the line's earlier state, unless the present one only updates it.
func (t *transcript) settleReplaced() {
	if t.replaced == nil {
		return
	}
	if slices.ContainsFunc(t.line, cell.wouldBeLost) && slices.Equal(words(t.replaced), words(t.line)) {
		t.folded++
	} else {
		t.write(t.replaced)
	}
	t.replaced = nil
}

// leaveLine moves on to a new line, and reports whether the old one had anything to print.
func (t *transcript) leaveLine() (printed bool) {
	before := t.paper.Len()
	t.settleReplaced()
	if slices.ContainsFunc(t.line, cell.wouldBeLost) {
		t.write(t.line)
	}
	t.line, t.x = t.line[:0], 0
	return t.paper.Len() > before
}

func (t *transcript) write(line []cell) {
	style := ""
	for _, c := range line {
		if c.style != style {
			style = c.style
			t.paper.WriteString("\x1b[0m" + style)
		}
		t.paper.WriteRune(c.char)
	}
	if style != "" {
		t.paper.WriteString("\x1b[0m")
	}
	t.paper.WriteByte('\n')
}

// words leaves out what changes as a progress line advances: its figures, bars and spinners.
func words(line []cell) []string {
	chars := make([]rune, len(line))
	for i, c := range line {
		chars[i] = c.char
	}
	return strings.FieldsFunc(string(chars), func(char rune) bool { return !unicode.IsLetter(char) })
}
