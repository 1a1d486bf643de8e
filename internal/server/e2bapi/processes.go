package e2bapi

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/process"
)

const processService = "/process.Process/"

func (a *api) processRoutes() {
	keepalive := eventJSON{processEventJSON{Keepalive: &empty{}}}
	streaming(a, processService+"Start", keepalive, start)
	streaming(a, processService+"Connect", keepalive, attach)
	unary(a, processService+"List", listProcesses)
	unary(a, processService+"SendInput", sendInput)
	unary(a, processService+"CloseStdin", closeStdin)
	unary(a, processService+"SendSignal", sendSignal)
	unary(a, processService+"Update", resize)
	a.rpc(processService+"StreamInput", connect.NewClientStreamHandlerSimple(processService+"StreamInput",
		func(ctx context.Context, stream *connect.ClientStream[streamedInputJSON]) (*empty, error) {
			c := callOf(ctx)
			return &empty{}, c.explain(ctx, streamInput(ctx, c, stream))
		}, rpcOptions(processService+"StreamInput")...))
}

// selectJSON is the part of a request that names a process.
type selectJSON struct {
	Process struct {
		PID int    `json:"pid"`
		Tag string `json:"tag"`
	} `json:"process"`
}

func (c call) selected(ctx context.Context, in selectJSON) (app.Command, error) {
	return c.Program(ctx, in.Process.PID, in.Process.Tag)
}

// on takes a process that has just ended for one that was not found.
func (c call) on(ctx context.Context, in selectJSON, do func(app.Command) error) (empty, error) {
	command, err := c.selected(ctx, in)
	if err == nil {
		err = do(command)
	}
	return empty{}, endedIsNotFound(err)
}

func endedIsNotFound(err error) error {
	if errs.CodeOf(err) == errs.CodeConflict {
		return errs.Errorf(errs.CodeCommandNotFound, "%w", err)
	}
	return err
}

type configJSON struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Env  map[string]string `json:"envs,omitempty"`
	Dir  string            `json:"cwd,omitempty"`
}

type processJSON struct {
	Config configJSON `json:"config"`
	PID    int        `json:"pid"`
	Tag    string     `json:"tag,omitempty"`
}

type processesJSON struct {
	Processes []processJSON `json:"processes,omitempty"`
}

func listProcesses(ctx context.Context, c call, _ *empty) (out processesJSON, _ error) {
	all, err := c.Programs(ctx)
	// One with no id is still starting.
	for _, run := range slices.DeleteFunc(all, func(run app.Command) bool { return run.PID == 0 }) {
		args := run.Program.Args
		out.Processes = append(out.Processes, processJSON{configJSON{Cmd: args[0], Args: args[1:], Dir: string(run.Dir)}, run.PID, run.Program.Tag})
	}
	return out, err
}

type inputJSON struct {
	Input struct {
		Stdin    []byte `json:"stdin"`
		Terminal []byte `json:"pty"`
	} `json:"input"`
}

func (in inputJSON) sendTo(ctx context.Context, command app.Command) error {
	return command.Input(ctx, bytes.NewReader(append(in.Input.Stdin, in.Input.Terminal...)), false)
}

func sendInput(ctx context.Context, c call, in *struct {
	selectJSON
	inputJSON
}) (empty, error) {
	return c.on(ctx, in.selectJSON, func(command app.Command) error { return in.sendTo(ctx, command) })
}

type streamedInputJSON struct {
	Start *selectJSON `json:"start"`
	Data  *inputJSON  `json:"data"`
}

func streamInput(ctx context.Context, c call, stream *connect.ClientStream[streamedInputJSON]) (err error) {
	var command app.Command
	for err == nil && stream.Receive() {
		switch message := stream.Msg(); {
		case message.Start != nil:
			command, err = c.selected(ctx, *message.Start)
		case message.Data != nil && command.ID == "":
			err = errs.Invalid("the first message must name a process")
		case message.Data != nil:
			err = message.Data.sendTo(ctx, command)
		}
	}
	if err != nil {
		return endedIsNotFound(err)
	}
	return stream.Err()
}

func closeStdin(ctx context.Context, c call, in *selectJSON) (empty, error) {
	return c.on(ctx, *in, func(command app.Command) error { return command.Input(ctx, strings.NewReader(""), true) })
}

// signalJSON is written as a name or as a number.
type signalJSON process.Signal

func (s *signalJSON) UnmarshalJSON(data []byte) error {
	known := map[string]process.Signal{`"SIGNAL_SIGKILL"`: process.Kill, "9": process.Kill, `"SIGNAL_SIGTERM"`: process.Terminate, "15": process.Terminate}
	*s = signalJSON(known[string(data)])
	return nil
}

func sendSignal(ctx context.Context, c call, in *struct {
	selectJSON
	Signal signalJSON `json:"signal"`
}) (empty, error) {
	if in.Signal == "" {
		return empty{}, errs.Invalid("signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM")
	}
	return c.on(ctx, in.selectJSON, func(command app.Command) error {
		err := command.Signal(ctx, process.Signal(in.Signal), "")
		if err == nil && process.Signal(in.Signal) == process.Kill {
			_, err = command.Wait(ctx, killWait) // So that a list which follows does not have it.
		}
		return err
	})
}

type terminalJSON struct {
	Size struct {
		Cols uint16 `json:"cols"`
		Rows uint16 `json:"rows"`
	} `json:"size"`
}

func (t *terminalJSON) size() (process.Size, error) {
	if t == nil {
		return process.Size{}, nil
	} else if t.Size.Cols == 0 || t.Size.Rows == 0 {
		return process.Size{}, errs.Invalid("a terminal needs cols and rows")
	}
	return process.Size(t.Size), nil
}

func resize(ctx context.Context, c call, in *struct {
	selectJSON
	Terminal *terminalJSON `json:"pty"`
}) (empty, error) {
	return c.on(ctx, in.selectJSON, func(command app.Command) error {
		size, err := in.Terminal.size()
		if err != nil || in.Terminal == nil {
			return err
		}
		return command.Resize(ctx, size)
	})
}
