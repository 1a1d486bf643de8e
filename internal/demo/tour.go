package demo

import (
	"slices"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server/ui"
)

// SupportTenant is the one tenant that the presenter sees in the support role.
func (d *Demo) SupportTenant() fleet.Tenant { return acme }

func (c chat) page() string { return "/sessions/" + c.key().String() }

func (c chat) search() string { return "/sessions?q=" + c.user + "%40" }

type stop struct {
	ui.TourStep
	// needsCommands leaves it out where sandboxes cannot run any.
	needsCommands bool
}

// Tour takes support's four tickets and then an admin's five, in about half a minute each.
func (d *Demo) Tour() (steps []ui.TourStep) {
	at := func(title, text, path string, needsCommands bool) stop {
		return stop{ui.TourStep{Title: "“" + title + "”", Text: text, Path: path}, needsCommands}
	}
	stops := []stop{
		at("Where did my files go?", "Tom asks, so we have searched for him. Open his lost session, read what happened, and restore it.", vanished.search(), false),
		at("My agent hangs", "Open the running build to see what it waits for, and stop it.", hung.page(), true),
		at("Which step ruined the file?", "Click “changed report.md” beside the sed command, and bring the file back.", ruined.page(), true),
		at("Is it only this user?", "Omar's chart failed. Open his session, and follow the link under the failed step.", plotters[1].search(), true),
		at("Roll out the new image", "The charts profile has been mended, but its sandboxes are the old ones. Renew them.", "/providers#profiles", true),
		at("What leaks?", "These sandboxes outlived their sessions. Reap them: the preview says what that saves.", "/sandboxes?class=orphan", false),
		at("Stop this abuser", "One sandbox has kept a core busy. Suspend it, here on the overview.", "/", true),
		at("Allow only our mirror", "This profile reaches one host. The step that failed names the host that it was refused.", walledIn.page(), true),
		at("Erase this customer", "Tom is leaving. Choose Erase under More: the preview lists all that goes, and a receipt stays.", vanished.page(), false),
	}
	for _, s := range slices.DeleteFunc(stops, func(s stop) bool { return s.needsCommands && !d.canRun(hung) }) {
		steps = append(steps, s.TourStep)
	}
	return steps
}
