package work

import (
	"cmp"
	"context"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// Unowned is a command that has ended in a sandbox of no session. Nothing of it is on record.
type Unowned struct {
	Run    fleet.CommandRun
	Output []process.Chunk
}

// SetUpSpare runs a profile's setup in a spare.
func (c *Commands) SetUpSpare(ctx context.Context, profile fleet.Profile, in sandbox.Ref) (Unowned, error) {
	cmd := setupCommand(profile)
	cmd.Env = profile.Env
	return c.RunUnowned(ctx, profile, in, cmd, func(process.Chunk) {})
}

// RunUnowned runs a command in a spare, within a profile's bounds, and shows its output as it comes.
func (c *Commands) RunUnowned(
	ctx context.Context,
	profile fleet.Profile,
	in sandbox.Ref,
	cmd sandbox.Command,
	show func(process.Chunk),
) (Unowned, error) {
	cmd, err := cmd.WithDefaults()
	if err != nil {
		return Unowned{}, err
	}
	f, _ := c.claim(c.newRun(fleet.SessionKey{}, in, fleet.BySystem().Actor, cmd))
	defer f.close()
	exit, err := f.runToEnd(ctx, profile, cmd, show)
	if err == nil {
		f.releaseProcess()
		f.run.Printed = f.offset
		endWith(&f.run, exit, c.now())
	}
	return Unowned{Run: f.run, Output: f.kept.Masked()}, err
}

// runToEnd is for a command that no other replica could take over, since it is not on record.
func (f *follower) runToEnd(ctx context.Context, profile fleet.Profile, cmd sandbox.Command, show func(process.Chunk)) (process.Exit, error) {
	in := f.run.Sandbox
	host, err := f.commands.settings.Host(in)
	if err != nil {
		return process.Exit{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(cmd.Timeout, defaultTimeout)+settings.ChangeTimeout)
	defer cancel()
	var exit process.Exit
	err = f.startConfined(ctx, f.commands.settings.Configured(in.Provider), profile, cmd.Spec())
	if err == nil {
		exit, err = host.Follow(ctx, process.ID(f.run.ID), process.Follow{}, func(chunk process.Chunk) error {
			f.keep(chunk)
			show(chunk)
			return nil
		})
	}
	if err != nil {
		return exit, errs.Unavailable("run a command in a new sandbox", err)
	}
	return exit, nil
}
