package api

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

func checkpointRoutes(a *router) {
	a.tag = "Checkpoints"
	const s = sessionPath
	answer(a, endpoint{route: "POST " + s + "/checkpoints", right: auth.Work, id: "take-checkpoint", summary: "Save the files now; never provisions or wakes", status: http.StatusCreated}, takeCheckpoint)
	answer(a, endpoint{route: "GET " + s + "/checkpoints", right: auth.Inspect, id: "list-checkpoints", summary: "List checkpoints, newest first"}, listCheckpoints)
	answer(a, endpoint{route: "GET " + s + "/diff", right: auth.ReadFiles, id: "diff", summary: "Compare two checkpoints, or one with the live files"}, compare)
	answer(a, endpoint{route: "GET " + s + "/versions", right: auth.Inspect, id: "list-versions", summary: "List what a path has been, newest first"}, listVersions)
	answer(a, endpoint{route: "GET " + s + "/rewind", right: auth.BringBack, id: "preview-rewind", summary: "Say what a rewind would change and stop"}, previewRewind)
	answer(a, endpoint{route: "POST " + s + "/rewind", right: auth.BringBack, id: "rewind", summary: "Resolve, save the present, and take the files back to a checkpoint"}, rewind)
	answer(a, endpoint{route: "POST " + s + "/fork", right: auth.Work, id: "fork", summary: "Make a new session with a checkpoint's files", status: http.StatusCreated}, fork)
}

type checkpointJSON struct {
	ID           fleet.CheckpointID    `json:"id"`
	Created      time.Time             `json:"created"`
	Name         string                `json:"name"`
	Cause        fleet.CheckpointCause `json:"cause" enum:"automatic,requested,snapshot,rewind,fork,archive"`
	Commands     []fleet.CommandID     `json:"commands" nullable:"false" doc:"The commands that led to it, oldest first."`
	StoredBytes  int64                 `json:"stored_bytes" doc:"What it adds to the session's older checkpoints."`
	Parent       fleet.CheckpointID    `json:"parent_id,omitempty" doc:"The checkpoint that it follows, which may have been thinned out."`
	Changes      fleet.ChangeCount     `json:"changes" doc:"Since its parent."`
	Changing     bool                  `json:"changing" doc:"Files changed while it was taken."`
	Files        int64                 `json:"files"`
	Bytes        int64                 `json:"bytes"`
	LeftOut      []fleet.Omission      `json:"left_out,omitempty"`
	LeftOutCount int64                 `json:"left_out_count,omitzero"`
	SandboxID    sandbox.ID            `json:"sandbox_id,omitempty"`
	Actor        string                `json:"actor"`
	Expires      time.Time             `json:"expires,omitzero" doc:"An automatic one may be thinned out sooner."`
}

func showCheckpoint(r *server.Request, session fleet.Session) func(fleet.Checkpoint) checkpointJSON {
	policy := r.Caller.Fleet().Policy()
	return func(c fleet.Checkpoint) checkpointJSON {
		return checkpointJSON{
			c.ID, c.Created.UTC(), c.Name, c.Cause, append([]fleet.CommandID{}, c.Commands...), c.Size, c.Parent, c.Changes, c.Changing,
			c.Files, c.Bytes, c.LeftOut, c.LeftOutCount, c.Sandbox.ID, c.Actor, policy.Expiry(c, session).UTC(),
		}
	}
}

type newCheckpointJSON struct {
	Name   string `json:"name,omitempty" doc:"A named checkpoint is kept for as long as its session is in use."`
	Reason string `json:"reason,omitempty"`
}

func takeCheckpoint(r *server.Request, in *struct {
	SessionParams
	Body *newCheckpointJSON
}) (checkpointJSON, error) {
	checkpoint, err := r.Session.TakeCheckpoint(r.Ctx(), orZero(in.Body).Name, orZero(in.Body).Reason)
	if err != nil {
		return checkpointJSON{}, err
	}
	session, err := r.Session.Get(r.Ctx())
	return showCheckpoint(r, session)(checkpoint), err
}

func listCheckpoints(r *server.Request, in *sessionList) (listJSON[checkpointJSON], error) {
	session, sessionErr := r.Session.Get(r.Ctx())
	page, err := r.Session.CheckpointPage(r.Ctx(), fleet.CheckpointsAll, in.paging())
	if err := cmp.Or(sessionErr, err); err != nil {
		return listJSON[checkpointJSON]{}, err
	}
	return listOf(page, showCheckpoint(r, session)), nil
}

type versionJSON struct {
	Checkpoint fleet.CheckpointID  `json:"checkpoint_id" doc:"The first checkpoint that has it so."`
	Created    time.Time           `json:"created"`
	Change     fleet.ChangeKind    `json:"change" enum:"added,modified,removed"`
	Type       workspace.EntryType `json:"type,omitempty" enum:"file,dir,symlink"`
	Size       int64               `json:"size"`
	Commands   []fleet.CommandID   `json:"commands" nullable:"false" doc:"The commands that led to that checkpoint."`
	Step       *versionStepJSON    `json:"step,omitempty" doc:"The step that made it. Absent if none is known."`
	Shared     bool                `json:"shared" doc:"Its cause is not certain: something else was writing too, or several steps were saved together."`
}

type versionStepJSON struct {
	ID   fleet.StepID   `json:"id"`
	Kind fleet.StepKind `json:"kind" enum:"command,cell,file,rewind,terminal,background"`
	Text string         `json:"text"`
}

func listVersions(r *server.Request, in *struct {
	PathParams
	PageParams
}) (listJSON[versionJSON], error) {
	path, err := workspace.ParsePath(in.Path)
	if err != nil {
		return listJSON[versionJSON]{}, err
	}
	versions, err := r.Session.Versions(r.Ctx(), path, in.paging())
	return listOf(versions, showVersion), err
}

func showVersion(v fleet.Version) versionJSON {
	shown := versionJSON{
		Checkpoint: v.Checkpoint.ID,
		Created:    v.Checkpoint.Created,
		Change:     v.Change,
		Type:       v.Entry.Type,
		Size:       v.Entry.Size,
		Commands:   append([]fleet.CommandID{}, v.Checkpoint.Commands...),
		Shared:     v.Doubt != "",
	}
	if v.Step.ID != "" {
		shown.Step = &versionStepJSON{ID: v.Step.ID, Kind: v.Step.Kind, Text: v.Step.Text}
	}
	return shown
}

type forkJSON struct {
	ID         fleet.SessionID    `json:"id" doc:"The new session's id."`
	Checkpoint fleet.CheckpointID `json:"checkpoint_id,omitempty" doc:"The default is the present files."`
	Reason     string             `json:"reason,omitempty"`
}

func fork(r *server.Request, in *struct {
	SessionParams
	Body forkJSON
}) (sessionJSON, error) {
	return showSession(r)(r.Session.Fork(r.Ctx(), in.Body.ID, in.Body.Checkpoint, in.Body.Reason))
}
