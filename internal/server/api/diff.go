package api

import (
	"cmp"

	"github.com/sandboard/sandboard/internal/diff"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

type fileChangeJSON struct {
	Path        workspace.Path      `json:"path"`
	EncodedPath string              `json:"encoded_path,omitempty" doc:"The exact path, percent-encoded, if it is not UTF-8."`
	Change      fleet.ChangeKind    `json:"change" enum:"added,modified,removed"`
	Type        workspace.EntryType `json:"type" enum:"file,dir,symlink" doc:"What it is now, or was."`
	SizeBefore  int64               `json:"size_before"`
	SizeAfter   int64               `json:"size_after"`
	Patch       *string             `json:"patch,omitempty" doc:"As the answer's own."`
}

// ChangesJSON is a page of changes, in the order of their paths.
type ChangesJSON struct {
	Items      []fileChangeJSON  `json:"items" nullable:"false"`
	NextCursor *string           `json:"next_cursor" doc:"Null on the last page."`
	Changes    fleet.ChangeCount `json:"changes" doc:"Counts every page."`
}

func changesJSON(changes fleet.Changes, params PageParams) (ChangesJSON, error) {
	list, err := pageOf(changes, params, func(c fleet.Change) string { return string(c.Path) }, func(c fleet.Change) fileChangeJSON {
		return fileChangeJSON{c.Path, encodedPath(c.Path), c.Kind(), cmp.Or(c.After.Type, c.Before.Type), c.Before.Size, c.After.Size, nil}
	})
	return ChangesJSON{list.Items, list.NextCursor, changes.Count()}, err
}

type diffJSON struct {
	ChangesJSON
	From    fleet.CheckpointID `json:"from,omitempty" doc:"Left out for an empty workspace."`
	To      fleet.CheckpointID `json:"to,omitempty" doc:"Left out for the live files."`
	Patch   *string            `json:"patch,omitempty" doc:"A unified diff, if path names a text file that changed."`
	NoPatch diff.Kind          `json:"no_patch,omitempty" enum:"image,binary,too_large" doc:"Why a file that changed has no patch."`
}

func compare(r *server.Request, in *struct {
	SessionParams
	PageParams
	From   fleet.CheckpointID `query:"from" doc:"The default is the checkpoint before to, or the latest."`
	To     fleet.CheckpointID `query:"to" doc:"The default is the live files."`
	Path   string             `query:"path" example:"/workspace/report.txt" doc:"Only this file or folder."`
	Reason string             `query:"reason" doc:"Why, for the audit."`
}) (out diffJSON, err error) {
	path, err := workspace.ParsePath(cmp.Or(in.Path, string(workspace.Root)))
	if err != nil {
		return out, err
	}
	c, err := r.Session.Compare(r.Ctx(), in.From, in.To, path)
	if err != nil {
		return out, err
	}
	out.From, out.To = c.From.ID, c.To.ID
	if out.ChangesJSON, err = changesJSON(c.Changes, in.PageParams); err != nil {
		return out, err
	}
	change, isFile := c.Only(path)
	if !isFile {
		return out, nil
	}
	file, err := c.File(r.Ctx(), change)
	if file.Kind != diff.Text {
		out.NoPatch = file.Kind
	} else if out.Patch = &file.Patch; len(out.Items) == 1 {
		out.Items[0].Patch = out.Patch
	}
	return out, err
}

// parsePaths keeps an empty list apart from none.
func parsePaths(raw []string) (paths []workspace.Path, err error) {
	if raw != nil {
		paths = make([]workspace.Path, len(raw))
	}
	for i := 0; i < len(raw) && err == nil; i++ {
		paths[i], err = workspace.ParsePath(raw[i])
	}
	return paths, err
}

// RewindPreviewJSON is what a rewind would change and stop.
type RewindPreviewJSON struct {
	ChangesJSON
	Running   []fleet.CommandID `json:"running" nullable:"false" doc:"The commands that it would have to stop."`
	Processes []writerJSON      `json:"processes" nullable:"false" doc:"The leftover processes that it would stop."`
	Shown     []fleet.StopID    `json:"shown" nullable:"false" doc:"Names all of those, for the rewind's field of that name."`
}

type writerJSON struct {
	ProcessJSON
	Holds string `json:"holds,omitempty" doc:"A file that it has open or mapped for writing."`
}

func previewRewind(r *server.Request, in *struct {
	SessionParams
	PageParams
	Checkpoint fleet.CheckpointID `query:"checkpoint_id" required:"true"`
	Paths      []string           `query:"path,explode" doc:"May be repeated."`
	Reason     string             `query:"reason" doc:"Why, for the audit."`
}) (out RewindPreviewJSON, err error) {
	req := fleet.RewindRequest{Checkpoint: in.Checkpoint}
	if req.Paths, err = parsePaths(in.Paths); err != nil {
		return out, err
	}
	preview, err := r.Session.PreviewRewind(r.Ctx(), req)
	if err != nil {
		return out, err
	}
	return showRewindPreview(preview, in.PageParams)
}

func showRewindPreview(preview fleet.RewindPreview, page PageParams) (out RewindPreviewJSON, err error) {
	out.Running = each(preview.Running, func(run fleet.CommandRun) fleet.CommandID { return run.ID })
	out.Processes = each(preview.Processes, func(p process.Writer) writerJSON {
		return writerJSON{processJSONOf(p.Info), string(p.Holds)}
	})
	out.Shown = preview.IDs()
	out.ChangesJSON, err = changesJSON(preview.Changes.Shown(), page)
	return out, err
}

type rewindJSON struct {
	Checkpoint   fleet.CheckpointID `json:"checkpoint_id" minLength:"1"`
	Paths        []string           `json:"paths,omitempty" doc:"Only these files and folders. Commands that hold none of them run on."`
	StopCommands bool               `json:"stop_commands,omitempty" doc:"Stop the commands and processes that would undo it. Without it, they are a conflict."`
	Shown        []fleet.StopID     `json:"shown,omitempty" doc:"From the preview. Having to stop anything else is then a conflict."`
	SkipSave     bool               `json:"skip_save,omitempty" doc:"For admins: do not save the present files first. The rewind then cannot be undone."`
	Reason       string             `json:"reason,omitempty" doc:"Required of support, and with skip_save."`
}

type rewoundJSON struct {
	ResolutionJSON
	Saved   fleet.CheckpointID `json:"saved_checkpoint_id" doc:"The files from before. Rewind to it to undo this. Empty with skip_save."`
	Changes fleet.ChangeCount  `json:"changes"`
}

func rewind(r *server.Request, in *struct {
	SessionParams
	Body rewindJSON
}) (rewoundJSON, error) {
	paths, err := parsePaths(in.Body.Paths)
	if err != nil {
		return rewoundJSON{}, err
	}
	req := fleet.RewindRequest{Checkpoint: in.Body.Checkpoint, Paths: paths}
	req.StopCommands, req.SkipSave = in.Body.StopCommands, in.Body.SkipSave
	req.Shown = in.Body.Shown
	return showRewound(r.Session.Rewind(r.Ctx(), req, in.Body.Reason))
}

func showRewound(done fleet.Rewound, err error) (rewoundJSON, error) {
	return rewoundJSON{resolutionJSON(done.Resolution), done.Saved, done.Changes}, err
}
