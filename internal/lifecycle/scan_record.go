package lifecycle

import (
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/ident"
	"github.com/sandboard/sandboard/internal/lifecycle/phrase"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
)

// recordNew records a sandbox that the database does not have. If the database lacks
// its session too, it does so only once erased says what became of that.
func (s *Scans) recordNew(c *change, prov *settings.Provider, remote sandbox.Remote, erased erasedKeys) (done bool) {
	row := c.rowFor(prov.Name, remote)
	if id, isSpare := s.deployment.Spare(remote.Labels); isSpare {
		c.recordSpare(id, row.Ref)
		return true
	}
	_, ours := s.deployment.Owner(remote.Labels)
	if ours && !c.session.Key.IsZero() {
		made := candidate{remote: remote}
		wasErased, asked := erased[c.session.Key]
		switch {
		case !c.known && wasErased, c.cameOfErasedCreate(remote):
			c.discardErased(row, s.deployment.Pseudonym(c.session.Key))
		case !c.known && !asked:
			return false
		case made.from(c.session.Attempt), made.from(c.session.Move.Attempt):
			// A create that is under way records its own sandbox.
		default:
			c.recordFound(row)
		}
		return true
	}
	row.Session = fleet.SessionKey{}
	row.User = ""
	row.Title = ""
	row.Class = fleet.ClassForeign
	row.ClassSince = c.now
	if !ours {
		row.Deployment = fleet.Deployment(labelText(remote.Labels[sandbox.LabelDeployment], ident.MaxLength))
	}
	if c.watch(&row, prov.Watch, remote.Labels) {
		c.recordFound(row)
		c.followWatched()
		return true
	}
	c.put(row)
	c.emitAbout(row, fleet.Event{Type: fleet.EventSandboxFound, Detail: "it is not ours"})
	return true
}

// recordUnknown records those of a provider's sandboxes that have no row yet.
func (c *change) recordUnknown(provider sandbox.ProviderName, remotes []sandbox.Remote) {
	for _, remote := range remotes {
		if _, found := c.Sandbox(sandbox.Ref{Provider: provider, ID: remote.ID}); !found {
			c.recordFound(c.rowFor(provider, remote))
		}
	}
}

func (c *change) recordFound(row fleet.Sandbox) {
	c.put(row)
	row.Class = classify(row, c.session, c.known)
	c.emitAbout(row, fleet.Event{Type: fleet.EventSandboxFound, Detail: phrase.LowerFirst(row.Why())})
}

// emitAbout files an event under the sandbox's own session, which for a foreign
// one is none, whatever its labels claim.
func (c *change) emitAbout(row fleet.Sandbox, e fleet.Event) {
	defer func(key fleet.SessionKey) { c.session.Key = key }(c.session.Key)
	c.session.Key = row.Session
	e.Sandbox = row.Ref
	c.Emit(e)
}

// recordRemote records a change that someone else made at the provider, with the
// reason for a stop if the provider gave one.
func (c *change) recordRemote(row fleet.Sandbox, remote sandbox.Remote) {
	state := remote.State
	if !state.Usable() {
		c.recordLoss(row, state)
		return
	}
	bound := row.Ref == c.session.Binding()
	if row.Problem.Pausing && state.Asleep() {
		row.Problem = fleet.Problem{}
	}
	event := fleet.Event{Type: fleet.EventSandboxPaused, Detail: "this happened at the provider"}
	switch state {
	case sandbox.StateRunning:
		event.Type = fleet.EventSandboxResumed
	case sandbox.StateStopped:
		event.Detail = stopNote(row, remote)
	}
	if bound && c.session.Watched && state == sandbox.StateRunning {
		c.Touch(fleet.ActivityScan)
	}
	c.putState(row, state)
	c.emitAbout(row, event)
	if row.Watched() {
		c.followWatched()
	}
}

// recordLoss records that the provider, asked by id, called a sandbox dead or
// gone. Apart from a removal, this is the only way in which a session is unbound.
func (c *change) recordLoss(row fleet.Sandbox, state sandbox.State) {
	if row.State == sandbox.StateGone || row.State == state {
		return
	}
	event := fleet.Event{Type: fleet.EventSandboxVanished, Detail: "Sandboard did not delete it"}
	if state == sandbox.StateDead {
		event.Detail = "it will never run again, but its files may still be saved"
	}
	if row.Class == fleet.ClassForeign {
		event = fleet.Event{Type: fleet.EventSandboxChanged, Detail: "it is " + string(state) + " at the provider"}
	}
	if row.Removal.Phase != "" && row.Removal.Cause.Plan != "" {
		c.because(row.Removal.Cause, func() { c.FinishItem(fleet.ResultSkipped, "It was already gone.", "") })
	}
	bound := row.Ref == c.session.Binding()
	if bound && c.session.Watched {
		c.unbind(fleet.LossDeparted)
	} else if bound {
		c.unbind(fleet.LossVanished)
	}
	row.Removal = fleet.Removal{}
	row.Problem = fleet.Problem{}
	c.putState(row, state)
	c.emitAbout(row, event)
	if bound && c.session.Watched {
		c.followWatched()
	}
}
