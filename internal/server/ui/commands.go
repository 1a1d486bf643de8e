package ui

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/output"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/server/links"
	"github.com/sandboard/sandboard/internal/server/live"
	"github.com/sandboard/sandboard/web/templates"
)

func commandRoutes(rt router) {
	rt.livePage("/commands", auth.SeeCommands, sessionPage) // Links to it are in old tickets.
	rt.get("/commands/:command", auth.SeeCommands, commandPage)
	rt.get("/commands/:command/output", auth.SeeCommands, downloadOutput)
	rt.post("/commands/:command/stop", auth.Signal, stopCommand)
	rt.post("/processes/:pid/stop", auth.Signal, stopProcess)
	rt.get("/ports/:port", auth.ReadFiles, openPort)
}

// command finds the command that the path names. Pages are not for an app's token.
func (r request) command() (app.Command, error) {
	if err := r.Caller.Require(auth.See); err != nil {
		return app.Command{}, err
	}
	return r.Session.Command(r.Ctx(), fleet.CommandID(r.Param("command")))
}

func commandPage(r request) error {
	command, err := r.command()
	if err := cmp.Or(err, r.CheckOrigin()); err != nil { // Another site must not get to write to the audit.
		return err
	}
	follow, err := command.OpenOutput(r.Ctx())
	if errs.CodeOf(err) == auth.CodeReasonRequired && !live.WantsSocket(r.base) {
		return r.askReason(http.StatusOK, templates.TabSummary)
	} else if err != nil {
		return err
	}
	screen := printoutOf(command.CommandRun)
	page := func(ctx context.Context, in live.Input) (templ.Component, error) {
		v, err := commandView(ctx, in, command.ID, screen)
		return templates.CommandPage(v), err
	}
	if live.WantsSocket(r.base) {
		return r.live.ServePrivate(r.base, func(ctx context.Context) error { return errorOf(follow(ctx, 0, screen.Add)) }, page)
	}
	if _, err := command.Glance(follow)(r.Ctx(), 0, screen.Add); err != nil {
		return err
	}
	v, err := commandView(r.Ctx(), r.input(), command.ID, screen)
	if err != nil {
		return err
	}
	v.Run = command.CommandRun // If it has ended since, the socket brings the rest.
	return r.html(http.StatusOK, templates.CommandPage(v))
}

func downloadOutput(r request) error {
	command, err := r.command()
	if err := cmp.Or(err, r.CheckOrigin()); err != nil {
		return err
	}
	follow, err := command.OpenOutput(r.Ctx())
	if errs.CodeOf(err) == auth.CodeReasonRequired {
		// A download would leave the question on the screen, so its page asks.
		return r.redirect(templates.CommandPath(command.Session, command.ID))
	} else if err != nil {
		return err
	}
	var file bytes.Buffer
	raw := output.Raw{To: &file}
	if _, err := command.SoFar(follow)(r.Ctx(), 0, raw.Add); err != nil {
		return err
	}
	r.Deliver(string(command.ID)+".log", server.Delivery{})
	_, err = file.WriteTo(r.BodyWriter())
	return err
}

func commandView(ctx context.Context, in live.Input, id fleet.CommandID, screen printout) (v templates.CommandView, err error) {
	if v.Session, err = in.Session.Get(ctx); err != nil {
		return v, err
	}
	command, err := in.Session.Command(ctx, id)
	if err != nil {
		return v, err
	}
	v.Run, v.Kept = command.CommandRun, in.Caller.Fleet().Policy().For(v.Session.Key.Tenant).KeepOutput
	if v.Usage, err = in.Session.Usage(ctx); err != nil {
		return v, err
	}
	step, err := in.Session.Step(ctx, fleet.StepID(id))
	if err != nil && errs.CodeOf(err) != errs.CodeNotFound {
		return v, err
	}
	v.Step = step.Step
	contacts, err := contactsFor(ctx, in)
	if err != nil {
		return v, err
	}
	v.Refused = contacts.RefusedIn(fleet.StepID(id))
	err = screen.show(ctx, &v)
	return v, err
}

func stopCommand(r request) error {
	command, err := r.command()
	if err != nil {
		return err
	}
	reason := field[string](r.form(), "reason")
	if err := (fleet.Cause{Reason: reason}).RequireReason(); err != nil {
		return err
	}
	if err := command.Signal(r.Ctx(), field[process.Signal](r.form(), "signal"), reason); err != nil {
		return err
	}
	run, err := command.Wait(r.Ctx(), process.LongestStop)
	if err != nil {
		return err
	}
	back := cmp.Or(r.FormValue("next"), templates.SessionPath(run.Session))
	switch {
	case run.Running():
		return r.done("signalled", back)
	case run.Survivors > 0:
		return r.done("survived", back)
	case run.State != fleet.CommandKilled || !command.Running():
		return r.done("command-ended", back)
	}
	return r.done("stopped", back)
}

// openPort is a link and not a form, because a form may not lead to another origin.
func openPort(r request) error {
	if err := cmp.Or(r.Caller.Require(auth.See), r.CheckOwnLink()); err != nil {
		return err
	}
	port, err := strconv.ParseUint(r.Param("port"), 10, 16)
	if err != nil || port == 0 {
		return errs.Invalid("a port is a number from 1 to 65535")
	}
	secret, _, err := r.Session.SharePort(r.Ctx(), uint16(port), auth.ShareTerms{})
	switch {
	case errs.CodeOf(err) == auth.CodeReasonRequired:
		return r.askReason(http.StatusOK, templates.TabSummary)
	case err != nil:
		return err
	}
	return r.html(http.StatusOK, templates.LeavingPage(links.PortURL(r.Ctx(), r.Site, uint16(port), secret), uint16(port)))
}
