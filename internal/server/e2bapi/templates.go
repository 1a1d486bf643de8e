package e2bapi

import (
	"net/http"
	"slices"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

// A template is a profile, or a snapshot.
func (a *api) templateRoutes() {
	a.control("GET /templates", listTemplates)
	a.control("GET /v2/templates", listTemplates)
	a.control("GET /templates/aliases/:name", findTemplate)
	a.control("DELETE /templates/:name", deleteSnapshot)
	a.control("GET /snapshots", listSnapshots)
}

type templateJSON struct {
	ID          string   `json:"templateID"`
	Aliases     []string `json:"aliases"`
	Names       []string `json:"names"`
	Public      bool     `json:"public"`
	BuildStatus string   `json:"buildStatus"`
	EnvdVersion string   `json:"envdVersion"`
	sizeJSON
}

func showTemplate(profile fleet.ProfileSummary) templateJSON {
	name := string(profile.Name)
	return templateJSON{ID: name, Aliases: []string{name}, Names: []string{name}, BuildStatus: "ready", EnvdVersion: envdVersion, sizeJSON: sizeOf(profile.Shape)}
}

func listTemplates(r *server.Request, tenant app.E2B) error {
	return sendPage(r, db.Page[fleet.ProfileSummary]{Items: tenant.Templates()}, showTemplate)
}

func profileNamed(tenant app.E2B, name string) (fleet.ProfileSummary, bool) {
	all := tenant.Templates()
	i := slices.IndexFunc(all, func(profile fleet.ProfileSummary) bool { return string(profile.Name) == name })
	return all[max(i, 0)], i >= 0
}

func findTemplate(r *server.Request, tenant app.E2B) error {
	if profile, found := profileNamed(tenant, r.Param("name")); found {
		return r.JSON(http.StatusOK, showTemplate(profile))
	}
	snapshot, err := tenant.Snapshot(r.Ctx(), r.Param("name"))
	if err != nil {
		return err
	}
	return r.JSON(http.StatusOK, showTemplate(fleet.ProfileSummary{Name: fleet.ProfileName(snapshot.ID)}))
}

type snapshotJSON struct {
	ID    fleet.CheckpointID `json:"snapshotID"`
	Names []string           `json:"names"`
}

func showSnapshot(c fleet.Checkpoint) snapshotJSON {
	return snapshotJSON{c.ID, slices.DeleteFunc([]string{c.Name}, func(name string) bool { return name == "" })}
}

func takeSnapshot(r *server.Request, found app.E2BSandbox) error {
	body, err := readBody[struct {
		Name   string `json:"name"`
		Memory bool   `json:"memory"`
	}](r)
	if err != nil {
		return err
	} else if body.Memory {
		return refuseField("a snapshot of memory", "a snapshot holds the files in /home/user")
	}
	snapshot, err := found.Snapshot(r.Ctx(), body.Name)
	if err != nil {
		return err
	}
	return r.JSON(http.StatusCreated, showSnapshot(snapshot))
}

func listSnapshots(r *server.Request, tenant app.E2B) error {
	paging, err := pagingOf(r)
	if err != nil {
		return err
	}
	page, err := tenant.Snapshots(r.Ctx(), fleet.E2BID(r.QueryParam("sandboxID")), r.QueryParam("name"), paging)
	if err != nil {
		return err
	}
	return sendPage(r, page, showSnapshot)
}

func deleteSnapshot(r *server.Request, tenant app.E2B) error {
	if _, found := profileNamed(tenant, r.Param("name")); found {
		return errs.Invalid("%s is a profile, which only the server's configuration can remove", r.Param("name"))
	}
	return done(r, tenant.DeleteSnapshot(r.Ctx(), r.Param("name")))
}
