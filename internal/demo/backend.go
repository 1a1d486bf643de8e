package demo

import (
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file holds what the product's backend would do in a chat.

func (d *Demo) putSession(ctx context.Context, c chat) error {
	email := c.email()
	_, _, err := d.core.Sessions.Put(ctx, c.key(), fleet.SessionDetails{
		User: &email, Title: &c.title, Provider: c.provider(), Labels: sandbox.Labels{"agent": c.job.String()},
	}, backend)
	return err
}

// startChat opens a chat and does its first turn.
func (d *Demo) startChat(ctx context.Context, c chat) error {
	if err := d.putSession(ctx, c); err != nil || c.pattern == neverUsed {
		return err
	}
	work := c.work(d.now())
	if err := d.beginTurn(ctx, c, c.job.request()); err != nil {
		return err
	}
	if err := d.upload(ctx, c, work.files...); err != nil {
		return err
	}
	return d.run(ctx, c, work.commands...)
}

func (d *Demo) beginTurn(ctx context.Context, c chat, title string) error {
	_, _, err := d.core.Sessions.PutTurn(ctx, c.key(), ident.New[fleet.TurnID]("message-"), title, backend)
	return err
}

// followUp is a later turn of a chat.
func (d *Demo) followUp(ctx context.Context, c chat) error {
	if err := d.beginTurn(ctx, c, "Is this still up to date?"); err != nil {
		return err
	}
	return d.upload(ctx, c, text("notes.txt", "%s\nChecked again at %s. Nothing needs to change.\n", c.title, d.now().UTC().Format(time.DateTime)))
}

// upload sends files as a folder, so that their dates are the demo's and not the disk's.
func (d *Demo) upload(ctx context.Context, c chat, files ...samples.File) error {
	_, err := d.core.Files.Unpack(ctx, c.key(), workspace.Root, treeOf(files, d.now()), backend)
	return err
}

// canRun is false without bubblewrap, which the demo does not need.
func (d *Demo) canRun(c chat) bool { return d.providers[c.provider()].Capabilities().ExecProblem == "" }

func (d *Demo) run(ctx context.Context, c chat, lines ...string) error {
	if !d.canRun(c) {
		return nil
	}
	for _, line := range lines {
		if _, _, err := d.core.Commands.Exec(ctx, c.key(), sandbox.Command{Line: line}, backend); err != nil {
			return err
		}
	}
	return nil
}

func (d *Demo) end(ctx context.Context, c chat) error {
	_, err := d.core.Sessions.End(ctx, c.key(), false, fleet.Cause{Actor: backend, Reason: "the user closed the chat"})
	return err
}

// importFiles puts files in a sandbox as a program inside it would, dated by the demo's clock.
func (d *Demo) importFiles(ctx context.Context, ref sandbox.Ref, files []samples.File) error {
	return d.provider(ref.Provider).Workspace(ref.ID).Import(ctx, treeOf(files, d.now()))
}
