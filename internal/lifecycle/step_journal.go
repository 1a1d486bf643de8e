package lifecycle

import (
	"context"

	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/journal"
	"github.com/sandboard/sandboard/internal/lifecycle/settings"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/workspace"
)

// This file tells a sandbox's journal where each step begins and ends. A journal that cannot be
// told never fails the step: its changes are then saved with no cause.

// journalStep returns the journal of a session's sandbox, if one is to be kept, and what to tell it of a step.
func (s *Checkpoints) journalStep(session fleet.Session, id fleet.StepID) (sandbox.Journal, journal.Step) {
	kept := s.journalOf(session)
	if kept == nil {
		return nil, journal.Step{}
	}
	s.prompts.putOff(session.Key)
	return kept, journal.Step{ID: journal.StepID(id), Exclude: s.checkpointStore.Of(session.Key).Exclusions()}
}

// openCall is a file call or a rewind that the journal has heard begin.
type openCall struct {
	journal sandbox.Journal
	id      journal.StepID
}

// beginCall returns nil where no journal is kept. Claim, if set, is the only path that the call changes.
func (s *Checkpoints) beginCall(
	ctx context.Context,
	session fleet.Session,
	id fleet.StepID,
	claim workspace.Path,
) *openCall {
	kept, step := s.journalStep(session, id)
	if kept == nil || id == "" || !s.settings.Configured(session.Provider).Hosts.Ready() {
		return nil
	}
	step.Claim = []byte(claim)
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	if kept.Begin(ctx, step) != nil {
		return nil
	}
	return &openCall{journal: kept, id: step.ID}
}

// end returns once the call's changes are set aside. It goes on if the caller has left.
func (call *openCall) end(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, settings.CallTimeout)
	defer cancel()
	_ = call.journal.End(ctx, call.id) // The next save finds out what became of the journal.
}

// BeginFileCall comes before the use changes files. Claim, if set, is the only path that it changes.
func (u *Use) BeginFileCall(claim workspace.Path) {
	u.call = u.uses.checkpoints.beginCall(u.ctx, u.session, u.step, claim)
}

// endFileCall ends the use's step, if it has one, while meanwhile runs.
func (u *Use) endFileCall(meanwhile func()) {
	call := u.call
	if call == nil {
		meanwhile()
		return
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		call.end(u.uses.jobs.Context())
	}()
	meanwhile()
	<-ended
	u.call = nil
	u.uses.checkpoints.saveSoon(u.flight.key, gapAfterStep)
}

// ProcessStep returns what makes a process of the use a step, or nil where no journal is kept.
func (u *Use) ProcessStep() *journal.Step {
	kept, step := u.uses.checkpoints.journalStep(u.session, "")
	if kept == nil {
		return nil
	}
	return &step
}

// FollowChanges sees that what a command writes is heard of, although nobody waits for its end.
func (u *Use) FollowChanges() {
	checkpoints := u.uses.checkpoints
	if !checkpoints.isFollowing(u.res.Sandbox) && checkpoints.journalOf(u.session) != nil {
		checkpoints.saveSoon(u.flight.key, gapInStep)
	}
}

func (c *change) NoteOutcome(run fleet.CommandRun, outcome *journal.Outcome) {
	switch {
	case outcome == nil:
	case !outcome.Changed:
		c.SetStepFiles(fleet.StepID(run.ID), fleet.FilesUnchanged)
	case run.Sandbox.ID == c.session.LastSandbox:
		c.noteSetAside(fleet.StepID(run.ID))
	}
}

func (c *change) noteSetAside(id fleet.StepID) {
	c.SetStepFiles(id, fleet.FilesSetAside)
	state := c.session.Journaling()
	state.SetAside = true
	c.session.Saving.Journal = state
}

// SaveOutcome follows the commit of a command's end, and has what the journal holds saved in the background.
func (s *Checkpoints) SaveOutcome(key fleet.SessionKey, outcome *journal.Outcome) {
	if outcome != nil && (outcome.Changed || outcome.Unsaved) {
		s.saveSoon(key, gapAfterStep)
	}
}
