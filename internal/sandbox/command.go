package sandbox

import (
	"cmp"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Limits on commands and uploads.
const (
	DefaultCommandTimeout = time.Minute
	MaxCommandTimeout     = 6 * time.Hour
	// MaxCommandLength and MaxEnvSize stay under Linux's 128 KiB for one argument.
	MaxCommandLength = 100 << 10
	MaxEnvSize       = 100 << 10
	// MaxOutput is kept of each of stdout and stderr.
	MaxOutput = 1 << 20
	// MaxTail is kept of the end of a stream that is longer than that.
	MaxTail = 64 << 10
	// MaxUpload bounds one written file.
	MaxUpload = 16 << 30
)

// Command is a shell command line.
type Command struct {
	Line    string
	Dir     workspace.Path
	Env     map[string]string
	Timeout time.Duration
	// AlsoMasked are secrets that it is not given in Env, but may hold or come across.
	AlsoMasked process.Secrets

	// Shell is a program's name or path. Empty means bash where there is one.
	Shell    string
	Stdin    bool
	Terminal process.Size
	// Lossless waits for whoever follows its output, rather than leave them a gap.
	Lossless bool
	// Background has no timeout, and is not activity.
	Background bool
	// Program, if set, is what runs, and Line only describes it. It may have any timeout.
	Program *Program
	// Cell, if set, is what runs, and Line is its code.
	Cell *process.Cell
}

// Program is a command as E2B's clients start one. It is a stored format.
type Program struct {
	// Args begin with the program's name or path.
	Args []string `json:"args"`
	Tag  string   `json:"tag,omitzero"`
	User string   `json:"user,omitzero"`
}

// BestShell names what an empty Shell means, for a call whose default is [DefaultShell].
const BestShell = "bash-or-sh"

// DefaultShell runs a command whose caller waits for it, unless that names another.
const DefaultShell = "/bin/sh"

// Spec describes the command to a [Host].
func (c Command) Spec() process.Spec {
	spec := process.Spec{Shell: c.Shell, Dir: []byte(c.Dir), Env: c.Env, Timeout: c.Timeout, Stdin: c.Stdin, Terminal: c.Terminal}
	spec.AlsoMasked = c.AlsoMasked
	spec.Lossless = c.Lossless
	if c.Shell == BestShell {
		spec.Shell = ""
	}
	if c.Cell != nil {
		spec.Cell = c.Cell
		spec.Shell = process.CellShell
		if !c.Dir.Within(workspace.Root) {
			spec.Program = &process.Program{}
		}
		return spec
	}
	if c.Program == nil {
		spec.Line = []byte(c.Line)
		return spec
	}
	spec.Program = &process.Program{Args: c.Program.Args[1:], User: c.Program.User}
	// Clients name bash for every command, and many images have only sh.
	if c.Program.Args[0] != "/bin/bash" {
		spec.Shell = c.Program.Args[0]
	}
	return spec
}

// Masked returns what may be stored and shown of the command's line and program.
func (c Command) Masked() (line string, program *Program) {
	secrets := c.Spec().Secrets().Finder()
	if c.Program != nil {
		program = &Program{Tag: c.Program.Tag, User: c.Program.User}
		for _, arg := range c.Program.Args {
			program.Args = append(program.Args, secrets.Mask(arg))
		}
	}
	line = secrets.Mask(c.Line)
	if c.Cell != nil && len(line) > MaxCommandLength {
		line = strings.ToValidUTF8(line[:MaxCommandLength], "") + "\n[the rest of the code was not kept]"
	}
	return line, program
}

// ExecResult is how a command ended. A killed command has exit code 137.
type ExecResult struct {
	ExitCode  int
	Stdout    []byte
	Stderr    []byte
	TimedOut  bool
	Truncated bool
	// StdoutTail and StderrTail are the ends of streams that were cut.
	StdoutTail, StderrTail []byte
	Cause                  process.Cause
}

// WithDefaults fills in the defaults and checks the limits.
func (c Command) WithDefaults() (Command, error) {
	if c.Dir = cmp.Or(c.Dir, workspace.Root); !c.Background {
		c.Timeout = cmp.Or(c.Timeout, DefaultCommandTimeout)
	}
	switch {
	case c.Background && c.Timeout != 0 && c.Program == nil:
		return c, errs.Invalid("a background command has no timeout").WithRemedy("Leave out timeout_s or background.")
	case len(c.Shell) > workspace.MaxPathLength || strings.ContainsRune(c.Shell, 0):
		return c, errs.Invalid("shell must be the name or the path of a program")
	case c.Cell == nil && strings.TrimSpace(c.Line) == "":
		return c, errs.Invalid("command is required")
	case c.Cell == nil && len(c.Line) > MaxCommandLength:
		return c, errs.Errorf(errs.CodeTooLarge, "command is %d bytes long; the limit is %d", len(c.Line), MaxCommandLength).
			WithRemedy("Write the script to a file, and run that.")
	case strings.ContainsRune(c.Line, 0):
		return c, errs.Invalid("command may not hold a NUL byte")
	case c.Timeout < 0 || c.Timeout > MaxCommandTimeout && c.Program == nil:
		return c, errs.Invalid("timeout_s must be between 1 and %.0f", MaxCommandTimeout.Seconds())
	}
	return c, CheckEnv(c.Env)
}

// Quote makes a text one word of a command line.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// CheckEnv refuses an environment that no command could be given.
func CheckEnv(env map[string]string) error {
	size := 0
	for name, value := range env {
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.ContainsRune(value, 0) {
			return errs.Invalid("env %q: a name may not be empty or hold =, and nothing may hold a NUL byte", name)
		}
		size += len(name) + len(value)
	}
	if size > MaxEnvSize {
		return errs.Errorf(errs.CodeTooLarge, "env is %d bytes; the limit is %d", size, MaxEnvSize)
	}
	return nil
}
