package templates

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/diff"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
)

// DiffView is the comparison of two states of a session's files.
type DiffView struct {
	Session fleet.Session
	// Choices are the latest checkpoints, and the two that are compared.
	Choices []fleet.Checkpoint
	Index   fleet.StepIndex
	// From is zero for an empty workspace, and To for the live files.
	From, To   fleet.Checkpoint
	Path       workspace.Path
	SideBySide bool
	Count      fleet.ChangeCount
	Commands   []fleet.CommandRun
	Files      []FileDiff
	Next       string
	Can        fleet.SessionActions
}

// FileDiff is one change. Its File is zero if the page has not opened it.
type FileDiff struct {
	Change fleet.Change
	diff.File
	// Limit is how many lines to show.
	Limit   int
	Problem error
}

// step returns the one step, if any, that led from one state to the other.
func (v DiffView) step() (fleet.Step, fleet.Doubt, bool) {
	step, known := v.Index.Steps[v.To.Step]
	switch {
	case known && v.To.Parent == v.From.ID:
		return step, v.To.Doubt, true
	case known && step.Before == v.From.ID && step.Checkpoint == v.To.ID:
		// It was saved more than once, so other steps' changes may lie in between.
		return step, cmp.Or(step.Doubt, fleet.DoubtOverlap), true
	}
	return fleet.Step{}, "", false
}

// choiceLabel tells apart checkpoints of the same second by their steps.
func (v DiffView) choiceLabel(c fleet.Checkpoint) string {
	const longest = 60
	step, known := v.Index.Steps[c.Step]
	if !known || c.Cause != fleet.CauseAutomatic {
		return checkpointLabel(c)
	}
	text := []rune(stepText(step))
	return checkpointLabel(c) + " · after " + string(text[:min(len(text), longest)]) + pick(len(text) > longest, "…", "")
}

func changeName(c fleet.Change) string {
	isFolder := c.After.Type == workspace.TypeDir || c.After.Type == "" && c.Before.Type == workspace.TypeDir
	return shownName(c.Path.Rel()) + pick(isFolder, "/", "")
}

// changeFacts says what the lines of a diff do not.
func changeFacts(c fleet.Change) string {
	describe := func(side fleet.Side) string {
		switch side.Type {
		case workspace.TypeFile:
			return Bytes(side.Size)
		case workspace.TypeSymlink:
			return "link to " + shownName(side.Target)
		}
		return "folder"
	}
	switch c.Kind() {
	case fleet.Added:
		return describe(c.After)
	case fleet.Removed:
		return describe(c.Before)
	}
	before, after := describe(c.Before), describe(c.After)
	if before == after && c.Before.Size != c.After.Size {
		before, after = Number(c.Before.Size), Plural(c.After.Size, "byte", "bytes")
	}
	facts := pick(before == after, after, before+" → "+after)
	if c.Before.Type == c.After.Type && c.Before.Mode != c.After.Mode {
		facts += fmt.Sprintf(", mode %o → %o", c.Before.Mode, c.After.Mode)
	}
	return facts
}

func lineClass(line diff.Line) string {
	switch {
	case line.Before == 0 && line.After == 0:
		return "none"
	case line.Before == 0:
		return "added"
	case line.After == 0:
		return "removed"
	}
	return ""
}

func lineSign(line diff.Line) string {
	return map[string]string{"added": "+", "removed": "−"}[lineClass(line)]
}

func lineNumber(n int) string { return pick(n == 0, "", decimal(n)) }

// lineText spells out what cannot be seen, since that may be all that has changed.
func lineText(text string) string {
	parts := strings.Split(text, "\t")
	for i := range parts {
		parts[i] = shownName(parts[i])
	}
	return strings.Join(parts, "\t")
}

// linePieces leaves out a carriage return at the end, which lineEnd names.
func linePieces(line diff.Line) []diff.Piece {
	pieces := pick(line.Excerpt == nil, []diff.Piece{{Text: line.Text}}, slices.Clone(line.Excerpt))
	last := &pieces[len(pieces)-1]
	last.Text = strings.TrimSuffix(last.Text, "\r")
	return pieces
}

// mayRewind reports whether the viewer may take back all that the page shows.
func (v DiffView) mayRewind() bool { return v.From.ID != "" && v.Can.Rewind && v.Count.Total() > 0 }

// rewindScope is what the page is narrowed to, or empty for all of the workspace.
func (v DiffView) rewindScope() workspace.Path { return pick(v.Path == workspace.Root, "", v.Path) }

// lineEnd names the ending of a changed line, unless it is a plain line feed.
func lineEnd(line diff.Line) string {
	switch {
	case lineSign(line) == "":
		return ""
	case line.Unended:
		return "no line break"
	}
	return pick(strings.HasSuffix(line.Text, "\r"), "CRLF", "")
}
