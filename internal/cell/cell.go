// Package cell describes code cells: their languages, the kernels that run them, and what they give.
// A cell runs as a process of the guest's, whose third stream carries its results.
package cell

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	_ "embed"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
)

// MaxCode bounds a cell's code.
const MaxCode = 1 << 20

// Language is what a cell is written in.
type Language string

// The languages that need nothing but their interpreter. Any other is left to a server of the image's own.
const (
	Python     Language = "python"
	JavaScript Language = "javascript"
	TypeScript Language = "typescript"
	Bash       Language = "bash"
)

var (
	aliases      = map[Language]Language{"js": JavaScript, "ts": TypeScript, "py": Python, "python3": Python, "sh": Bash}
	languageName = regexp.MustCompile(`^[a-z0-9][a-z0-9_.+-]{0,31}$`)
)

// ParseLanguage takes any letter case, and returns "" for no name.
func ParseLanguage(name string) (Language, error) {
	language := Language(strings.ToLower(strings.TrimSpace(name)))
	if language != "" && !languageName.MatchString(string(language)) {
		return "", errs.Invalid("language %.50q is not the name of one", name).WithRemedy("Use python, javascript or bash.")
	}
	return cmp.Or(aliases[language], language), nil
}

var (
	//go:embed kernels/kernel.py
	pythonKernel string
	//go:embed kernels/kernel.js
	nodeKernel string
	//go:embed kernels/kernel.sh
	shellKernel string
)

// Kernel is zero for a language that has none. Each reads its source from descriptor 5.
func (l Language) Kernel() process.Kernel {
	switch l {
	case Python:
		const load = "exec(open(5, encoding='utf-8').read())"
		return process.Kernel{Programs: []string{"python3", "python"}, Args: []string{"-c", load}, Source: pythonKernel}
	case JavaScript, TypeScript:
		const load = "eval(require('fs').readFileSync(5, 'utf8'))"
		return process.Kernel{Programs: []string{"node", "nodejs"}, Args: []string{"-e", load}, Source: nodeKernel}
	case Bash:
		const load = `__source=$(cat <&5); exec 5<&-; eval "$__source"`
		return process.Kernel{Programs: []string{"bash", "sh"}, Args: []string{"-c", load}, Source: shellKernel}
	}
	return process.Kernel{}
}

// Request returns the line that has a kernel run some code, with variables that hold for only as long.
func (l Language) Request(code string, env map[string]string) []byte {
	if l == Bash {
		return shellRequest(code, env)
	}
	if env == nil {
		env = map[string]string{}
	}
	line, _ := json.Marshal(process.CellRequest{Code: code, Language: string(l), Env: env}) // It always marshals.
	return append(line, '\n')
}

var shellName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func shellRequest(code string, env map[string]string) []byte {
	var before, after strings.Builder
	for i, name := range slices.Sorted(maps.Keys(env)) {
		if !shellName.MatchString(name) {
			continue // A shell has no such variable.
		}
		fmt.Fprintf(&before, "__had%d=${%s+x} __was%[1]d=${%[2]s-}; export %[2]s=%s;", i, name, quoteOnOneLine(env[name]))
		fmt.Fprintf(&after, `if [ -n "$__had%d" ]; then %s=$__was%[1]d; else unset %[2]s; fi;`, i, name)
	}
	return fmt.Appendf(nil, "__code=%s __before=%s __after=%s\n",
		quoteOnOneLine(code), quoteOnOneLine(before.String()), quoteOnOneLine(after.String()))
}

func quoteOnOneLine(text string) string {
	return "'" + strings.NewReplacer("'", `'\''`, "\n", `'"$__newline"'`).Replace(text) + "'"
}

var spacedAssignment = regexp.MustCompile(`["'\]]*\s*=\s*`)

// SecretsAssigned finds the values that code gives to secrets' names, as in api_key = "a1b2c3d4".
func SecretsAssigned(code string) process.Secrets {
	words := strings.FieldsFunc(spacedAssignment.ReplaceAllString(code, "="), func(r rune) bool {
		return strings.ContainsRune(" \t\n(),;[", r)
	})
	for i, word := range words {
		words[i] = strings.TrimLeft(word, `"'`)
	}
	// With spaces and no quotes, the value is an expression and no secret.
	quoted := slices.DeleteFunc(words, func(word string) bool {
		return !strings.Contains(word, `="`) && !strings.Contains(word, `='`)
	})
	return process.SecretsAssigned(append(quoted, strings.Fields(code)...))
}
