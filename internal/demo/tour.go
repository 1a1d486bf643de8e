package demo

import (
	"cmp"
	"context"
	"net/url"
	"slices"

	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/ui"
	"github.com/sandboard/sandboard/internal/workspace"
)

// SupportTenant is the one tenant that the presenter sees in the support role.
func (d *Demo) SupportTenant() fleet.Tenant { return acme }

func (c chat) page() string { return "/sessions/" + c.key().String() }

func (c chat) filePage(path workspace.Path) string {
	return c.page() + "/files?path=" + url.QueryEscape(string(path))
}

// Tour lists what to show, in order.
func (d *Demo) Tour() []ui.TourStep {
	steps := []ui.TourStep{
		{Title: "Find a customer", Text: "One box searches emails, titles, labels and ids.", Path: "/sessions?q=maria"},
		{Title: "Open any file", Text: "Spreadsheets, notebooks, PDFs and code open in the browser.", Path: showcase.filePage(workspace.Root)},
		{Title: "Follow a log", Text: "This job is still writing. Looking never keeps a sandbox alive.", Path: showcase.filePage(growingLog) + "&at=end&view=text&follow=1"},
		{Title: "“Where did my files go?”", Text: "This sandbox was reaped for idleness, and came back with its files.", Path: cameBack.page()},
		{Title: "Lose the database too", Text: "This session's sandbox and record are both gone. Apply the plan, and open it: its checkpoint has its files.", Path: "/plans/" + string(d.recovery)},
		{Title: "Stop the leaks", Text: "Preview a reap of these orphans, and see what it saves.", Path: "/sandboxes?class=orphan"},
		{Title: "Undo a reclaim", Text: "A whole tenant was reclaimed a few hours ago. Bring it back.", Path: "/plans/" + string(d.undoable)},
		{Title: "See who looked", Text: "Every file that you have just opened is in the audit.", Path: "/audit"},
	}
	if !d.canRun(hung) {
		return steps
	}
	return slices.Insert(steps, 3,
		ui.TourStep{Title: "“It was right an hour ago”", Text: "One of four commands ruined report.md. Open the checkpoint beside it, and bring the file back.", Path: ruined.page()},
		ui.TourStep{Title: "“My agent hangs”", Text: "Open the running build, watch its memory climb, and stop it.", Path: hung.page()},
		ui.TourStep{Title: "“Why did it die?”", Text: "This job ran out of memory. Its output is kept.", Path: starved.page()},
		ui.TourStep{Title: "Open its web app", Text: "Open port 3000, or step in through the Terminal tab.", Path: webApp.page()},
	)
}

// A trouble is a button. Its steps run on a new chat, so that it works
// whatever the presenter has done to the others.
type trouble struct {
	ui.Trouble
	steps []func(context.Context, chat) error
	// shownAt is the page that shows the result. Empty means the chat's own.
	shownAt string
}

func (d *Demo) troubles() []trouble {
	button := func(id, label, text, shownAt string, steps ...func(context.Context, chat) error) trouble {
		return trouble{ui.Trouble{ID: id, Label: label, Text: text}, steps, shownAt}
	}
	return []trouble{
		button("binding", "Lose a binding", "The sandbox lives on, but its session has forgotten it.", "/sandboxes?class=recoverable", d.loseBinding),
		button("duplicate", "Make a duplicate", "A session gets a second sandbox.", "/sandboxes?class=duplicate", d.startChat, d.duplicate),
		button("orphan", "Leak an orphan", "A sandbox outlives its session.", "/sandboxes?class=orphan", d.orphan),
		button("unrecorded", "Forget a session", "The database has never heard of a sandbox's session.", "/sandboxes?class=unrecorded", d.addUnboundSandbox),
		button("vanish", "Lose a sandbox", "The provider deletes a sandbox that is in use.", "", d.startChat, d.vanish),
		button("outage", "Take a provider down", "It fails for "+outageLasts.String()+". No session loses its sandbox.", "/providers", d.outage),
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
