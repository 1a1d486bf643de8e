// Package failure says what went wrong in a command, in words that are the same for all who meet it.
package failure

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// These bound the work that any output causes.
const (
	// MaxOutput is how much of each stream's end is read.
	MaxOutput = 32 << 10
	maxLines  = 200
	maxLine   = 1000
)

// MaxText is in characters.
const MaxText = 200

// OfOutput describes a command that exited with another code than 0. It is empty if the
// command complained of nothing, as when grep finds no match.
func OfOutput(stdout, stderr []byte) string {
	complaints := linesOf(stderr)
	if line := lastError(complaints, errorLine()); line != "" {
		return generalize(line)
	}
	// Standard output may be a file's contents, so only what a tool would print counts there.
	printed := linesOf(stdout)
	line := cmp.Or(lastError(printed, toolsErrorLine()), npmsError(slices.Concat(printed, complaints)), lastComplaint(complaints))
	if line == "" {
		return ""
	}
	return generalize(line)
}

// OfException describes a cell's exception.
func OfException(name, value string) string {
	lines := linesOf([]byte(value[:min(len(value), maxLine)]))
	if len(lines) == 0 {
		return generalize(name)
	}
	return generalize(name + ": " + lines[0])
}

var (
	escapes  = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\))`)
	controls = regexp.MustCompile(`[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]`)
)

// linesOf leaves out colours and empty lines.
func linesOf(output []byte) (lines []string) {
	text := escapes.ReplaceAllString(string(output[max(len(output)-MaxOutput, 0):]), "")
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line = strings.ToValidUTF8(line[:min(len(line), maxLine)], "")
		if line = strings.TrimRight(controls.ReplaceAllString(line, " "), " "); line != "" {
			lines = append(lines, line)
		}
	}
	return lines[max(len(lines)-maxLines, 0):]
}

func anyOf(patterns ...string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(" + strings.Join(patterns, ")|(") + ")") })
}

// systemErrors are how the C library words the usual ones.
const systemErrors = `No such file or directory|Permission denied|Read-only file system|Is a directory|Not a directory|` +
	`No space left on device|File exists|Directory not empty|Operation not permitted`

var (
	toolsErrors = []string{
		`^(E {3}|Uncaught |Caused by: |Exception in thread "[^"]*" )?[\w.$]*(Error|Exception)( \[\w+\])?(: .*)?$`,
		`^(fatal|panic|fatal error|error(\[\w+\])?|ERROR|E): `,
		`^\S+?[:(]\d+([:,]\d+)?\)?(:| -) (fatal )?error\b`,
		`^\S+: undefined reference to `,
		`^CONFLICT \(`,
		// It may follow a progress meter on its line.
		`curl: \(\d+\) `,
		`^\S+: ((line )?\d+: )?\S+: (command )?not found$`,
		`^[\w./-]+: .*: (` + systemErrors + `)$`,
	}
	toolsErrorLine = anyOf(toolsErrors...)
	errorLine      = anyOf(slices.Concat(toolsErrors, []string{`^\S+: (fatal )?error: `, `^\S+\.go:\d+:\d+: `})...)

	// afterword only sums up, or points elsewhere.
	afterword = anyOf(
		`ld returned \d+ exit status`,
		`^make(\[\d+\])?: (\*\*\* \[.*\] Error|Leaving)`,
		`^error: (aborting due to|could not compile|subprocess-exited-with-error|metadata-generation-failed)`,
		`^(exit status|Node\.js v|compilation terminated|Try '|Use --help|See |For (more|help))`,
		`(?i)^\W*(npm )?(warn|warning|note|notice|hint|usage)\b`,
		`\w*Warning: `,
		`^npm (error|ERR!)`,
		`^[\s\d\W]*$`,
	)
)

func lastError(lines []string, isError *regexp.Regexp) string {
	for i, line := range slices.Backward(lines) {
		// Python's exceptions may have any name, but always follow an indented frame.
		endsTraceback := i > 0 && strings.HasPrefix(lines[i-1], "  ") && exceptionName.MatchString(line) &&
			slices.Contains(lines[:i], "Traceback (most recent call last):")
		if endsTraceback || isError.MatchString(line) && !afterword().MatchString(line) {
			return line
		}
	}
	return ""
}

var exceptionName = regexp.MustCompile(`^(\w+\.)*[A-Z][a-z]\w*(: |$)`)

var (
	npmLine   = regexp.MustCompile(`^npm (?:error|ERR!) (?:(?:enoent|notarget|network) )?(.+)`)
	npmDetail = regexp.MustCompile(`^(code|syscall|path|errno|A complete log|command|\s)`)
)

// npmsError returns its first sentence. The rest is advice.
func npmsError(lines []string) string {
	for _, line := range lines {
		if said := npmLine.FindStringSubmatch(line); said != nil && !npmDetail.MatchString(said[1]) {
			return "npm: " + said[1]
		}
	}
	return ""
}

func lastComplaint(lines []string) string {
	for _, line := range slices.Backward(lines) {
		if !afterword().MatchString(line) && line[0] != ' ' {
			return line
		}
	}
	return ""
}
