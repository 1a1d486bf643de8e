package mcp

import (
	"bytes"
	"context"

	"github.com/sandboard/sandboard/internal/cell"
	"github.com/sandboard/sandboard/internal/diff"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/output"
	"github.com/sandboard/sandboard/internal/workspace"
)

type outputInput struct {
	SessionInput
	Step fleet.CommandID `json:"step" jsonschema:"The id of a command or a cell, from read_turns."`
	ReasonInput
}

func readOutput(ctx context.Context, c *call, in outputInput) (out reply, _ error) {
	if err := c.open(in.SessionInput, in.Reason); err != nil {
		return out, err
	}
	command, err := c.session.Command(ctx, in.Step)
	if err != nil {
		return out, err
	}
	follow, err := command.OpenOutput(ctx)
	if err != nil {
		return out, err
	}
	out.quote("ran", command.Line)
	out.sayEnd(command.CommandRun)
	out.failed = false // It is the command that failed, and not this call.
	if command.Cell != nil {
		var outcome cell.Outcome
		_, err := command.SoFar(follow)(ctx, 0, outcome.Add)
		out.sayOutcome(outcome)
		return out, err
	}
	var printed bytes.Buffer
	_, err = command.SoFar(follow)(ctx, 0, (&output.Raw{To: &printed}).Add)
	out.quote("output", printed.String())
	return out, err
}

type diffInput struct {
	SessionInput
	Step fleet.StepID `json:"step" jsonschema:"From read_turns."`
	Path string       `json:"path,omitempty" jsonschema:"One file or folder."`
	ReasonInput
}

func readDiff(ctx context.Context, c *call, in diffInput) (out reply, _ error) {
	path, err := workspace.ParseRelative(in.Path)
	if err != nil {
		return out, err
	}
	if err := c.open(in.SessionInput, in.Reason); err != nil {
		return out, err
	}
	step, err := c.session.Step(ctx, in.Step)
	switch {
	case err != nil:
		return out, err
	case step.Files == fleet.FilesUnchanged:
		out.say("This step changed no file.")
		return out, nil
	case step.Checkpoint == "":
		return out, errs.Errorf(errs.CodeArchiveNotFound, "this step's changes are not saved").WithRemedy("If it has only just ended, try again.")
	}
	changed, err := c.session.Compare(ctx, step.Before, step.Checkpoint, path)
	if err != nil {
		return out, err
	}
	if change, isFile := changed.Only(path); isFile {
		file, err := changed.File(ctx, change)
		out.say("%s %s, from %d to %d bytes", change.Kind(), oneLine(string(path)), change.Before.Size, change.After.Size)
		if file.Kind != diff.Text {
			out.say("It has no diff, as its kind is %s.", file.Kind)
		}
		out.quote("diff", file.Patch)
		return out, err
	}
	out.say("%d paths changed under %s.", len(changed.Changes), oneLine(string(path)))
	for _, change := range changed.Changes[:min(len(changed.Changes), maxItems)] {
		out.say("%s %s", change.Kind(), oneLine(string(change.Path)))
	}
	if len(changed.Changes) > maxItems {
		out.say("[Cut: these are the first %d. Give a folder as path.]", maxItems)
	}
	return out, nil
}
