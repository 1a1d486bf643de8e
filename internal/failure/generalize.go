package failure

import (
	"cmp"
	"regexp"
	"strings"
	"sync"
)

// aside stands for what differs from one user to the next.
const aside = "…"

type rewrite struct {
	// from is compiled when it is first needed, so that the program starts sooner.
	from func() *regexp.Regexp
	to   string
}

func rule(from, to string) rewrite {
	return rewrite{sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(from) }), to}
}

func apply(rules []rewrite, line string) string {
	for _, r := range rules {
		line = r.from().ReplaceAllString(line, r.to)
	}
	return line
}

// wordings drop where an error was met, and give one cause one wording.
var wordings = []rewrite{
	rule("[‘’`]", "'"),
	rule(`\*{4,}`, aside),
	rule(`^(E {3}|Uncaught |Caused by: |Exception in thread "[^"]*" )`, ""),
	rule(`^.*(curl: \(\d+\))`, "$1"),
	rule(`^\S+: (-c: |eval: )?(line )?\d+: `, ""),
	rule(`^(/\S*/)?(ba|da|a|z)?sh: `, ""),
	rule(`^\S+?([:(]\d+([:,]\d+)?\)?|:\(\S+\))(:| -) `, ""),
	rule(`^/\S*/(\w+: )`, "$1"),
	rule(`^(\S+): not found$`, "$1: command not found"),
	rule(`^Error \[ERR_MODULE_NOT_FOUND\]: Cannot find \w+ ('[^']*').*`, "Error: Cannot find module $1"),
	rule(`^(ERROR: No matching distribution found for [\w.-]+).*`, "$1"),
	rule(`^([\w.-]+): [^':]+: (`+systemErrors+`)$`, "$1: "+aside+": $2"),
	rule(`^((?:[\w.]+Error: )?\[Errno \d+\] [^:]+|.*(?:`+systemErrors+`)): '.*'$`, "$1: '"+aside+"'"),
}

// pieces are tried in order at each place. What the group "name" matches is kept.
var pieces = anyOf(
	`(?P<name>(?i:module|module named|package|library|script:) ['"][@\w][^'"]*['"])`,
	`(?P<name>^[\w+-][\w.+-]*: command not found|^fatal error: \S+\.h\w*|found for [\w.-]+|^KeyError: '[A-Za-z_ ]{1,40}')`,
	`(?P<name>^[\w.]+(Error|Exception)\b|\[Errno \d+\]|package\.json:|curl: \(\d+\))`,
	`(?P<name>(?i:HTTP|HTTP Error|status|status code|error|npm):? [45]\d\d\b)`,
	`(?P<value>: ('[^']*'|"[^"]*")$)`,
	`(?P<quoted>\B'[^']*'\B|\B"[^"]*"\B)`,
	`(?P<host>\b\w+://([^\s/@]*@)?[a-zA-Z][\w.-]*)\S*`,
	`(?P<place>\b\w+://\S+|\S+@\S+\.\S+|[^\s(\['"]*/[^\s:,;)\]'"]*|\b[\w-]+\.[a-z]\w{0,4}\b)`,
	`(?P<place>\b0x[0-9a-fA-F]+|\b[0-9a-f]{8}-[0-9a-f-]{27}|\b[0-9a-f]*\d[0-9a-f]*[a-f][0-9a-f]{5,}\b|\b[\w-]*\d[\w-]{11,})`,
	`(?P<number>-?\b\d[\w.:-]*\b)`,
)

var (
	identifier = regexp.MustCompile(`^.([A-Za-z_$][\w$]{0,39}|\W{1,3}).$`)
	longNumber = regexp.MustCompile(`\d{3}`)
	login      = regexp.MustCompile(`//.*@`)
	numbers    = regexp.MustCompile(`N(, ?N)+\b`)
)

// generalize sets paths, numbers, ids and values aside, and keeps the names that matter.
func generalize(line string) string {
	line = apply(wordings, strings.TrimSpace(line))
	var text strings.Builder
	end := 0
	for _, match := range pieces().FindAllStringSubmatchIndex(line, -1) {
		text.WriteString(line[end:match[0]])
		end = match[1]
		for group, kind := range pieces().SubexpNames() {
			if from, to := match[2*group], match[2*group+1]; kind != "" && from >= 0 {
				text.WriteString(standIn(kind, line[from:to]))
			}
		}
	}
	text.WriteString(line[end:])
	general := []rune(strings.Join(strings.Fields(numbers.ReplaceAllString(text.String(), "N")), " "))
	if len(general) > MaxText {
		return string(general[:MaxText-1]) + aside
	}
	return cmp.Or(string(general), aside)
}

func standIn(kind, piece string) string {
	switch {
	case kind == "name", kind == "quoted" && identifier.MatchString(piece) && !longNumber.MatchString(piece):
		return piece
	case kind == "quoted":
		return "'" + aside + "'"
	case kind == "value":
		return ": '" + aside + "'"
	case kind == "host":
		return login.ReplaceAllString(piece, "//")
	case kind == "number":
		return "N"
	}
	return aside
}
