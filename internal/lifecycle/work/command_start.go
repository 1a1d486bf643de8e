package work

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle"
	"github.com/sandboard/sandboard/internal/lifecycle/background"
	"github.com/sandboard/sandboard/internal/lifecycle/proxy"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/span"
	"github.com/sandboard/sandboard/internal/workspace"
)

// startTimeout bounds the start of a command, with the installing of a guest.
const startTimeout = 30 * time.Second

// How long a command and a terminal last unless told otherwise.
const (
	defaultTimeout  = time.Hour
	terminalTimeout = 12 * time.Hour
	// TerminalIdle is how long a terminal stays with nothing typed.
	TerminalIdle = 15 * time.Minute
)

// Commands runs commands in sessions' sandboxes. A command lives in its sandbox's
// guest, so it outlives its caller and this server.
type Commands struct {
	db       *lifecycle.DB
	settings *settings.Current
	jobs     *background.Runner
	now      func() time.Time

	scans       *lifecycle.Scans
	uses        *lifecycle.Uses
	checkpoints *lifecycle.Checkpoints
	proxy       *proxy.Proxy
	// followed maps the id of each command that this replica follows to its [follower].
	followed sync.Map
	readers  readers
}

// NewCommands returns the Commands of an engine.
func NewCommands(core *lifecycle.Core, outbound *proxy.Proxy) *Commands {
	return &Commands{
		db:          core.DB,
		settings:    core.Settings,
		jobs:        core.Jobs,
		now:         core.Now,
		scans:       core.Scans,
		uses:        core.Uses,
		checkpoints: core.Checkpoints,
		proxy:       outbound,
	}
}

// Start resolves the session, starts a command, and does not wait for it.
func (c *Commands) Start(
	ctx context.Context,
	key fleet.SessionKey,
	cmd sandbox.Command,
	actor fleet.Actor,
) (fleet.CommandRun, fleet.Resolution, error) {
	if !cmd.Background {
		cmd.Timeout = cmp.Or(cmd.Timeout, defaultTimeout)
	}
	cmd, err := c.admit(ctx, key, cmd)
	if err != nil {
		return fleet.CommandRun{}, fleet.Resolution{}, err
	}
	u, err := c.uses.Begin(ctx, key, fleet.ActivityExec, actor)
	if err != nil {
		return fleet.CommandRun{}, fleet.Resolution{}, err
	}
	defer u.Finish()
	run, err := c.launch(u, c.newRun(key, u.Resolution().Sandbox, u.Actor(), cmd), cmd.Spec())
	return run, u.Resolution(), err
}

// OpenTerminal starts an interactive shell for a person. It never provisions or wakes.
func (c *Commands) OpenTerminal(
	ctx context.Context,
	key fleet.SessionKey,
	size process.Size,
	cause fleet.Cause,
) (fleet.CommandRun, error) {
	session, err := c.db.Get(ctx, key)
	if err := cmp.Or(cause.RequireReason(), err, c.canRun(session)); err != nil {
		return fleet.CommandRun{}, err
	}
	u, err := c.uses.BeginIfRunning(ctx, key, fleet.ActivityExec, cause)
	if err != nil {
		return fleet.CommandRun{}, err
	}
	defer u.Finish()
	profile, _ := c.settings.Profiles().Of(session) // The session's own env is not for people to see.
	// Without HISTFILE, the shell would leave its history among the customer's files.
	cmd := sandbox.Command{
		Dir:      workspace.Root,
		Env:      settings.Overlay(profile.Env, map[string]string{"HISTFILE": ""}),
		Timeout:  terminalTimeout,
		Terminal: size,
	}
	own, _ := c.settings.Profiles().OwnEnv(session) // An env that cannot be opened must not keep an admin out.
	cmd.AlsoMasked = process.SecretsIn(own)
	run := c.newRun(key, u.Resolution().Sandbox, u.Actor(), cmd)
	spec := cmd.Spec()
	run.Terminal = true
	spec.IdleTimeout = TerminalIdle
	return c.launch(u, run, spec)
}

// admit gives a command its defaults, and its session's environment.
func (c *Commands) admit(ctx context.Context, key fleet.SessionKey, cmd sandbox.Command) (sandbox.Command, error) {
	cmd, err := cmd.WithDefaults()
	if err != nil {
		return cmd, err
	}
	session, err := c.db.Get(ctx, key)
	err = cmp.Or(err, c.canRun(session), session.CheckWork())
	if err == nil {
		cmd.Env, err = c.settings.Profiles().Env(session, cmd.Env)
	}
	return cmd, err
}

// canRun refuses before a sandbox is made for a command that cannot run.
func (c *Commands) canRun(session fleet.Session) error {
	if prov := c.settings.Configured(session.Provider); prov != nil && session.CheckUsable() == nil {
		return prov.CanHost()
	}
	return nil
}

func (c *Commands) newRun(
	key fleet.SessionKey,
	in sandbox.Ref,
	actor fleet.Actor,
	cmd sandbox.Command,
) fleet.CommandRun {
	line, program := cmd.Masked()
	return fleet.CommandRun{
		ID:         ident.New[fleet.CommandID]("c-"),
		Session:    key,
		Sandbox:    in,
		Actor:      actor.Name,
		Line:       line,
		Dir:        cmd.Dir,
		Started:    c.now(),
		Timeout:    cmd.Timeout,
		Background: cmd.Background,
		Size:       cmd.Terminal,
		Program:    program,
		Cell:       cellRunOf(cmd),
		State:      fleet.CommandRunning,
	}
}

// launch hands a command from its caller's use to a follower in the background.
func (c *Commands) launch(u *lifecycle.Use, run fleet.CommandRun, spec process.Spec) (fleet.CommandRun, error) {
	f, _ := c.claim(run)
	if err := f.start(u, spec); err != nil {
		defer f.close()
		return run, f.failStart(u, err)
	}
	follow := f.takeOver(u.Resolution().Epoch)
	run.PID = f.run.PID
	err := u.Acknowledge(func(rec lifecycle.WorkRecord) {
		if !run.Background {
			rec.Announce(f.use)
		}
		if run.Program != nil { // An E2B client knows its process only by the PID.
			rec.EditRunning(run.ID, func(stored *fleet.CommandRun) { stored.PID = run.PID })
		}
	})
	follow()
	u.FollowChanges()
	return run, err
}

// start commits the intent, and then starts the process.
func (f *follower) start(u *lifecycle.Use, spec process.Spec) error {
	if err := u.Provider().CanHost(); err != nil {
		return err
	}
	host := u.Provider().Hosts.Host(f.run.Sandbox.ID)
	if !u.Provider().Hosts.Ready() {
		// This waits for the guest to be compiled, which can take longer than a start may.
		if _, err := host.Resources(u.Context(), true); err != nil {
			return err
		}
		f.run.Started = f.commands.now()
	}
	if err := recordStart(u, f.run); err != nil {
		return err
	}
	spec.Step = u.ProcessStep()
	profile, _ := f.commands.settings.Profiles().Of(u.Session())
	// A start that was cut off could still reach the guest after its kill, and then run with nobody following it.
	ctx, release := u.PastHangUp()
	defer release()
	w := settings.Watch(ctx, startTimeout)
	return w.End(f.startConfined(w.Context, u.Provider(), profile, spec))
}

// startConfined starts the process within its profile's bounds.
func (f *follower) startConfined(ctx context.Context, prov *settings.Provider, profile fleet.Profile, spec process.Spec) (err error) {
	spec.DiskLimit = profile.Over(prov.Caps.Shape).Disk
	if spec.Outbound, err = f.commands.proxy.For(profile); err != nil {
		return err
	}
	ctx, work := span.Start(ctx, "start command", attribute.String("sandboard.command", string(f.run.ID)))
	spec.TraceParent = span.Parent(ctx)
	status, err := prov.Hosts.Host(f.run.Sandbox.ID).Start(ctx, process.ID(f.run.ID), spec)
	work.End(err)
	f.seen = err == nil
	f.run.PID = status.PID
	if err == nil && spec.Outbound != nil {
		f.commands.proxy.Carry(f.run.Session, f.run.Sandbox)
	}
	return err
}

// failStart kills a process whose start may have worked after all.
func (f *follower) failStart(u *lifecycle.Use, err error) error {
	switch errs.CodeOf(err) { //nolint:exhaustive // Any other leaves it unknown whether something ran.
	case errs.CodeInternal, errs.CodeProviderUnavailable:
		_, _ = f.kill(process.CauseHangUp)
	case errs.CodeInvalid, errs.CodeFileNotFound, errs.CodeUnsupported, errs.CodeDiskFull:
		return f.refuse(u.Failure(err))
	}
	return f.fail(u.Failure(err))
}

func recordStart(u *lifecycle.Use, run fleet.CommandRun) error {
	return u.Record(func(rec lifecycle.WorkRecord) {
		rec.Announce(u)
		rec.PutCommand(run)
		event := fleet.Event{Type: fleet.EventCommandStarted, Sandbox: run.Sandbox, Command: run.ID}
		if run.Terminal {
			event.Type = fleet.EventTerminalOpened
		}
		rec.Emit(event)
	})
}
