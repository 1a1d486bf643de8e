package lifecycle

import (
	"slices"
	"strings"
	"unicode"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// watch gives a foreign sandbox to the change's session, opening that as a
// watched one. It declines a session of our own: labels must not let another
// program's files appear in it.
func (c *change) watch(row *fleet.Sandbox, watch *sandbox.Watch, labels sandbox.Labels) bool {
	ownSession := c.known && !c.session.Watched
	if watch == nil || row.Class != fleet.ClassForeign || c.session.Key.IsZero() || ownSession {
		return false
	}
	row.Session = c.session.Key
	row.User = labelText(labels[watch.UserLabel], fleet.MaxUserLength)
	if !c.known {
		c.createSession(row.Ref.Provider)
		c.session.Watched = true
		c.Emit(fleet.Event{Type: fleet.EventSessionWatched, Sandbox: row.Ref})
	}
	if row.User != "" {
		c.session.User = row.User
	}
	c.Touch(fleet.ActivityScan)
	return true
}

// followWatched points a watched session at its newest sandbox, preferring one
// that runs: its program may have replaced one that has exited.
func (c *change) followWatched() {
	if c.session.SandboxState == sandbox.StateRunning || c.session.Doing != "" {
		return
	}
	rows := slices.DeleteFunc(c.sandboxes(), func(row fleet.Sandbox) bool {
		return !row.Watched() || !row.State.Usable() || row.Unfinished()
	})
	running := slices.DeleteFunc(slices.Clone(rows), func(row fleet.Sandbox) bool {
		return row.State != sandbox.StateRunning
	})
	if len(running) > 0 || c.session.IsBound() {
		rows = running
	}
	if len(rows) == 0 {
		return
	}
	newest := slices.MaxFunc(rows, func(a, b fleet.Sandbox) int { return a.FirstSeen.Compare(b.FirstSeen) })
	if c.session.IsBound() {
		c.unbind(fleet.LossDeparted)
		c.Emit(fleet.Event{
			Type:    fleet.EventSandboxChanged,
			Sandbox: newest.Ref,
			Detail:  "it runs, so the session now shows its files",
		})
	}
	c.bind(newest, newest.State)
}

// labelText makes a label from a provider, which nobody has checked, fit to store.
func labelText(text string, limit int) string {
	runes := []rune(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text))
	return string(runes[:min(len(runes), limit)])
}
