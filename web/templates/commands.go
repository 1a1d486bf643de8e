package templates

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
)

// CommandPath is the path of a command's page, without the base.
func CommandPath(key fleet.SessionKey, id fleet.CommandID) string {
	return SessionPath(key) + "/commands/" + url.PathEscape(string(id))
}

// TerminalPath is the path of a terminal or its replay, without the base.
func TerminalPath(key fleet.SessionKey, id fleet.CommandID) string {
	return SessionPath(key) + string(TabTerminal) + "/" + url.PathEscape(string(id))
}

func runHref(ctx context.Context, run fleet.CommandRun) string {
	return Href(ctx, pick(run.Terminal, TerminalPath(run.Session, run.ID), CommandPath(run.Session, run.ID)))
}

func canOpen(ctx context.Context, run fleet.CommandRun) bool {
	return can(ctx, pick(run.Terminal, auth.Terminal, auth.SeeCommands))
}

func runNoun(run fleet.CommandRun) string { return pick(run.Cell != nil, "cell", "command") }

var languageNames = map[cell.Language]string{cell.JavaScript: "JavaScript", cell.TypeScript: "TypeScript"}

func cellTitle(c fleet.CellRun) string {
	title := cmp.Or(languageNames[c.Language], capital(c.Language)) + " cell"
	if string(c.Context) != string(c.Language) {
		title += ", in context " + string(c.Context)
	}
	return title
}

func whyNotKept(kept time.Duration) string {
	if kept == 0 {
		return "This tenant's output is never stored."
	}
	return "Output is deleted after " + period(kept) + ", and when a session is purged."
}

// firstLine keeps a script to what fits in a row.
func firstLine(line string) string {
	first, rest, _ := strings.Cut(strings.TrimSpace(line), "\n")
	if runes := []rune(first); len(runes) > 200 {
		first, rest = string(runes[:200]), first
	}
	return first + pick(rest == "", "", " …")
}

func commandResult(run fleet.CommandRun) (Tone, string) {
	switch {
	case run.Running():
		return Info, pick(run.Terminal, "open", "running")
	case run.NeverStarted():
		return Bad, "did not start"
	case run.State == fleet.CommandLost:
		return Bad, "lost"
	case run.Survivors > 0:
		return Bad, "partly stopped"
	case run.Terminal:
		return Neutral, "closed"
	case run.Cause == process.CauseTimeout:
		return Warn, "timed out"
	case run.Cause == process.CauseOutOfMemory:
		return Bad, "out of memory"
	case run.Cause == process.CauseOutOfDisk:
		return Bad, "out of disk"
	case run.Cause == process.CauseSignal && run.SignalledBy == "" && run.Signal() != "":
		return Bad, run.Signal()
	case run.State == fleet.CommandKilled:
		return Warn, pick(run.SignalledBy != "", "stopped", "killed")
	case run.Cell != nil && run.Cell.Error != "":
		return Bad, run.Cell.Error
	case run.Cell != nil && run.ExitCode == 0:
		return Good, "done"
	default:
		return pick(run.ExitCode == 0, Good, Bad), "exit " + strconv.Itoa(run.ExitCode)
	}
}

// commandEnd says what an exit code does not.
func commandEnd(run fleet.CommandRun) string {
	why := strings.TrimSuffix(run.Error, ".")
	signal := process.SignalBehind(run.ExitCode)
	switch {
	case run.Running():
		return ""
	case run.NeverStarted():
		return "It did not start: " + why + "."
	case run.State == fleet.CommandLost:
		return "It has no result" + pick(why == "", ".", ": "+why+".")
	case run.Survivors > 0:
		return "Killed: " + run.WhyKilled() + ". " + Number(run.Survivors) + " of its processes could not be ended."
	case run.State == fleet.CommandKilled && run.Cell != nil && !run.Cell.StateLost:
		return "Interrupted: " + run.WhyKilled() + "."
	case run.State == fleet.CommandKilled:
		return "Killed: " + run.WhyKilled() + "."
	case run.Cell != nil && run.Cell.StateLost:
		return "Its context's earlier variables were lost."
	case run.SignalledBy != "":
		return "It exited after a signal from " + run.SignalledBy + "."
	case signal != "":
		return "A shell gives that code when a program gets " + signal + "."
	}
	return ""
}

// TerminalEnd says how a terminal came to close.
func TerminalEnd(run fleet.CommandRun) string {
	if run.State == fleet.CommandKilled {
		return "Closed: " + run.WhyKilled() + "."
	}
	return cmp.Or(commandEnd(run), "The shell has exited.")
}

func commandTime(run fleet.CommandRun, now time.Time) string {
	if run.Running() {
		return Took(now.Sub(run.Started).Truncate(time.Second))
	}
	return Took(run.Finished.Sub(run.Started))
}

func runNamed(runs []fleet.CommandRun, id fleet.CommandID) (fleet.CommandRun, bool) {
	if i := slices.IndexFunc(runs, func(run fleet.CommandRun) bool { return run.ID == id }); i >= 0 {
		return runs[i], true
	}
	return fleet.CommandRun{}, false
}

func stopDialog(run fleet.CommandRun) string { return "stop-" + string(run.ID) }

func mayStop(ctx context.Context, session fleet.Session, run fleet.CommandRun) bool {
	return run.Running() && session.State() == fleet.SessionRunning && canOpen(ctx, run) && can(ctx, auth.Signal)
}
