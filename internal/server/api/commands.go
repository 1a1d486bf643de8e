package api

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

func commandRoutes(a *router) {
	a.tag = "Commands"
	const commandPath = sessionPath + "/commands/{command}"
	answer(a, endpoint{route: "POST " + sessionPath + "/exec", right: auth.Work, id: "exec", summary: "Resolve, start a command and wait for it"}, exec)
	answer(a, endpoint{route: "POST " + sessionPath + "/commands", right: auth.Work, id: "start-command", summary: "Resolve, and start a command that outlives the request", status: http.StatusCreated}, startCommand)
	answer(a, endpoint{route: "GET " + sessionPath + "/commands", right: auth.SeeCommands, id: "list-commands", summary: "List the commands that ran, newest first"}, listCommands)
	answer(a, endpoint{route: "GET " + commandPath, right: auth.SeeCommands, id: "get-command", summary: "Describe a command, or wait for its end"}, a.getCommand)
	stream(a, endpoint{route: "GET " + commandPath + "/output", right: auth.ReadFiles, id: "follow-output", summary: "Follow a command's output as server-sent events", gives: []string{eventStream}}, a.followOutput)
	perform(a, endpoint{route: "POST " + commandPath + "/input", right: auth.Work, id: "write-input", summary: "Write to a command's standard input or terminal", takes: octetStream}, writeInput)
	answer(a, endpoint{route: "POST " + commandPath + "/signal", right: auth.Signal, id: "signal-command", summary: "Stop a command, or signal its process group"}, signalCommand)
	answer(a, endpoint{
		route:   "GET " + commandPath + "/processes",
		right:   auth.SeeCommands,
		id:      "list-leftovers",
		summary: "List the processes that have outlived a command",
	}, listLeftovers)
	perform(a, endpoint{
		route:   "POST " + sessionPath + "/processes/{pid}/signal",
		right:   auth.Signal,
		id:      "signal-process",
		summary: "Stop or signal a process that a command left behind",
	}, signalProcess)
	answer(a, endpoint{route: "GET " + sessionPath + "/resources", right: auth.Inspect, id: "get-resources", summary: "Measure the running sandbox; never wakes it"}, getResources)
}

// CommandParams name a command.
type CommandParams struct {
	SessionParams
	Command fleet.CommandID `path:"command"`
}

// LineJSON is what both ways to run a command take.
type LineJSON struct {
	Line string            `json:"command" doc:"Run by the shell with -c."`
	Dir  string            `json:"cwd,omitempty" doc:"Defaults to /workspace."`
	Env  map[string]string `json:"env,omitempty" doc:"Never stored. Its values, unless plainly harmless, are masked in the command line and the output that are kept."`
}

func (in LineJSON) command(shell string, timeout float64) (sandbox.Command, error) {
	dir, err := workspace.ParsePath(cmp.Or(in.Dir, string(workspace.Root)))
	if err != nil {
		return sandbox.Command{}, errs.Invalid("cwd: %w", err)
	}
	return sandbox.Command{Line: in.Line, Dir: dir, Env: in.Env, Shell: shell, Timeout: seconds(timeout)}, nil
}

type commandJSON struct {
	LineJSON
	Shell   string  `json:"shell,omitempty" doc:"Defaults to /bin/sh."`
	Timeout float64 `json:"timeout_s,omitempty" minimum:"0" maximum:"21600" doc:"Defaults to 60."`
}

// StopJSON says what ended a command that did not end by itself.
type StopJSON struct {
	Signal      string `json:"signal,omitempty" doc:"The signal that killed it, such as SIGSEGV."`
	SignalledBy string `json:"signalled_by,omitempty" doc:"Who last stopped or signalled it."`
	Reason      string `json:"reason,omitempty" doc:"That of the latest signal."`
	Survivors   int    `json:"survivors,omitempty" doc:"How many of its processes could not be killed with it."`
}

func stopJSON(run fleet.CommandRun) StopJSON {
	return StopJSON{Signal: run.Signal(), SignalledBy: run.SignalledBy, Reason: run.SignalReason, Survivors: run.Survivors}
}

type execResultJSON struct {
	ID         fleet.CommandID `json:"id"`
	ExitCode   int             `json:"exit_code"`
	Stdout     string          `json:"stdout"`
	Stderr     string          `json:"stderr"`
	TimedOut   bool            `json:"timed_out"`
	Truncated  bool            `json:"truncated" doc:"One of the two streams passed 1 MiB."`
	StdoutTail string          `json:"stdout_tail,omitempty" doc:"The last 64 KiB of a stream that was cut."`
	StderrTail string          `json:"stderr_tail,omitempty"`
	Cause      process.Cause   `json:"cause,omitempty" doc:"Why it was killed."`
	StopJSON
	ResolutionJSON
}

func exec(r *server.Request, in *struct {
	SessionParams
	Body commandJSON
}) (execResultJSON, error) {
	command, err := in.Body.command(in.Body.Shell, in.Body.Timeout)
	if err != nil {
		return execResultJSON{}, err
	}
	result, res, err := r.Session.Exec(r.Ctx(), command)
	return execResultJSON{
		ID: result.Run.ID, StopJSON: stopJSON(result.Run),
		ExitCode: result.ExitCode, Stdout: string(result.Stdout), Stderr: string(result.Stderr), TimedOut: result.TimedOut, Truncated: result.Truncated,
		StdoutTail: string(result.StdoutTail), StderrTail: string(result.StderrTail), Cause: result.Cause, ResolutionJSON: resolutionJSON(res),
	}, err
}

type newCommandJSON struct {
	LineJSON
	Shell      string   `json:"shell,omitempty" doc:"Defaults to bash where there is one, or else /bin/sh."`
	Timeout    float64  `json:"timeout_s,omitempty" minimum:"0" maximum:"21600" doc:"Defaults to an hour."`
	Stdin      bool     `json:"stdin,omitempty" doc:"Keep standard input open."`
	Terminal   *ptyJSON `json:"pty,omitempty" doc:"Run it in a terminal, whose output is all stdout."`
	Background bool     `json:"background,omitempty" doc:"It has no timeout, and is not activity."`
	Lossless   bool     `json:"lossless,omitempty" doc:"It waits for you to follow its output, for up to 10 s, and then whenever you fall behind."`
}

type ptyJSON struct {
	Cols uint16 `json:"cols" minimum:"1" maximum:"1000"`
	Rows uint16 `json:"rows" minimum:"1" maximum:"1000"`
}

type startedJSON struct {
	ID    fleet.CommandID    `json:"id"`
	State fleet.CommandState `json:"state"`
	ResolutionJSON
}

func startCommand(r *server.Request, in *struct {
	SessionParams
	Body newCommandJSON
}) (startedJSON, error) {
	command, err := in.Body.command(in.Body.Shell, in.Body.Timeout)
	if err != nil {
		return startedJSON{}, err
	}
	command.Stdin, command.Background, command.Terminal = in.Body.Stdin, in.Body.Background, process.Size(orZero(in.Body.Terminal))
	command.Lossless = in.Body.Lossless
	run, res, err := r.Session.Start(r.Ctx(), command)
	return startedJSON{run.ID, run.State, resolutionJSON(res)}, err
}

type commandRunJSON struct {
	ID         fleet.CommandID    `json:"id"`
	Line       string             `json:"command"`
	Dir        workspace.Path     `json:"cwd"`
	SandboxID  sandbox.ID         `json:"sandbox_id"`
	Actor      string             `json:"actor"`
	State      fleet.CommandState `json:"state" enum:"running,exited,killed,lost"`
	Started    time.Time          `json:"started"`
	Finished   time.Time          `json:"finished,omitzero"`
	ExitCode   *int               `json:"exit_code" doc:"Null while it runs, and if it has no result."`
	Cause      process.Cause      `json:"cause,omitempty" doc:"Why it was killed: timeout, signal, out_of_memory, out_of_disk, idle, hang_up or sandbox_removed. A lost command that never ran has not_started."`
	TimedOut   bool               `json:"timed_out"`
	Background bool               `json:"background,omitempty"`
	Terminal   bool               `json:"terminal,omitempty" doc:"An admin's shell, which only admins see."`
	Language   cell.Language      `json:"language,omitempty" doc:"Only a cell has one. Its command is its code."`
	Error      string             `json:"error,omitempty" doc:"Why it is lost, or did not start."`
	StopJSON
}

func commandRunJSONOf(run fleet.CommandRun) commandRunJSON {
	out := commandRunJSON{
		ID: run.ID, Line: run.Line, Dir: run.Dir, SandboxID: run.Sandbox.ID, Actor: run.Actor, State: run.State,
		Started: run.Started, Finished: run.Finished, Cause: run.Cause, StopJSON: stopJSON(run),
		TimedOut: run.Cause == process.CauseTimeout, Background: run.Background && run.Program == nil, Terminal: run.Terminal, Error: run.Error,
	}
	if run.Cell != nil {
		out.Language = run.Cell.Language
	}
	if run.HasExitCode() {
		out.ExitCode = &run.ExitCode
	}
	return out
}

func listCommands(r *server.Request, in *sessionList) (listJSON[commandRunJSON], error) {
	page, err := r.Session.Commands(r.Ctx(), in.paging())
	return listOf(page, commandRunJSONOf), err
}

func (a *router) getCommand(r *server.Request, in *struct {
	CommandParams
	Wait float64 `query:"wait_s" minimum:"0" maximum:"3600" doc:"Wait this long for it to end. A server that shuts down answers sooner."`
}) (commandRunJSON, error) {
	command, err := r.Session.Command(r.Ctx(), in.Command)
	if err != nil || in.Wait == 0 || !command.Running() {
		return commandRunJSONOf(command.CommandRun), err
	}
	ctx, release := a.server.UntilClosing(r.Ctx())
	defer release()
	run, err := command.Wait(ctx, seconds(in.Wait))
	if errors.Is(context.Cause(ctx), server.ErrClosing) {
		return commandRunJSONOf(command.CommandRun), nil
	}
	return commandRunJSONOf(run), err
}

func writeInput(r *server.Request, in *struct {
	CommandParams
	Close bool `query:"close" doc:"End the input after this body."`
}) error {
	command, err := r.Session.Command(r.Ctx(), in.Command)
	if err != nil {
		return err
	}
	ctx, done := r.Transfer()
	defer done()
	return command.Input(ctx, r.Request().Body, in.Close)
}

func signalCommand(r *server.Request, in *struct {
	CommandParams
	Body SignalJSON
}) (commandRunJSON, error) {
	command, err := r.Session.Command(r.Ctx(), in.Command)
	if err != nil {
		return commandRunJSON{}, err
	}
	if err := command.Signal(r.Ctx(), in.Body.signal(), in.Body.Reason); err != nil {
		return commandRunJSON{}, err
	}
	var limit time.Duration
	if in.Body.signal() == process.TermThenKill {
		limit = process.LongestStop
	}
	run, err := command.Wait(r.Ctx(), limit)
	return commandRunJSONOf(run), err
}
