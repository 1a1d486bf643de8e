package ui

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/workspace"
	"github.com/sandboard/sandboard/web/templates"
)

// A diff's page opens its first files, until it has this many of them, or of their lines.
const openedFiles, openedLines, linesPerFile, linesOfOneFile = 20, 3000, 400, 5000

// These bound the checkpoints in the menus of a diff's page and of a file's.
const compareChoices, asOfChoices = 300, 12

func (p filePages) diffPage(r request) (err error) {
	if ok, err := r.mayLook(templates.TabCheckpoints); !ok {
		return err
	}
	form := r.form()
	v := templates.DiffView{SideBySide: form.Get("view") == "split"}
	if v.Path, err = workspace.ParsePath(cmp.Or(form.Get("path"), string(workspace.Root))); err != nil {
		return err
	}
	if v.Session, err = r.Session.Get(r.Ctx()); err != nil {
		return err
	}
	c, err := r.Session.Compare(r.Ctx(), field[fleet.CheckpointID](form, "from"), field[fleet.CheckpointID](form, "to"), v.Path)
	if err != nil {
		return err
	}
	if v.Commands, err = c.Commands(r.Ctx()); err != nil {
		return err
	}
	if v.Choices, err = comparisonChoices(r, c); err != nil {
		return err
	}
	if v.Index, err = r.Session.Index(r.Ctx(), fleet.Story{Checkpoints: v.Choices}); err != nil {
		return err
	}
	page := slicePage(c.Changes, form, mostRows)
	v.From, v.To, v.Count, v.Next, v.Can = c.From, c.To, c.Changes.Count(), page.Next, r.Session.Allowed(v.Session)
	err = p.previews.with(r.Ctx(), v.Session, func() (err error) {
		v.Files, err = openChanges(r, c, page.Items)
		return err
	})
	if err != nil {
		return err
	}
	return r.html(http.StatusOK, templates.DiffPage(v))
}

// comparisonChoices returns the latest checkpoints, and the two that are compared, newest first.
func comparisonChoices(r request, c app.Comparison) ([]fleet.Checkpoint, error) {
	recent, err := r.Session.CheckpointPage(r.Ctx(), fleet.CheckpointsAll, db.Paging{Limit: compareChoices})
	choices := recent.Items
	for _, side := range []fleet.Checkpoint{c.To, c.From} {
		if side.ID != "" && !slices.ContainsFunc(choices, func(c fleet.Checkpoint) bool { return c.ID == side.ID }) {
			choices = append(choices, side)
		}
	}
	return choices, err
}

func openChanges(r request, c app.Comparison, changes fleet.Changes) ([]templates.FileDiff, error) {
	files, opened, lines := make([]templates.FileDiff, len(changes)), 0, 0
	for i, change := range changes {
		file := &files[i]
		if file.Change = change; !change.HasContent() || opened == openedFiles || lines >= openedLines {
			continue
		}
		// A live file may have gone since, and one that is damaged must not hide the others.
		file.File, file.Problem = c.File(r.Ctx(), change)
		if errs.CodeOf(file.Problem) == errs.CodeInternal {
			return nil, file.Problem
		}
		if file.Limit = linesPerFile; len(c.Changes) == 1 {
			file.Limit = linesOfOneFile
		}
		opened, lines = opened+1, lines+min(file.Lines(), file.Limit)
	}
	return files, nil
}
