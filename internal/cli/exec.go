package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"

	"github.com/sandboard/sandboard/internal/client"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

// The statuses that timeout(1), docker and shells use.
const (
	statusTimedOut    = 124
	statusOwnFailure  = 125
	statusInterrupted = 130
	statusPipeClosed  = 141
)

type execCommand struct {
	Session session           `arg:"" predictor:"session" help:"TENANT/SESSION."`
	Command []string          `arg:"" help:"After --, a program and its arguments, or one whole line for the shell."`
	Cwd     string            `env:"-" placeholder:"DIR" help:"The folder to start in. Default: /workspace."`
	Env     map[string]string `env:"-" short:"e" mapsep:"none" placeholder:"NAME=VALUE" help:"A variable for it. May be repeated."`
	Timeout time.Duration     `env:"-" default:"1h" help:"When to kill it. At most 6h."`
	NoStdin bool              `env:"-" short:"n" help:"Do not pass on a pipe or a file that is standard input."`
	Server
}

// Help adds to what --help says.
func (execCommand) Help() string {
	return "It exits as the command did, with 124 after a timeout, and with 125 if the command could not be run or followed. Ctrl-C stops the command."
}

type newCommand struct {
	Line     string            `json:"command"`
	Dir      workspace.Path    `json:"cwd"`
	Env      map[string]string `json:"env,omitempty"`
	Timeout  float64           `json:"timeout_s"`
	Stdin    bool              `json:"stdin"`
	Lossless bool              `json:"lossless"`
}

type started struct {
	ID      string        `json:"id"`
	Outcome fleet.Outcome `json:"outcome"`
}

func (c execCommand) Run(ctx context.Context, to Streams) error {
	// A reader that leaves, as head does, must not end this program before it has stopped the command.
	signal.Ignore(syscall.SIGPIPE)
	end, err := c.run(ctx, to)
	switch {
	case errors.Is(err, syscall.EPIPE):
		return Exit{Status: statusPipeClosed}
	case ctx.Err() != nil:
		return Exit{statusInterrupted, err}
	case err != nil:
		return Exit{statusOwnFailure, err}
	case end.Cause == string(process.CauseTimeout):
		return Exit{statusTimedOut, fmt.Errorf("the command was killed after %s. For longer, raise --timeout", c.Timeout)}
	case end.ExitCode == nil:
		return Exit{statusOwnFailure, errors.New("the command " + endOf(end))}
	case end.Cause != "" || end.SignalledBy != "":
		return Exit{*end.ExitCode, errors.New("the command " + endOf(end))}
	}
	return Exit{Status: *end.ExitCode}
}

func (c execCommand) line() string {
	if len(c.Command) == 1 {
		return c.Command[0]
	}
	return shellescape.QuoteCommand(c.Command)
}

func (c execCommand) run(ctx context.Context, to Streams) (client.Command, error) {
	server, connectErr := c.connect()
	dir, err := workspace.ParseRelative(c.Cwd)
	if err := cmp.Or(connectErr, err); err != nil {
		return client.Command{}, err
	}
	asked := newCommand{Line: c.line(), Dir: dir, Env: c.Env, Timeout: c.Timeout.Seconds(), Stdin: !c.NoStdin && hasInput(to.In), Lossless: true}
	// A start that is cut off might run unseen, so Ctrl-C waits for it.
	begun, err := client.Post[started](context.WithoutCancel(ctx), server, c.Session.path()+"/commands", asked)
	if err != nil {
		return client.Command{}, err
	}
	to.warnOf(begun.Value.Outcome)
	path := c.Session.commandPath(begun.Value.ID)
	following, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	if asked.Stdin {
		go func() {
			if err := sendInput(following, server, path, to.In); err != nil {
				giveUp(fmt.Errorf("pass on standard input: %w", err))
			}
		}()
	}
	end, err := c.follow(following, server, path, to)
	if end.ID != "" {
		return end, err
	}
	_, stopErr := client.Post[struct{}](context.WithoutCancel(ctx), server, path+"/signal", map[string]string{"reason": "the command line stopped following it"})
	if err = cmp.Or(context.Cause(following), err); ctx.Err() != nil {
		err = nil
	}
	if stopErr != nil && !client.HasCode(stopErr, "conflict") {
		err = errors.Join(err, fmt.Errorf("command %s may still run: %w", begun.Value.ID, stopErr))
	}
	return end, err
}

// execResult is the command's record, with what it printed.
type execResult struct {
	client.Command
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
}

func (c execCommand) follow(ctx context.Context, server *client.Client, path string, to Streams) (client.Command, error) {
	var missing int64
	var stdout, stderr strings.Builder
	output := client.Output{Stdout: to.Out, Stderr: to.Err, Gap: func(bytes int64) { missing += bytes }}
	if c.JSON {
		output.Stdout, output.Stderr = &stdout, &stderr
	}
	end, err := server.Follow(ctx, path, nil, output)
	if err == nil && c.JSON {
		err = printJSON(to.Out, execResult{end.Value, stdout.String(), stderr.String()})
	}
	if err == nil && missing > 0 {
		err = fmt.Errorf("%d bytes of the output were lost. Redirect it to a file, and fetch that with \"dashboard cp\"", missing)
	}
	return end.Value, err
}

// hasInput leaves out a terminal, which a command that reads would wait for unseen.
func hasInput(in *os.File) bool {
	info, err := in.Stat()
	return err == nil && info.Mode()&fs.ModeCharDevice == 0
}

// sendInput makes a call of each piece, since the server drops a body that stalls.
func sendInput(ctx context.Context, server *client.Client, commandPath string, in io.Reader) error {
	piece := make([]byte, 1<<20)
	for {
		n, readErr := in.Read(piece)
		if readErr != nil && !errors.Is(readErr, io.EOF) {
			return readErr
		}
		_, err := client.Call[struct{}](ctx, server, client.Request{
			Method: http.MethodPost,
			Path:   commandPath + "/input",
			Query:  url.Values{"close": {strconv.FormatBool(readErr != nil)}},
			Body:   bytes.NewReader(piece[:n]),
		})
		if client.HasCode(err, "invalid_request") || client.HasCode(err, "conflict") {
			return nil // It has ended, or closed its input, as head does.
		}
		if err != nil || readErr != nil {
			return err
		}
	}
}

// endOf completes the sentence "the command ...".
func endOf(c client.Command) string {
	switch {
	case c.SignalledBy != "":
		return "was stopped by " + c.SignalledBy + ": " + cmp.Or(c.Reason, "no reason was given")
	case c.ExitCode == nil:
		return "has no result: " + cmp.Or(c.Error, strings.ReplaceAll(c.Cause, "_", " "), c.State)
	case c.Cause != "":
		return "was killed: " + strings.ReplaceAll(c.Cause, "_", " ")
	}
	return fmt.Sprintf("exited with %d", *c.ExitCode)
}
