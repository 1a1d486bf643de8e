package mcp

import (
	"cmp"
	"context"
	"encoding/base64"
	"strconv"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server/links"
	"github.com/sandboard/sandboard/internal/workspace"
)

const agentInstructions = "These tools work in one Linux sandbox, which belongs to this conversation. " +
	"Files under /workspace last from turn to turn. Processes, and anything installed elsewhere, may not."

// defaultTimeout is under the minute for which clients wait, so that the model hears why a command ended.
const defaultTimeout = 50

func agentTools(box toolbox) {
	reads := &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	add(box, sdk.Tool{
		Name: "run_command",
		Description: "Run a shell command in the sandbox, and get its exit code and output. Each call has a new shell, so cd and " +
			"variables do not carry over. Long output keeps only its start and end: redirect it to a file to read the rest.",
	}, runCommand)
	add(box, sdk.Tool{
		Name: "run_cell",
		Description: "Run code as a notebook cell. Variables and imports carry over to the next cell. " +
			"You get what it prints and its last expression, and a matplotlib chart as an image.",
	}, runCell)
	add(box, sdk.Tool{
		Name:        "read_file",
		Description: "Read a text file, 32 KiB at a time, or look at a PNG, JPEG, GIF or WebP image.",
		Annotations: reads,
	}, readFile)
	add(box, sdk.Tool{
		Name:        "write_file",
		Description: "Create a text file, or replace all of it. Missing folders are made. The content may be about 2 MB.",
		Annotations: &sdk.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
	}, writeFile)
	add(box, sdk.Tool{
		Name:        "list_files",
		Description: "List a folder by name, with each file's size in bytes. Folders end in a slash.",
		Annotations: reads,
	}, listFiles)
	add(box, sdk.Tool{
		Name: "link_to_port",
		Description: "Get an address at which the user's browser can open a web server that listens in the sandbox. " +
			"Start that with run_command and background first. Whoever has the address can open it until it expires.",
		Annotations: &sdk.ToolAnnotations{DestructiveHint: new(false)},
	}, linkToPort)
}

func timeoutOf(seconds int) (time.Duration, error) {
	if limit := int(sandbox.MaxCommandTimeout / time.Second); seconds < 0 || seconds > limit {
		return 0, errs.Invalid("timeout_s must be between 1 and %d", limit)
	}
	return time.Duration(cmp.Or(seconds, defaultTimeout)) * time.Second, nil
}

// replyAfter begins a reply, and tells the model if the sandbox is not as it left it.
func replyAfter(res fleet.Resolution) (out reply) {
	if warning := res.Outcome.Warning(); warning != "" {
		out.say("Note: %s.", warning)
	}
	return out
}

// sayEnd marks the reply as failed only if the command was cut short. An exit code is a result.
func (r *reply) sayEnd(run fleet.CommandRun) {
	switch {
	case run.Running():
		r.say("Still running.")
	case run.State == fleet.CommandExited:
		r.say("Exit code: %d", run.ExitCode)
	default:
		r.say("Did not finish: %s.", cmp.Or(string(run.Cause), string(run.State)))
		r.failed = true
	}
	if run.SignalledBy != "" {
		r.say("Stopped by %s: %s", run.SignalledBy, oneLine(run.SignalReason))
	}
}

type commandInput struct {
	Command    string `json:"command" jsonschema:"A command line for bash, or for sh where there is no bash."`
	Dir        string `json:"cwd,omitempty" jsonschema:"The folder to start in. Default: /workspace."`
	Timeout    int    `json:"timeout_s,omitempty" jsonschema:"Seconds after which it is killed. Default: 50."`
	Background bool   `json:"background,omitempty" jsonschema:"Return at once and leave it running, as for a web server. Redirect its output to a file to read it."`
}

func runCommand(ctx context.Context, c *call, in commandInput) (reply, error) {
	dir, dirErr := workspace.ParseRelative(in.Dir)
	timeout, err := timeoutOf(in.Timeout)
	if err := cmp.Or(dirErr, err); err != nil {
		return reply{}, err
	}
	command := sandbox.Command{Line: in.Command, Dir: dir, Background: in.Background}
	if in.Background {
		run, res, err := c.session.Start(ctx, command)
		out := replyAfter(res)
		out.say("Started in the background, as command %s.", run.ID)
		return out, err
	}
	command.Timeout, command.Shell = timeout, sandbox.BestShell
	ran, res, err := c.session.Exec(ctx, command)
	out := replyAfter(res)
	out.sayEnd(ran.Run)
	out.quote("stdout", string(ran.Stdout)+string(ran.StdoutTail))
	out.quote("stderr", string(ran.Stderr)+string(ran.StderrTail))
	return out, err
}

type cellInput struct {
	Code     string `json:"code"`
	Language string `json:"language,omitempty" jsonschema:"python (the default), javascript, typescript or bash."`
	Timeout  int    `json:"timeout_s,omitempty" jsonschema:"Seconds after which it is interrupted. Default: 50."`
}

func runCell(ctx context.Context, c *call, in cellInput) (reply, error) {
	language, languageErr := cell.ParseLanguage(in.Language)
	timeout, err := timeoutOf(in.Timeout)
	if err := cmp.Or(languageErr, err); err != nil {
		return reply{}, err
	}
	var outcome cell.Outcome
	run, res, err := c.session.RunCell(ctx, fleet.CellRequest{Code: in.Code, Language: language, Timeout: timeout}, outcome.Add)
	if err != nil {
		return reply{}, err
	}
	out := replyAfter(res)
	if run.Cell.StateLost {
		out.say("Note: the variables of earlier cells are gone.")
	}
	if run.State != fleet.CommandExited {
		out.sayEnd(run)
	}
	out.sayOutcome(outcome)
	out.failed = out.failed || outcome.Error != nil
	if len(out.lines) == 0 {
		out.say("It ran, and showed nothing.")
	}
	return out, nil
}

func (r *reply) sayOutcome(outcome cell.Outcome) {
	r.quote("stdout", string(outcome.Stdout))
	r.quote("stderr", string(outcome.Stderr))
	var texts []string
	for _, result := range outcome.Results[:min(len(outcome.Results), maxRows)] {
		if image, err := base64.StdEncoding.DecodeString(cmp.Or(result.PNG, result.JPEG)); err == nil && len(image) > 0 {
			r.show(image, map[bool]string{true: "image/png", false: "image/jpeg"}[result.PNG != ""])
		}
		if result.Text != nil {
			texts = append(texts, *result.Text)
		}
	}
	r.quote("result", strings.Join(texts, "\n"))
	if failure := outcome.Error; failure != nil {
		r.quote("error", cmp.Or(failure.Traceback, failure.Name+": "+failure.Value))
	}
	if outcome.Truncated || len(outcome.Results) > maxRows {
		r.say("[Cut: some output or results were left out.]")
	}
}

type portInput struct {
	Port    uint16 `json:"port"`
	Minutes int    `json:"minutes,omitempty" jsonschema:"How long the address works. Default: 60. At most a week."`
}

func linkToPort(ctx context.Context, c *call, in portInput) (reply, error) {
	const week = 7 * 24 * 60
	if in.Port == 0 || in.Minutes < 0 || in.Minutes > week {
		return reply{}, errs.Invalid("port must be from 1 to 65535, and minutes at most %d", week)
	}
	var secret auth.Secret
	var share auth.Share
	res, err := c.session.Look(ctx, "link to port "+strconv.Itoa(int(in.Port)), func() (err error) {
		secret, share, err = c.session.SharePort(ctx, in.Port, auth.ShareTerms{Lasts: time.Duration(in.Minutes) * time.Minute})
		return err
	})
	out := replyAfter(res)
	out.say("%s\nIt works until %s.", links.PortURL(ctx, c.site, in.Port, secret), exact(share.Expires))
	return out, err
}
