package lifecycle

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// RewindStops returns what a rewind of some paths, or with none of everything, would have to
// stop. It wakes nothing, so it knows of no processes in a sandbox that is paused.
func (s *Sessions) RewindStops(
	ctx context.Context,
	session fleet.Session,
	paths []workspace.Path,
) (stops fleet.RewindStops, err error) {
	writers, err := s.writers(ctx, session, paths)
	if err != nil {
		return stops, err
	}
	running, err := s.db.RunningIn(ctx, session.Key)
	if err != nil {
		return stops, err
	}
	for _, run := range running {
		isOwn := func(w process.Writer) bool { return w.Origin == process.ID(run.ID) && !w.Leftover }
		if paths == nil || slices.ContainsFunc(writers, isOwn) {
			stops.Running = append(stops.Running, run)
		}
	}
	stops.Processes = slices.DeleteFunc(writers, func(w process.Writer) bool { return !w.Leftover })
	return stops, nil
}

func (s *Sessions) writers(ctx context.Context, session fleet.Session, paths []workspace.Path) ([]process.Writer, error) {
	prov := s.settings.Configured(session.Provider)
	if prov == nil || prov.CanHost() != nil || !session.IsBound() || session.SandboxState != sandbox.StateRunning {
		return nil, nil
	}
	if paths == nil {
		paths = []workspace.Path{workspace.Root}
	}
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	writers, err := prov.Hosts.Host(session.Sandbox).Writers(ctx, paths)
	noProcesses := errors.Is(err, sandbox.ErrGone) || errors.Is(err, sandbox.ErrPaused)
	if err != nil && !noProcesses && errs.CodeOf(err) != errs.CodeUnsupported {
		return nil, errs.Unavailable("list the sandbox's processes", err)
	}
	return writers, nil
}

// allowedStops returns what the rewind has to stop, or refuses it if it may not.
func (l *sessionLock) allowedStops(req fleet.RewindRequest) (fleet.RewindStops, error) {
	stops, err := l.sessions.RewindStops(l.ctx, l.session, req.Paths)
	if err != nil {
		return stops, err
	}
	return stops, req.CheckStops(stops)
}

// clearWayForRewind comes after the rewind has begun, and so sees a command that was just starting then.
func (l *sessionLock) clearWayForRewind(req fleet.RewindRequest) error {
	switch {
	case req.StopCommands:
		return l.stopForRewind(req)
	case req.Paths != nil:
		return l.stopService(req)
	}
	failure := l.quieten(quieting{patience: quietWait, stop: stopNothing})
	if failure != nil && !errors.Is(failure, errStillBusy) {
		return failure
	}
	if _, err := l.allowedStops(req); err != nil {
		return err
	}
	if failure != nil {
		return fleet.SandboxBusy(l.session.Key, "is taking an upload")
	}
	return l.stopService(req)
}

// stopService kills the session's service if it would undo the rewind. It is started again afterwards.
func (l *sessionLock) stopService(req fleet.RewindRequest) error {
	service := l.session.Setup.Service.Command
	if service == "" {
		return nil
	}
	stops, err := l.sessions.RewindStops(l.ctx, l.session, req.Paths)
	isService := func(run fleet.CommandRun) bool { return run.ID == service }
	if err != nil || !slices.ContainsFunc(stops.Running, isService) {
		return err
	}
	return l.killChosen(func(running []fleet.CommandRun) ([]fleet.CommandRun, error) {
		return slices.DeleteFunc(running, func(run fleet.CommandRun) bool { return !isService(run) }), nil
	})
}

func (l *sessionLock) stopForRewind(req fleet.RewindRequest) error {
	if req.Paths == nil {
		permit := func(running []fleet.CommandRun) error { return req.CheckStops(fleet.RewindStops{Running: running}) }
		if err := l.quieten(quieting{patience: quietWait, stop: stopEverything, permit: permit}); err != nil {
			return err
		}
		if err := l.sessions.db.awaitInterrupted(l.ctx, l.session.Key, l.session.Sandbox); err != nil {
			return err
		}
	}
	stops, err := l.allowedStops(req)
	if err != nil {
		return err
	}
	err = l.killChosen(func(running []fleet.CommandRun) ([]fleet.CommandRun, error) {
		return slices.DeleteFunc(running, func(run fleet.CommandRun) bool {
			return !slices.ContainsFunc(stops.Running, func(stop fleet.CommandRun) bool { return stop.ID == run.ID })
		}), nil
	})
	if err != nil {
		return err
	}
	return l.stopLeftovers(stops.Processes)
}

// stopLeftovers lets them close their files, so that the checkpoint from before the rewind is whole.
func (l *sessionLock) stopLeftovers(leftovers []process.Writer) error {
	if len(leftovers) == 0 {
		return nil
	}
	host, err := l.sessions.settings.Host(l.session.Binding())
	if err != nil {
		return err
	}
	err = l.commit(func(c *change) error {
		for _, p := range leftovers {
			c.RecordProcessSignal(p.Info, process.TermThenKill.String()+", for a rewind")
		}
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(l.ctx, settings.CallTimeout)
	defer cancel()
	var stopping errgroup.Group
	stopping.SetLimit(64)
	for _, p := range leftovers {
		stopping.Go(func() error {
			survivors, err := host.SignalProcess(ctx, p.Identity, process.TermThenKill, process.StopGrace)
			switch {
			case err != nil && !errors.Is(err, process.ErrUnknown):
				return errs.Unavailable("stop a process", err)
			case survivors > 0:
				return fleet.ProcessSurvived(p.PID)
			}
			return nil
		})
	}
	return stopping.Wait()
}
