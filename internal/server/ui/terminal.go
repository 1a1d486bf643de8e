package ui

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/output"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

func terminalRoutes(rt router) {
	rt.livePage("/terminal", auth.Terminal, terminalsPage)
	rt.post("/terminal", auth.Terminal, func(r request) error {
		if !r.Caller.IsPerson() {
			return errs.Invalid("a terminal is for a person who has signed in").WithRemedy("Start a command with pty through the API.")
		}
		run, err := r.Session.OpenTerminal(r.Ctx(), r.FormValue("reason"))
		if err != nil {
			return err
		}
		return r.redirect(templates.TerminalPath(run.Session, run.ID))
	})
	rt.get("/terminal/:command", auth.Terminal, terminalPage)
	rt.get("/terminal/:command/cast", auth.Terminal, recording)
}

func terminalsPage(ctx context.Context, in live.Input) (templ.Component, error) {
	session, err := in.Session.Get(ctx)
	if err != nil {
		return nil, err
	}
	query := db.EventQuery{NewestFirst: true, Types: []fleet.EventType{fleet.EventTerminalOpened}, Paging: paging(in.Query)}
	opened, err := in.Session.History(ctx, query)
	if err != nil {
		return nil, err
	}
	runs, err := in.Session.CommandsOf(ctx, opened.Items)
	return templates.TerminalsPage(templates.TerminalsView{Session: session, Opened: listing(opened), Runs: runs, Idle: app.TerminalIdle}), err
}

func (r request) terminal() (app.Command, error) {
	command, err := r.command()
	if err == nil && !command.Terminal {
		err = fleet.CommandNotFound(command.ID)
	}
	return command, err
}

// terminalPage is the shell for the person who opened it, and otherwise its replay.
func terminalPage(r request) error {
	terminal, err := r.terminal()
	if err != nil {
		return err
	}
	if live.WantsSocket(r.base) {
		return attachTerminal(r, terminal)
	}
	session, err := r.Session.Get(r.Ctx())
	if err != nil {
		return err
	}
	attached := terminal.Running() && terminal.IsOwnTerminal() && r.QueryParam("replay") == ""
	if needed, err := r.Session.NeedsReason(r.Ctx()); err != nil {
		return err
	} else if needed && !attached {
		return r.askReason(http.StatusOK, templates.TabTerminal)
	}
	r.AllowInlineStyles()
	return r.html(http.StatusOK, templates.TerminalPage(session, terminal.CommandRun, attached))
}

// terminalNews is what terminal.js receives as text. Binary messages are output.
type terminalNews struct {
	// Offset is where the output goes on, after a Notice of a gap.
	Offset int64  `json:"offset,omitempty"`
	Notice string `json:"notice,omitempty"`
	Status string `json:"status,omitempty"`
	Ended  bool   `json:"ended,omitempty"`
}

func (n terminalNews) sendTo(sock *live.Socket) error {
	data, _ := json.Marshal(n) // Strings and numbers cannot fail.
	return sock.Send(data)
}

func attachTerminal(r request, terminal app.Command) error {
	follow, err := terminal.Attach()
	if err != nil {
		return err
	}
	from, err := strconv.ParseUint(cmp.Or(r.QueryParam("from"), "0"), 10, 63)
	if err != nil {
		return errs.Invalid("from must be a number of bytes")
	}
	at := int64(from)
	talk := func(ctx context.Context, sock *live.Socket) error {
		run, err := follow(ctx, at, func(chunk process.Chunk) (err error) {
			if chunk.Offset > at {
				err = terminalNews{Offset: chunk.Offset, Notice: string(output.GapNotice(chunk.Offset - at))}.sendTo(sock)
			}
			at = chunk.End()
			return cmp.Or(err, sock.SendBinary(chunk.Data))
		})
		if err != nil {
			return err
		}
		return terminalNews{Status: templates.TerminalEnd(run), Ended: true}.sendTo(sock)
	}
	return r.live.ServeDuplex(r.base, talk, func(ctx context.Context, sock *live.Socket, message live.Message) error {
		// A page cannot see a socket's own pings, so it asks with an empty message.
		if len(message.Data) == 0 {
			return terminalNews{}.sendTo(sock)
		}
		if err := passOn(ctx, terminal, message); err != nil && ctx.Err() == nil {
			return terminalNews{Status: "Not sent: " + r.Explain(err).Message}.sendTo(sock)
		}
		return nil
	})
}

// passOn takes a binary message as what was typed, and text as the terminal's new size.
func passOn(ctx context.Context, terminal app.Command, message live.Message) error {
	if message.Binary {
		return terminal.Input(ctx, bytes.NewReader(message.Data), false)
	}
	var size process.Size
	if err := json.Unmarshal(message.Data, &size); err != nil || min(size.Cols, size.Rows) == 0 || max(size.Cols, size.Rows) > 1000 {
		return errs.Invalid("a terminal has 1 to 1000 columns and rows")
	}
	return terminal.Resize(ctx, size)
}

func recording(r request) error {
	terminal, err := r.terminal()
	if err != nil {
		return err
	}
	follow, err := terminal.OpenOutput(r.Ctx())
	if err != nil {
		return err
	}
	var file bytes.Buffer
	cast, err := output.NewCast(&file, terminal.CommandRun)
	if err := cmp.Or(err, errorOf(terminal.SoFar(follow)(r.Ctx(), 0, cast.Add))); err != nil {
		return err
	}
	r.Deliver(string(terminal.ID)+".cast", server.Delivery{ContentType: "application/x-asciicast"})
	_, err = file.WriteTo(r.BodyWriter())
	return err
}
