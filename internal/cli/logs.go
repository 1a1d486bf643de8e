package cli

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/client"
)

// pollEvery is how soon --follow finds a new command.
const pollEvery = 500 * time.Millisecond

type logsCommand struct {
	Session session `arg:"" predictor:"session" help:"TENANT/SESSION."`
	Command string  `arg:"" optional:"" help:"One command's id."`
	Last    uint16  `env:"-" short:"n" default:"10" help:"How many commands to print. 0 is all."`
	Follow  bool    `env:"-" short:"f" help:"Go on with new commands, and with those in the background, until Ctrl-C."`
	Reason  string  `env:"-" placeholder:"TEXT" help:"Why you look, for the audit."`
	Server
}

func (c logsCommand) Run(ctx context.Context, to Streams) error {
	server, err := c.connect()
	if err != nil {
		return err
	}
	l := &logs{logsCommand: c, server: server, printer: &logPrinter{to: to, asJSON: c.JSON}, seen: map[string]bool{}}
	if err := l.run(ctx); ctx.Err() == nil {
		return err
	}
	return nil
}

// logs prints commands that have ended in their order, and those that run as their output comes.
type logs struct {
	logsCommand
	server  *client.Client
	printer *logPrinter
	seen    map[string]bool
	// since is the start of the oldest command that was asked for.
	since time.Time
}

func (l *logs) run(ctx context.Context) error {
	if l.Command != "" {
		one, err := client.Call[client.Command](ctx, l.server, client.Request{Path: l.Session.commandPath(l.Command)})
		if err != nil {
			return err
		}
		return l.print(ctx, one.Value, true)
	}
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error {
		err := l.printNew(ctx, int(l.Last), running)
		if err == nil && len(l.seen) == 0 && !l.Follow {
			l.printer.to.note("No command has run in %s.", l.Session)
		}
		for err == nil && l.Follow {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(pollEvery):
				err = l.printNew(ctx, mostInOnePoll, running)
			}
		}
		return err
	})
	return running.Wait()
}

// mostInOnePoll is more than a sandbox runs between two polls.
const mostInOnePoll = 1000

func (l *logs) printNew(ctx context.Context, limit int, running *errgroup.Group) error {
	fresh, err := l.unseen(ctx, limit)
	if err != nil {
		return err
	}
	for _, command := range slices.Backward(fresh) {
		l.seen[command.ID] = true
		if l.since.IsZero() {
			l.since = command.Started
		}
		switch {
		case command.Terminal:
		case command.Running() && (l.Follow || !command.Background):
			running.Go(func() error { return l.print(ctx, command, true) })
		default:
			if err := l.print(ctx, command, false); err != nil {
				return err
			}
		}
	}
	return nil
}

// unseen asks for a short list first, since most polls find little.
func (l *logs) unseen(ctx context.Context, limit int) (fresh []client.Command, _ error) {
	const short = 20
	isOld := func(r client.Reply[client.Command]) bool {
		return l.seen[r.Value.ID] || r.Value.Started.Before(l.since)
	}
	ask := func(limit int) (client.List[client.Command], error) {
		return client.ThroughOutage(ctx, len(l.seen) > 0, func() (client.List[client.Command], error) {
			return client.Collect[client.Command](ctx, l.server, l.Session.path()+"/commands", url.Values{}, limit)
		})
	}
	first := limit
	if len(l.seen) > 0 {
		first = short
	}
	list, err := ask(first)
	if err == nil && first != limit && !slices.ContainsFunc(list.Items, isOld) {
		list, err = ask(limit)
	}
	for _, item := range slices.DeleteFunc(list.Items, isOld) {
		fresh = append(fresh, item.Value)
	}
	return fresh, err
}

func (l *logs) print(ctx context.Context, command client.Command, toItsEnd bool) error {
	write := func(kind string) logWriter { return logWriter{l.printer, command, kind} }
	if err := l.printer.print(command, logLine{Kind: "start", Text: command.Line}); err != nil {
		return err
	}
	query := url.Values{"reason": {l.Reason}, "follow": {strconv.FormatBool(toItsEnd)}}
	end, err := l.server.Follow(ctx, l.Session.commandPath(command.ID), query, client.Output{
		Stdout: write("stdout"),
		Stderr: write("stderr"),
		Gap: func(bytes int64) {
			_ = l.printer.print(command, logLine{Kind: "gap", Text: fmt.Sprintf("%d bytes were not kept", bytes)}) // The next line fails too.
		},
	})
	if err != nil {
		return err
	}
	if end.Value.Running() {
		return l.printer.print(command, logLine{Kind: "running", Text: "still running"})
	}
	return l.printer.print(command, logLine{Kind: "exit", Text: endOf(end.Value), ExitCode: end.Value.ExitCode})
}

// logLine is one line of --json.
type logLine struct {
	Command  string `json:"command_id"`
	Kind     string `json:"kind"`
	Text     string `json:"text"`
	ExitCode *int   `json:"exit_code,omitempty"`
}

type logWriter struct {
	printer *logPrinter
	command client.Command
	kind    string
}

func (w logWriter) Write(p []byte) (int, error) {
	return len(p), w.printer.print(w.command, logLine{Kind: w.kind, Text: string(p)})
}

// logPrinter names the command again whenever the output is another's.
type logPrinter struct {
	to     Streams
	asJSON bool

	mu      sync.Mutex
	current string
	midLine bool
}

var redraws = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func (p *logPrinter) print(command client.Command, line logLine) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if line.Command = command.ID; p.asJSON {
		return printJSON(p.to.Out, line)
	}
	var text strings.Builder
	ownLine := func(own string) {
		if p.midLine {
			text.WriteString("\n")
		}
		text.WriteString(oneLine(own) + "\n")
		p.midLine = false
	}
	if p.current != command.ID {
		p.current = command.ID
		ownLine(fmt.Sprintf("[%s %s] $ %.500s", command.Started.Local().Format(time.DateTime), command.ID, command.Line))
	}
	succeeded := line.ExitCode != nil && *line.ExitCode == 0
	switch printed := Inert(ansi.Strip(redraws.Replace(line.Text))); {
	case line.Kind == "stdout" || line.Kind == "stderr":
		text.WriteString(printed)
		p.midLine = printed != "" && !strings.HasSuffix(printed, "\n") || printed == "" && p.midLine
	case line.Kind != "start" && !succeeded:
		ownLine("[" + line.Text + "]")
	case p.midLine:
		text.WriteString("\n")
		p.midLine = false
	}
	_, err := fmt.Fprint(p.to.Out, text.String())
	return err
}
