package work

import (
	"cmp"
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// SetUp makes the session's running sandbox ready. After a crash it waits for the run
// that had begun. After a failure, the session's next use runs it again.
func (c *Commands) SetUp(ctx context.Context, key fleet.SessionKey) error {
	return c.db.WithLease(ctx, setupLease(key), func(ctx context.Context, lease lifecycle.Lease) error {
		session, err := c.db.Get(ctx, key)
		if err != nil || !c.settings.NeedsSetup(session) {
			return err
		}
		s := &setup{commands: c, ctx: ctx, lease: lease, session: session}
		err = s.linkHome()
		if err == nil {
			err = s.run()
		}
		if err == nil {
			err = s.serve()
		}
		if fleet.Interrupted(err) {
			return nil // The caller finds that the session has changed, and starts over.
		}
		return err
	})
}

func setupLease(key fleet.SessionKey) string { return "setup/" + key.String() }

// setup is one try to make a sandbox ready.
type setup struct {
	commands *Commands
	ctx      context.Context
	lease    lifecycle.Lease
	session  fleet.Session
}

func (s *setup) commit(record func(lifecycle.WorkRecord)) error {
	key := s.session.Key
	return s.commands.db.RecordWork(s.ctx, s.lease, key, fleet.BySystem(), func(rec lifecycle.WorkRecord) error {
		if rec.Session().Binding() != s.session.Binding() {
			return fleet.ErrInterrupted
		}
		record(rec)
		s.session = rec.Session()
		return nil
	})
}

func (s *setup) linkHome() error {
	if s.session.E2B.ID == "" || s.session.Setup.HomeLinked {
		return nil
	}
	prov, err := s.commands.settings.Provider(s.session.Provider)
	if err == nil && prov.HomeLinker != nil {
		ctx, cancel := context.WithTimeout(s.ctx, settings.ChangeTimeout)
		defer cancel()
		err = prov.HomeLinker.LinkHome(ctx, s.session.Sandbox)
		err = s.commands.uses.Explain(s.ctx, prov, s.session.Key, s.session.Sandbox, err)
	}
	if err != nil {
		return err
	}
	return s.commit(func(rec lifecycle.WorkRecord) { rec.Setup().HomeLinked = true })
}

func (s *setup) run() error {
	profile, _ := s.commands.settings.Profiles().Named(s.session.Profile)
	if profile.Setup == "" || s.session.Setup.Done {
		return nil
	}
	run, err := s.commands.Get(s.ctx, s.session.Key, s.session.Setup.Command)
	lost := err == nil && run.State == fleet.CommandLost
	if errs.CodeOf(err) == errs.CodeCommandNotFound || lost {
		run, err = s.start(profile)
	}
	if err == nil {
		run, err = s.commands.Wait(s.ctx, run.Session, run.ID, run.Timeout+settings.ChangeTimeout)
	}
	if err != nil {
		return err
	}
	if run.Running() {
		return fleet.SandboxBusy(run.Session, "is still running its setup")
	}
	failure := run.Failure()
	err = s.commit(func(rec lifecycle.WorkRecord) {
		rec.Setup().Command = ""
		rec.Setup().Done = failure == ""
		if failure != "" {
			rec.Emit(fleet.Event{Type: fleet.EventSetupFailed, Sandbox: run.Sandbox, Detail: failure})
		}
	})
	if err != nil || failure == "" {
		return err
	}
	return errSetupFailed(profile, run).
		WithRemedy("Read the output of command " + string(run.ID) + ". The session's next use runs it again.")
}

func errSetupFailed(profile fleet.Profile, run fleet.CommandRun) *errs.Error {
	return errs.Errorf(errs.CodeSetupFailed, "the setup of profile %q failed in session %s: %s",
		profile.Name, run.Session.ID, run.Failure())
}

func setupCommand(profile fleet.Profile) sandbox.Command {
	return sandbox.Command{
		Line:       profile.Setup,
		Timeout:    cmp.Or(profile.SetupTimeout, fleet.DefaultSetupTimeout),
		AlsoMasked: process.SecretsIn(profile.Variables),
	}
}

// SetUpAhead runs a setup in a sandbox that is not the session's yet. No other replica
// could take that over, so it goes on record only when it has ended.
func (c *Commands) SetUpAhead(ctx context.Context, session fleet.Session, profile fleet.Profile, in sandbox.Ref) error {
	cmd, cmdErr := setupCommand(profile).WithDefaults()
	env, envErr := c.settings.Profiles().Env(session, nil)
	if err := cmp.Or(cmdErr, envErr); err != nil {
		return err
	}
	cmd.Env = env
	f, _ := c.claim(c.newRun(session.Key, in, fleet.BySystem().Actor, cmd))
	defer f.close()
	exit, err := f.runToEnd(ctx, profile, cmd, func(process.Chunk) {})
	if err != nil {
		return err
	}
	defer f.release()
	err = f.commit(func(rec lifecycle.WorkRecord) {
		rec.PutCommand(f.run)
		rec.Emit(fleet.Event{
			Type:    fleet.EventSetupStarted,
			Sandbox: in,
			Detail:  "that of profile " + string(profile.Name),
		})
		rec.Emit(f.run.Event(fleet.EventCommandStarted, ""))
		f.recordExit(rec, exit)
	})
	if err != nil {
		return err
	}
	run, err := c.db.Command(ctx, f.run.ID)
	if err == nil && run.Failure() != "" {
		return errSetupFailed(profile, run)
	}
	return err
}

func (s *setup) start(profile fleet.Profile) (fleet.CommandRun, error) {
	return s.launch(setupCommand(profile), fleet.ActivityExec, func(rec lifecycle.WorkRecord, run *fleet.CommandRun, _ *process.Spec) {
		rec.Setup().Command = run.ID
		rec.Emit(fleet.Event{
			Type:    fleet.EventSetupStarted,
			Sandbox: run.Sandbox,
			Detail:  "that of profile " + string(profile.Name),
		})
	})
}

// launch starts one of the profile's commands. Announce commits first, and may change what is started.
func (s *setup) launch(
	cmd sandbox.Command,
	activity fleet.Activity,
	announce func(lifecycle.WorkRecord, *fleet.CommandRun, *process.Spec),
) (fleet.CommandRun, error) {
	c := s.commands
	key := s.session.Key
	cmd, err := c.admit(s.ctx, key, cmd)
	if err != nil {
		return fleet.CommandRun{}, err
	}
	u, err := c.uses.BeginIfRunning(s.ctx, key, activity, fleet.BySystem())
	if err != nil {
		return fleet.CommandRun{}, err
	}
	defer u.Finish()
	run := c.newRun(key, u.Resolution().Sandbox, u.Actor(), cmd)
	spec := cmd.Spec()
	if err := s.commit(func(rec lifecycle.WorkRecord) { announce(rec, &run, &spec) }); err != nil {
		return run, err
	}
	return c.launch(u, run, spec)
}
