package demo

import (
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/ui"
)

// SupportTenant is the one tenant that the presenter sees in the support role.
func (d *Demo) SupportTenant() fleet.Tenant { return acme }

func (c chat) page() string { return "/sessions/" + c.key().String() }

// Tour takes support's four tickets, and then one of an admin's. Three of them need commands.
func (d *Demo) Tour() []ui.TourStep {
	steps := []ui.TourStep{
		{Title: "“Where did my files go?”", Text: "Tom asks, so we have searched for him. Open his lost session, read what happened, and restore it.", Path: "/sessions?q=" + vanished.user + "%40"},
		{Title: "“What did it make?”", Text: "Open a file or two: workbooks, documents, notebooks and logs all show here.", Path: showcase.page() + "/files"},
		{Title: "“What leaks?”", Text: "These sandboxes outlived their sessions. Reap them: the preview says what that saves.", Path: "/sandboxes?class=orphan"},
		{Title: "Who looked?", Text: "All that you have just opened is in the audit. Next, try Tenants, or cause some trouble.", Path: "/audit?action=looks"},
	}
	if !d.canRun(hung) {
		return steps
	}
	return slices.Insert(steps, 1,
		ui.TourStep{Title: "“My agent hangs”", Text: "Open the running build to see what it waits for, and stop it.", Path: hung.page()},
		ui.TourStep{Title: "“It failed: what did it print?”", Text: "Open the command that was killed. Its output is kept, with the cause.", Path: starved.page()},
		ui.TourStep{Title: "“The file was right an hour ago”", Text: "A sed command ruined report.md. Open its change and bring the file back. Then undo the tidying.", Path: ruined.page()},
	)
}
