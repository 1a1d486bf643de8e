package demo

import (
	"bytes"
	"context"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/fleet"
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
	if err := d.upload(ctx, c, work.files[0], work.files[1:]...); err != nil {
		return err
	}
	for _, line := range work.commands {
		if err := d.run(ctx, c, line); err != nil {
			return err
		}
	}
	return nil
}

// followUp is a later turn of a chat.
func (d *Demo) followUp(ctx context.Context, c chat) error {
	return d.upload(ctx, c, text("notes.txt", "%s\nChecked again at %s. Nothing needs to change.\n", c.title, d.now().UTC().Format(time.DateTime)))
}

// upload writes one file through the core, and leaves what the agent made of it.
func (d *Demo) upload(ctx context.Context, c chat, file samples.File, made ...samples.File) error {
	_, res, err := d.core.Files.Write(ctx, c.key(), workspace.Root+workspace.Path("/"+file.Path), bytes.NewReader(file.Data), backend)
	if err != nil {
		return err
	}
	// The upload is left again too, so that its date is the demo's and not the disk's.
	return d.importFiles(ctx, res.Sandbox, append([]samples.File{file}, made...))
}

// canRun is false without bubblewrap, which the demo does not need.
func (d *Demo) canRun(c chat) bool { return d.providers[c.provider()].Capabilities().ExecProblem == "" }

func (d *Demo) run(ctx context.Context, c chat, line string) error {
	if !d.canRun(c) {
		return nil
	}
	_, _, err := d.core.Commands.Exec(ctx, c.key(), sandbox.Command{Line: line}, backend)
	return err
}

func (d *Demo) end(ctx context.Context, c chat) error {
	_, err := d.core.Sessions.End(ctx, c.key(), false, fleet.Cause{Actor: backend, Reason: "the user closed the chat"})
	return err
}

// importFiles puts files in a sandbox as a program inside it would, dated by the demo's clock.
func (d *Demo) importFiles(ctx context.Context, ref sandbox.Ref, files []samples.File) error {
	return d.provider(ref.Provider).Workspace(ref.ID).Import(ctx, treeOf(files, d.now()))
}
