package api

import (
	"cmp"
	"time"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

func archiveRoutes(a *router) {
	a.tag = "Archives"
	answer(a, endpoint{route: "GET " + sessionPath + "/archives", right: auth.Inspect, id: "list-archives", summary: "List archives, newest first"}, listArchives)
	perform(a, endpoint{route: "DELETE " + sessionPath + "/archives", right: auth.Repair, id: "purge-archives", summary: "Delete all of a session's checkpoints, archives included"}, purgeArchives)
	answer(a, endpoint{route: "POST " + sessionPath + "/restore", right: auth.Repair, id: "restore", summary: "Restore any checkpoint into a new sandbox; the current workspace is archived first"}, restoreArchive)
}

type archiveJSON struct {
	ID        fleet.CheckpointID   `json:"id"`
	SandboxID sandbox.ID           `json:"sandbox_id"`
	Provider  sandbox.ProviderName `json:"provider"`
	Class     fleet.Class          `json:"class" doc:"The sandbox's class when it was saved."`
	Created   time.Time            `json:"created"`
	Expires   time.Time            `json:"expires,omitzero"`
	Actor     string               `json:"actor"`
	Why       string               `json:"why"`
	fleet.Contents
}

// sessionList is a list that belongs to a session.
type sessionList struct {
	SessionParams
	PageParams
}

func listArchives(r *server.Request, in *sessionList) (listJSON[archiveJSON], error) {
	session, sessionErr := r.Session.Get(r.Ctx())
	archives, err := r.Session.CheckpointPage(r.Ctx(), fleet.CheckpointsArchives, in.paging())
	if err := cmp.Or(sessionErr, err); err != nil {
		return listJSON[archiveJSON]{}, err
	}
	policy := r.Caller.Fleet().Policy()
	return listOf(archives, func(a fleet.Checkpoint) archiveJSON {
		return archiveJSON{a.ID, a.Sandbox.ID, a.Sandbox.Provider, a.Class, a.Created, policy.Expiry(a, session), a.Actor, a.Why, a.Contents}
	}), nil
}

func purgeArchives(r *server.Request, in *ReasonParams) error {
	return r.Session.Purge(r.Ctx(), in.Reason)
}

type restoreJSON struct {
	Archive  fleet.CheckpointID `json:"archive_id" minLength:"1"`
	SkipSave bool               `json:"skip_save,omitempty" doc:"Delete the current sandbox without an archive. What no checkpoint holds is lost."`
	Reason   string             `json:"reason,omitempty" doc:"Required with skip_save."`
}

func restoreArchive(r *server.Request, in *struct {
	SessionParams
	Body restoreJSON
}) (ResolutionJSON, error) {
	res, err := r.Session.Restore(r.Ctx(), in.Body.Archive, in.Body.SkipSave, in.Body.Reason)
	return resolutionJSON(res), err
}
