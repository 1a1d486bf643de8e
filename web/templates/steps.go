package templates

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// namedChanges is how many of a step's changes its row names.
const namedChanges = 4

func stepAnchor(id fleet.StepID) string { return "step-" + string(id) }

// stepPath leads to a step in the story. With a path, the step offers that file as it was before.
func stepPath(step fleet.Step, path workspace.Path) string {
	query := []string{"step", string(step.ID), "path", string(path)}
	return withQuery(SessionPath(step.Session), url.Values{}, query) + "#" + stepAnchor(step.ID)
}

func stepHref(ctx context.Context, step fleet.Step, path workspace.Path) string {
	return Href(ctx, stepPath(step, path))
}

func undoTurnPath(key fleet.SessionKey, id fleet.TurnID) string {
	return SessionPath(key) + "/turns/" + url.PathEscape(string(id)) + "/undo"
}

func undoTurnHref(ctx context.Context, key fleet.SessionKey, id fleet.TurnID) string {
	return Href(ctx, undoTurnPath(key, id))
}

// changesHref compares two states, of which an empty before is an empty workspace.
func changesHref(ctx context.Context, key fleet.SessionKey, before, after fleet.CheckpointID, path workspace.Path) string {
	return diffHref(ctx, key, cmp.Or(before, fleet.EmptyWorkspace), after, path)
}

// stepChangeHref is empty if there is nothing that the viewer could open.
func stepChangeHref(ctx context.Context, index fleet.StepIndex, step fleet.Step, path workspace.Path) string {
	switch {
	case !index.CanCompare(step.Before, step.Checkpoint):
		return ""
	case can(ctx, auth.ReadFiles):
		return changesHref(ctx, step.Session, step.Before, step.Checkpoint, path)
	case path != workspace.Root:
		return sessionHref(ctx, step.Session, "/versions", "path", string(path))
	}
	return ""
}

// shownChanges always has the path that the viewer came for, if the step lists it.
func shownChanges(step fleet.Step, wanted workspace.Path) (shown []fleet.StepChange) {
	for i, change := range step.Changes {
		if i < namedChanges || change.Path == wanted {
			shown = append(shown, change)
		}
	}
	return shown
}

func turnTitle(turn fleet.Turn) string {
	return cmp.Or(turn.Title, "Turn of "+turn.Started.UTC().Format("2 Jan, 15:04 UTC"))
}

// stepText names a step in a row.
func stepText(step fleet.Step) string {
	switch step.Kind {
	case fleet.StepTerminal:
		return "A terminal"
	case fleet.StepBackground:
		return "Background work"
	case fleet.StepCommand:
		return cmp.Or(firstLine(step.Text), "A command")
	case fleet.StepCell:
		return cmp.Or(cellLine(step.Text), "A cell")
	default:
		return capital(shownName(step.Text))
	}
}

var importLine = regexp.MustCompile(`^(import\s|from\s+\S+\s+import\s|%matplotlib|$)`)

// cellLine passes over the imports, with which most cells begin alike.
func cellLine(code string) string {
	rest := code
	for line := range strings.Lines(code) {
		if !importLine.MatchString(strings.TrimSpace(line)) {
			return firstLine(rest)
		}
		rest = rest[len(line):]
	}
	return firstLine(code)
}

func isCommandLine(step fleet.Step) bool {
	return step.Kind.IsCode() && strings.TrimSpace(step.Text) != ""
}

var stepIcons = map[fleet.StepKind]IconName{
	fleet.StepCommand:    "terminal",
	fleet.StepCell:       "code",
	fleet.StepFile:       "file",
	fleet.StepRewind:     "undo",
	fleet.StepTerminal:   "user",
	fleet.StepBackground: "refresh",
}

// stepResult is empty for a step that simply succeeded.
func stepResult(step fleet.Step, index fleet.StepIndex) (Tone, string) {
	run, known := runNamed(index.Runs, fleet.CommandID(step.ID))
	tone, result := commandResult(run)
	switch {
	case known && tone != Good:
		return tone, result
	case step.Failed:
		return Bad, "failed"
	case step.Finished.IsZero():
		return Info, "under way"
	}
	return Neutral, ""
}

var doubts = map[fleet.Doubt]string{
	fleet.DoubtOverlap:  "Something else was writing at the same time, so it is not certain what made these changes.",
	fleet.DoubtTooLarge: "A file was too large to set aside and changed again before it was saved, so this may include later changes.",
	fleet.DoubtGap:      "Changes were not followed step by step here, so any of several steps may have made these.",
}

func doubtSentence(doubt fleet.Doubt) string {
	return cmp.Or(doubts[doubt], "It is not certain what made these changes.")
}

// foldSummary names the first few of a fold's steps.
func foldSummary(steps []fleet.Step) string {
	const named = 6
	var names []string
	for _, step := range steps[:min(len(steps), named)] {
		if step.Text != "" {
			names = append(names, stepText(step))
		}
	}
	return strings.Join(names, " · ")
}
