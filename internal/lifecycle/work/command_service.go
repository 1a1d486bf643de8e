package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// KeepServing implements [lifecycle.Setups].
func (c *Commands) KeepServing(ctx context.Context, key fleet.SessionKey) error {
	return c.db.IfLeaseFree(ctx, setupLease(key), func(ctx context.Context, lease lifecycle.Lease) error {
		session, err := c.db.Get(ctx, key)
		if err != nil {
			return err
		}
		s := &setup{commands: c, ctx: ctx, lease: lease, session: session}
		if !c.settings.NeedsService(session) {
			return s.commit(func(lifecycle.WorkRecord) {}) // After a reload, any commit finds that nothing is due.
		}
		if err := s.linkHome(); err != nil {
			return err
		}
		return s.serve()
	})
}

// serve starts the profile's service, and waits until it is ready. One that fails does not
// fail the call, or nobody could get in to mend it.
func (s *setup) serve() error {
	profile, _ := s.commands.settings.Profiles().Named(s.session.Profile)
	if !profile.HasService() {
		return nil
	}
	if err := s.forgetUnstarted(); err != nil {
		return err
	}
	if profile.Start != "" && s.session.Setup.Service.IsDown() {
		// A refusal of the guest's is on record as the service's failure.
		if run, err := s.startService(profile); err != nil && !s.wasRefused(run) {
			return err
		}
	}
	if s.session.Setup.Service.Awaited {
		return nil
	}
	verdict, err := s.awaitReady(profile)
	if err != nil {
		return err
	}
	return s.commit(func(rec lifecycle.WorkRecord) {
		rec.Setup().Service.Awaited = true
		if verdict.Type != "" {
			rec.Emit(verdict)
		}
	})
}

func (s *setup) wasRefused(run fleet.CommandRun) bool {
	stored, err := s.commands.db.Command(s.ctx, run.ID)
	return err == nil && stored.NeverStarted()
}

// forgetUnstarted drops a run that a crash has kept from being recorded.
func (s *setup) forgetUnstarted() error {
	id := s.session.Setup.Service.Command
	if id == "" {
		return nil
	}
	if _, err := s.commands.db.Command(s.ctx, id); !errors.Is(err, fleet.ErrNoRecord) {
		return err
	}
	return s.commit(func(rec lifecycle.WorkRecord) { rec.Setup().Service.Command = "" })
}

func (s *setup) startService(profile fleet.Profile) (fleet.CommandRun, error) {
	if err := s.killEarlierRuns(); err != nil {
		return fleet.CommandRun{}, err
	}
	cmd := sandbox.Command{Line: profile.Start, Background: true, AlsoMasked: process.SecretsIn(profile.Variables)}
	run, err := s.launch(cmd, "", func(rec lifecycle.WorkRecord, run *fleet.CommandRun, _ *process.Spec) {
		run.ID = ident.New[fleet.CommandID](fleet.ServicePrefix)
		rec.Setup().Service.Command = run.ID
		rec.Emit(fleet.Event{Type: fleet.EventServiceStarted, Sandbox: run.Sandbox, Detail: "that of profile " + string(profile.Name)})
	})
	if err != nil {
		return run, errors.Join(err, s.forgetUnstarted())
	}
	return run, nil
}

// killEarlierRuns frees the service's port. A run may have left children behind, or be one that a lost database knew of.
func (s *setup) killEarlierRuns() error {
	ctx, cancel := context.WithTimeout(s.ctx, settings.CallTimeout)
	defer cancel()
	return s.commands.withHost(ctx, s.session.Key, func(_ sandbox.Ref, host sandbox.Host) error {
		resources, err := host.Resources(ctx, false)
		if errors.Is(err, sandbox.ErrNoGuest) || errs.CodeOf(err) == errs.CodeUnsupported {
			return nil
		}
		for _, p := range resources.Processes {
			if !fleet.CommandID(p.Origin).IsService() {
				continue
			}
			if _, err := host.SignalProcess(ctx, p.Identity, process.Kill, 0); err != nil && !errors.Is(err, process.ErrUnknown) {
				return err
			}
		}
		return err
	})
}

// readyLoop repeats a check inside the sandbox, where a try costs little. It prints each new reason for failing once.
const readyLoop = `until said=$(eval %s 2>&1); do
	[ "$said" = "$last" ] || printf '%%s\n' "$said"
	last=$said
	sleep 0.05 2>/dev/null || sleep 1
done`

// UntilReady returns a command line that ends once a check has succeeded.
func UntilReady(check string) string { return fmt.Sprintf(readyLoop, sandbox.Quote(check)) }

// awaitReady returns the event that says how the wait ended, if the service's own end does not.
func (s *setup) awaitReady(profile fleet.Profile) (fleet.Event, error) {
	if profile.Ready == "" {
		return fleet.Event{}, nil
	}
	cmd := sandbox.Command{
		Line:       profile.Ready,
		Timeout:    cmp.Or(profile.ReadyTimeout, fleet.DefaultReadyTimeout),
		AlsoMasked: process.SecretsIn(profile.Variables),
	}
	check, err := s.launch(cmd, fleet.ActivityExec, func(_ lifecycle.WorkRecord, _ *fleet.CommandRun, spec *process.Spec) {
		spec.Line = []byte(UntilReady(profile.Ready))
	})
	if err != nil && s.wasRefused(check) {
		return check.Event(fleet.EventServiceFailed, "its check did not start"), nil
	}
	for until := time.Now().Add(cmd.Timeout + settings.CallTimeout); err == nil && check.Running(); {
		if time.Now().After(until) {
			return fleet.Event{}, fleet.SandboxBusy(s.session.Key, "is still waiting for its service")
		}
		if profile.Start != "" && s.serviceIsDown() {
			why := fleet.Cause{Actor: fleet.BySystem().Actor, Reason: "the service has ended"}
			_ = s.commands.Signal(s.ctx, check, process.Kill, why) // Otherwise it ends at its timeout.
			return fleet.Event{}, nil
		}
		check, err = s.commands.Wait(s.ctx, s.session.Key, check.ID, 200*time.Millisecond)
	}
	switch {
	case err != nil:
		return fleet.Event{}, err
	case check.Cause == process.CauseTimeout:
		return check.Event(fleet.EventServiceFailed, "it was not ready within "+phrase.Duration(cmd.Timeout)), nil
	case check.Failure() != "":
		return check.Event(fleet.EventServiceFailed, "its check was cut short, as "+check.Failure()), nil
	}
	took := check.Finished.Sub(check.Started).Round(time.Millisecond)
	return fleet.Event{Type: fleet.EventServiceReady, Sandbox: check.Sandbox, Detail: "after " + took.String()}, nil
}

func (s *setup) serviceIsDown() bool {
	session, err := s.commands.db.Get(s.ctx, s.session.Key)
	return err == nil && session.Setup.Service.IsDown()
}
