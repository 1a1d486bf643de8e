package e2bapi

import (
	"net/http"
	"slices"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/db"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/sandbox"
	"github.com/sandboard/sandboard/internal/server"
)

// A template is a profile, one that its tenant has built, or a snapshot.
func (a *api) templateRoutes() {
	a.control("GET /templates", listTemplates)
	a.control("GET /v2/templates", listTemplates)
	a.control("GET /templates/aliases/:name", findTemplate)
	a.control("DELETE /templates/:name", deleteTemplate)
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
	all, err := tenant.Templates(r.Ctx())
	if err != nil {
		return err
	}
	return sendPage(r, db.Page[fleet.ProfileSummary]{Items: all}, showTemplate)
}

// profileNamed also finds a template, if it has the tag that is named.
func profileNamed(r *server.Request, tenant app.E2B) (_ fleet.ProfileSummary, found bool, _ error) {
	all, err := tenant.Templates(r.Ctx())
	if err != nil {
		return fleet.ProfileSummary{}, false, err
	}
	name := r.Param("name")
	if template, err := tenant.Template(name); err == nil {
		tags, _ := template.Tags(r.Ctx()) // It may be no template.
		if _, has := tags[template.Tag]; has {
			name = string(template.Name)
		}
	}
	i := slices.IndexFunc(all, func(profile fleet.ProfileSummary) bool { return string(profile.Name) == name })
	return all[max(i, 0)], i >= 0, nil
}

func findTemplate(r *server.Request, tenant app.E2B) error {
	profile, found, err := profileNamed(r, tenant)
	if err != nil {
		return err
	}
	if found {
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

func deleteTemplate(r *server.Request, tenant app.E2B) error {
	if template, err := tenant.Template(r.Param("name")); err == nil && template.Tag == "" {
		if err := template.DeleteTags(r.Ctx(), nil); errs.CodeOf(err) != errs.CodeNotFound {
			return done(r, err)
		}
	}
	profile, found, err := profileNamed(r, tenant)
	switch {
	case err != nil:
		return err
	case found && sandbox.IsBuilt(profile.Image):
		return errs.Invalid("%s is a tag of a template", r.Param("name")).WithRemedy("Remove the tag, or name the template alone.")
	case found:
		return errs.Invalid("%s is a profile, which only the server's configuration can remove", r.Param("name"))
	}
	return done(r, tenant.DeleteSnapshot(r.Ctx(), r.Param("name")))
}
