package templates

import (
	"context"
	"net/url"
	"strings"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// CheckpointsView is a page of a session's checkpoints, newest first.
type CheckpointsView struct {
	Session      fleet.Session
	Totals       fleet.CheckpointTotals
	Show         fleet.CheckpointFilter
	Page         Listing[fleet.Checkpoint]
	Index        fleet.StepIndex
	Policy       fleet.Policy
	Can, Allowed fleet.SessionActions
}

// turnEndedBy returns the turn that a row stands for, where the steps before its last are left out.
func (v CheckpointsView) turnEndedBy(c fleet.Checkpoint) (fleet.TurnSpan, bool) {
	turn, known := v.Index.Turns[c.Turn]
	return turn, known && turn.Kind.OfAgent() && v.Show == fleet.CheckpointsByTurn && c.Cause == fleet.CauseAutomatic && turn.After == c.ID
}

// RewindView is the preview of a rewind.
type RewindView struct {
	Session fleet.Session
	// Path is empty for all of the workspace.
	Path workspace.Path
	fleet.RewindPreview
	Page Listing[fleet.Change]
}

func sessionHref(ctx context.Context, key fleet.SessionKey, page string, pairs ...string) string {
	return Href(ctx, SessionPath(key)+page, pairs...)
}

func diffHref(ctx context.Context, key fleet.SessionKey, from, to fleet.CheckpointID, path workspace.Path) string {
	return sessionHref(ctx, key, "/diff", "from", string(from), "to", string(to), "path", pick(path == workspace.Root, "", string(path)))
}

// checkpointHref opens a checkpoint to its diff, or to its files for one who may not see that.
func checkpointHref(ctx context.Context, c fleet.Checkpoint) string {
	if can(ctx, auth.ReadFiles) {
		return diffHref(ctx, c.Session, "", c.ID, workspace.Root)
	}
	return archiveHref(ctx, c.Session, c.ID)
}

// rewindPath takes an empty path for all of the workspace.
func rewindPath(key fleet.SessionKey, id fleet.CheckpointID, path workspace.Path) string {
	return withQuery(SessionPath(key)+"/rewind", url.Values{}, []string{"checkpoint", string(id), "path", string(path)})
}

func rewindHref(ctx context.Context, key fleet.SessionKey, id fleet.CheckpointID, path workspace.Path) string {
	return Href(ctx, rewindPath(key, id, path))
}

func checkpointNoun(c fleet.Checkpoint) string { return pick(c.IsArchive(), "archive", "checkpoint") }

func checkpointSize(c fleet.Checkpoint) string {
	return Plural(c.Files, "file", "files") + ", " + Bytes(c.Bytes)
}

// leftOutNames names the first things that a checkpoint does not hold.
func leftOutNames(c fleet.Checkpoint) string {
	var names []string
	for _, omission := range c.LeftOut[:min(len(c.LeftOut), 3)] {
		names = append(names, shownName(omission.Path.Rel()))
	}
	if more := c.LeftOutCount - int64(len(names)); more > 0 {
		names = append(names, Number(more)+" more")
	}
	return strings.Join(names, ", ")
}

// checkpointChanges gives counts only while they are those that its diff shows.
func checkpointChanges(c fleet.Checkpoint, index fleet.StepIndex) string {
	if c.Format < fleet.FormatPacked || !index.CanCompare(c.Parent, c.ID) {
		return "what changed"
	}
	return c.Changes.String()
}

// checkpointLabel names a checkpoint in a menu.
func checkpointLabel(c fleet.Checkpoint) string {
	return Exact(c.Created) + pick(c.Cause == fleet.CauseAutomatic, "", " · "+pick(c.Name == "", c.Why, c.Name))
}

// savedNote says why work is not in a checkpoint, or "" if all of it is.
func savedNote(session fleet.Session, rules fleet.Rules, now time.Time) string {
	saving := session.Saving
	switch {
	case session.Watched:
		return "another program owns it"
	case saving.UnsavedSince.IsZero():
		return pick(rules.CheckpointAfter == 0 && !session.IsEnded(), "automatic checkpoints are off", "")
	case !session.IsBound():
		return pick(session.Doing == "", "later work was not saved", "being archived")
	case rules.CheckpointAfter == 0:
		return "automatic checkpoints are off"
	case saving.Problem.Message != "":
		return "the latest try failed"
	case saving.Due.IsZero():
		return "later work is saved when it next runs"
	case session.Uses.Active(now) != "" && !session.Journaling().InUse():
		return "next when work stops, or in 5 min"
	}
	return "newer work is about to be saved"
}

var changeTones = map[fleet.ChangeKind]Tone{fleet.Added: Good, fleet.Modified: Warn, fleet.Removed: Bad}

func changeWord(kind fleet.ChangeKind) string {
	return pick(kind == fleet.Modified, "changed", string(kind))
}
