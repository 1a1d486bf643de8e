package preview

import (
	"regexp"
	"strings"
)

// lastState gives what is left of a line that was drawn again after each CR, as a
// progress bar is.
func lastState(line string) string {
	for {
		i := strings.LastIndexByte(line, '\r')
		if i < 0 || strings.TrimSpace(line[i+1:]) != "" {
			return line[i+1:]
		}
		line = line[:i]
	}
}

var progress = regexp.MustCompile(`\d ?%|\d/\d`)

// redrawn tells such a line from a whole file whose lines end with a lone CR.
func (s *source) redrawn(line Line) bool {
	text := line.String()
	if !strings.Contains(text, "\r") {
		return false
	}
	isLog := strings.HasSuffix(strings.ToLower(s.file.Entry().Path.Name()), ".log")
	return isLog || !line.Unfinished || text[0] == '\r' || progress.MatchString(lastState(text))
}

// settle leaves each redrawn line in its last state, and reports whether there were any.
func (s *source) settle(lines []Line) (some bool) {
	for i, line := range lines {
		if s.redrawn(line) {
			last := lastState(line.String())
			some = some || strings.Trim(line.String(), "\r ") != strings.Trim(last, " ")
			lines[i].Spans = []Span{{Text: last}}
		}
	}
	return some
}

// lastStates settles every line of a program's output.
func lastStates(output string) string {
	if !strings.Contains(output, "\r") {
		return output
	}
	var out strings.Builder
	for line := range strings.Lines(output) {
		text, ends := strings.CutSuffix(line, "\n")
		if out.WriteString(lastState(text)); ends {
			out.WriteString("\n")
		}
	}
	return out.String()
}
