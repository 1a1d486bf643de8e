package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/sandboard/sandboard/internal/demo/samples"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// This file holds what goes wrong at a provider. The core is never told: it
// finds out by scanning.

const outageLasts = 20 * time.Second

// createAtProvider makes a sandbox without telling the core.
func (d *Demo) createAtProvider(ctx context.Context, provider sandbox.ProviderName, labels sandbox.Labels, files []samples.File) error {
	remote, err := d.providers[provider].Create(ctx, sandbox.CreateRequest{Labels: labels})
	if err != nil {
		return err
	}
	return d.importFiles(ctx, sandbox.Ref{Provider: provider, ID: remote.ID}, files)
}

func (d *Demo) labels(c chat) sandbox.Labels {
	session := fleet.Session{Key: c.key(), User: c.email(), Title: c.title}
	return d.core.Deployment().Labels(session, ident.New[fleet.Attempt](""))
}

// addUnboundSandbox makes a sandbox with a chat's labels and files. Its class depends on
// what the database knows of the chat.
func (d *Demo) addUnboundSandbox(ctx context.Context, c chat) error {
	return d.createAtProvider(ctx, c.provider(), d.labels(c), c.work(d.now()).files)
}

// loseBinding leaves things as a database restored from an older backup would.
func (d *Demo) loseBinding(ctx context.Context, c chat) error {
	if err := d.putSession(ctx, c); err != nil {
		return err
	}
	return d.addUnboundSandbox(ctx, c)
}

// duplicate gives a chat that has a sandbox a second one.
func (d *Demo) duplicate(ctx context.Context, c chat) error {
	return d.createAtProvider(ctx, c.provider(), d.labels(c), []samples.File{text("notes.txt", "Written in a second sandbox, after a create was sent twice.\n")})
}

// orphan ends a chat whose sandbox shows up only afterwards.
func (d *Demo) orphan(ctx context.Context, c chat) error {
	if err := d.putSession(ctx, c); err != nil {
		return err
	}
	if err := d.end(ctx, c); err != nil {
		return err
	}
	return d.addUnboundSandbox(ctx, c)
}

// vanish deletes a chat's sandbox at its provider.
func (d *Demo) vanish(ctx context.Context, c chat) error {
	session, err := d.core.Sessions.Get(ctx, c.key())
	if err != nil {
		return err
	}
	return d.provider(session.Provider).Delete(ctx, session.Sandbox)
}

func (d *Demo) outage(context.Context, chat) error {
	d.providers[large].outage.begin(outageLasts)
	return nil
}

func (d *Demo) breakReceiver(context.Context, chat) error {
	d.stage.outage.begin(outageLasts)
	return nil
}

func (d *Demo) editConfig(context.Context, chat) error {
	return d.stage.addProvider(fmt.Sprintf("%s-%d", globex, d.providersAdded.Add(1)))
}

// save does now what a few quiet seconds would.
func (d *Demo) save(ctx context.Context, c chat) error {
	_, err := d.core.Checkpoints.Take(ctx, c.key(), "", fleet.Cause{Actor: backend})
	return err
}
