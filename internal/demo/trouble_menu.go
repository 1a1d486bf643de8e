package demo

import (
	"cmp"
	"context"
	"fmt"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/server/ui"
)

// A trouble is a button. It works on a new chat, whatever the presenter has done to the others.
type trouble struct {
	ui.Trouble
	steps []step
	// shownAt is the page that shows the result. Empty means the chat's own.
	shownAt string
}

type step func(context.Context, chat) error

func (d *Demo) troubles() []trouble {
	button := func(id, label, text, repair, shownAt string, steps ...step) trouble {
		return trouble{ui.Trouble{ID: id, Label: label, Text: text, Repair: repair}, steps, shownAt}
	}
	seconds := fmt.Sprintf("%.0f seconds", outageLasts.Seconds())
	return []trouble{
		button("vanish", "Lose a sandbox", "The provider deletes a sandbox that is in use.",
			"Its files are in a checkpoint. Restore it, or let its next use do that.", "", d.startChat, d.save, d.vanish),
		button("forget", "Lose the database too", "A session's sandbox and its record are both gone.",
			"Make a new plan to recover. It rebuilds the session from its checkpoints.", "/plans", d.forget),
		button("binding", "Lose a binding", "The sandbox lives on, but its session has forgotten it.",
			"Recover all: the session takes its sandbox back.", "/sandboxes?class=recoverable", d.loseBinding),
		button("unrecorded", "Forget a session", "The database has never heard of a sandbox's session.",
			"Recover all: the session is rebuilt from the sandbox's labels.", "/sandboxes?class=unrecorded", d.addUnboundSandbox),
		button("duplicate", "Make a duplicate", "A session gets a second sandbox.",
			"Reap all: each spare one is archived, and then deleted.", "/sandboxes?class=duplicate", d.startChat, d.duplicate),
		button("orphan", "Leak an orphan", "A sandbox outlives its session.",
			"Reap all: each is archived, and then deleted.", "/sandboxes?class=orphan", d.orphan),
		button("outage", "Take a provider down", "A provider fails for "+seconds+".",
			"There is nothing to repair, since no session loses its sandbox. Scan again once it is back.", "/providers", d.outage),
		button("webhook", "Break a webhook", "A webhook's receiver fails for "+seconds+".",
			"Events wait in order. Once it is back, send a test, and they follow.", "/", d.breakReceiver, d.startChat),
		button("config", "Edit the configuration", "The file gains a provider for one tenant.",
			"Reload, under Configuration: it applies with no restart.", "/providers#configuration", d.editConfig),
	}
}

// Troubles lists what [Demo.Cause] can do.
func (d *Demo) Troubles() []ui.Trouble {
	var buttons []ui.Trouble
	for _, t := range d.troubles() {
		buttons = append(buttons, t.Trouble)
	}
	return buttons
}

// Cause makes a trouble, lets a scan find it, and returns the page that shows it.
func (d *Demo) Cause(ctx context.Context, id string) (string, error) {
	for _, t := range d.troubles() {
		if t.ID != id {
			continue
		}
		c := d.newChat()
		for _, step := range t.steps {
			if err := step(ctx, c); err != nil {
				return "", err
			}
		}
		_, err := d.core.Scans.Run(ctx)
		return cmp.Or(t.shownAt, c.page()), err
	}
	return "", errs.Invalid("the demo has no trouble named %q", id)
}
