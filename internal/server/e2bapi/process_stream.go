package e2bapi

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

const (
	killWait = 2 * time.Second
	// maxWords bounds a program's name, arguments, tag and user together.
	maxWords = sandbox.MaxCommandLength + 4<<10
)

type startJSON struct {
	Process  configJSON    `json:"process"`
	Terminal *terminalJSON `json:"pty"`
	Tag      string        `json:"tag"`
	Stdin    *bool         `json:"stdin"`
}

type eventJSON struct {
	Event processEventJSON `json:"event"`
}

type processEventJSON struct {
	Start     *startedJSON `json:"start,omitempty"`
	Data      *dataJSON    `json:"data,omitempty"`
	End       *endJSON     `json:"end,omitempty"`
	Keepalive *empty       `json:"keepalive,omitempty"`
}

type startedJSON struct {
	PID int `json:"pid"`
}

type dataJSON struct {
	Stdout   []byte `json:"stdout,omitempty"`
	Stderr   []byte `json:"stderr,omitempty"`
	Terminal []byte `json:"pty,omitempty"`
}

type endJSON struct {
	ExitCode int    `json:"exitCode,omitzero"`
	Exited   bool   `json:"exited,omitzero"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

// command is in the background, because a client may pause a sandbox in which programs run.
func (in *startJSON) command(ctx context.Context, user string) (sandbox.Command, error) {
	args := append([]string{in.Process.Cmd}, in.Process.Args...)
	dir, dirErr := absolute(in.Process.Dir)
	size, sizeErr := in.Terminal.size()
	command := sandbox.Command{
		Line: describe(args), Dir: workspace.Path(dir), Env: in.Process.Env, Stdin: !isFalse(in.Stdin), Terminal: size, Background: true,
		Program: &sandbox.Program{Args: args, Tag: in.Tag, User: user},
	}
	if deadline, limited := ctx.Deadline(); limited {
		command.Timeout = max(time.Until(deadline).Round(100*time.Millisecond), time.Millisecond)
	}
	switch words := strings.Join(args, " ") + in.Tag + user; {
	case in.Process.Cmd == "":
		return command, errs.Invalid("process.cmd is required")
	case len(words) > maxWords:
		return command, errs.Errorf(errs.CodeTooLarge, "the command is %d bytes long; the limit is %d", len(words), sandbox.MaxCommandLength).
			WithRemedy("Write the script to a file, and run that.")
	case strings.ContainsRune(words, 0):
		return command, errs.Invalid("a command may not hold a NUL byte")
	}
	return command, cmp.Or(dirErr, sizeErr)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// describe is the line that people see: what the client's user wrote, where that can be told.
func describe(args []string) string {
	if len(args) == 4 && slices.Equal(args[:3], []string{"/bin/bash", "-l", "-c"}) && strings.TrimSpace(args[3]) != "" {
		return args[3]
	}
	words := slices.Clone(args)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

func start(ctx context.Context, c call, in *startJSON, send func(eventJSON) error) error {
	in.Process.Dir = cmp.Or(in.Process.Dir, string(c.Dir))
	request, err := in.command(ctx, c.user())
	if err != nil {
		return err
	}
	command, err := c.Start(ctx, request)
	if errs.CodeOf(err) == errs.CodeFileNotFound {
		return errs.Invalid("cwd '%s' does not exist", request.Dir)
	} else if err != nil {
		return err
	}
	return c.follow(ctx, command, 0, send)
}

// attach replays nothing, as envd does.
func attach(ctx context.Context, c call, in *selectJSON, send func(eventJSON) error) error {
	command, err := c.selected(ctx, *in)
	if err != nil {
		return err
	}
	from, err := command.Printed(ctx)
	if err != nil {
		return endedIsNotFound(err)
	}
	return c.follow(ctx, command, from, send)
}

func (c call) follow(ctx context.Context, command app.Command, from int64, send func(eventJSON) error) error {
	output, err := command.OpenOutput(ctx)
	if err == nil {
		err = send(eventJSON{processEventJSON{Start: &startedJSON{command.PID}}})
	}
	if err != nil {
		return err
	}
	var labels process.Labeller
	run, err := output(ctx, from, func(chunk process.Chunk) error {
		if chunk.Offset > from {
			return rpcError(connect.CodeDataLoss, fmt.Sprintf("%d bytes of output were lost, because they were not read in time", chunk.Offset-from))
		}
		from, chunk.Data = chunk.End(), labels.Text(chunk)
		if len(chunk.Data) == 0 {
			return nil
		}
		return send(eventJSON{processEventJSON{Data: dataOf(command.CommandRun, chunk)}})
	})
	if err != nil {
		return err
	}
	end, err := c.endOf(ctx, run)
	if err != nil {
		return err
	}
	return send(eventJSON{processEventJSON{End: &end}})
}

func dataOf(run fleet.CommandRun, chunk process.Chunk) *dataJSON {
	switch {
	case run.Size != process.Size{}:
		return &dataJSON{Terminal: chunk.Data}
	case chunk.Stream == process.Stderr:
		return &dataJSON{Stderr: chunk.Data}
	}
	return &dataJSON{Stdout: chunk.Data}
}

func (c call) endOf(ctx context.Context, run fleet.CommandRun) (endJSON, error) {
	status := fmt.Sprint("exit status ", run.ExitCode)
	switch {
	case run.Cause == process.CauseTimeout:
		return endJSON{}, rpcError(connect.CodeDeadlineExceeded, "the command was killed at its timeout")
	case run.State == fleet.CommandLost || run.Cause == process.CauseRemoved:
		stopped := sandboxOf(c.r).CheckRuns(ctx)
		if notRunning(errs.CodeOf(stopped)) {
			panic(http.ErrAbortHandler) // Only a broken connection tells every client that its sandbox was killed.
		}
		return endJSON{}, cmp.Or[error](stopped, errs.Errorf(errs.CodeCommandLost, "the command was lost: %s", cmp.Or(run.Error, run.WhyKilled())))
	case run.State == fleet.CommandKilled && run.ExitCode > 128:
		status = "signal: " + syscall.Signal(run.ExitCode-128).String()
		return endJSON{ExitCode: -1, Status: status, Error: status + ", as " + run.WhyKilled()}, nil
	case run.ExitCode != 0:
		return endJSON{run.ExitCode, true, status, status}, nil
	}
	return endJSON{Exited: true, Status: status}, nil
}
