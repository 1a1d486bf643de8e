package ui

import (
	"cmp"
	"strconv"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/web/templates"
)

func stopProcess(r request) error {
	if err := cmp.Or(r.Caller.Require(auth.See), r.Session.Require(auth.Signal)); err != nil {
		return err
	}
	reason := field[string](r.form(), "reason")
	if err := (fleet.Cause{Reason: reason}).RequireReason(); err != nil {
		return err
	}
	pid, badPID := strconv.Atoi(r.Param("pid"))
	started, badStart := strconv.ParseInt(r.FormValue("started"), 10, 64)
	if badPID != nil || badStart != nil {
		return errs.Invalid("the form names no process")
	}
	which := process.Identity{PID: pid, Started: started}
	err := r.Session.SignalProcess(r.Ctx(), which, process.TermThenKill, reason)
	back := cmp.Or(r.FormValue("next"), templates.SessionPath(r.Session.Key()))
	switch {
	case errs.CodeOf(err) == errs.CodeNotFound:
		return r.done("process-ended", back)
	case err != nil:
		return err
	}
	return r.done("process-stopped", back)
}
