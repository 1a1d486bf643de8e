package e2bapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
)

const uploadPath = "/templates/uploads"

func (a *api) buildRoutes() {
	a.control("POST /v3/templates", registerBuild)
	a.control("GET /templates/:name/files/:hash", ofTemplate(askUpload))
	a.control("POST /v2/templates/:name/builds/:build", ofTemplate(startBuild))
	a.control("GET /templates/:name/builds/:build/status", ofTemplate(buildStatus))
	a.control("GET /templates/:name/tags", ofTemplate(listTags))
	a.control("POST /templates/tags", addTags)
	a.control("DELETE /templates/tags", deleteTags)
	a.server.Handle(server.Route{Method: http.MethodPut, Path: uploadPath, Right: auth.Anyone, Upload: true}, a.upload)
}

func ofTemplate(handle func(*server.Request, app.Template) error) func(*server.Request, app.E2B) error {
	return func(r *server.Request, tenant app.E2B) error {
		template, err := tenant.Template(r.Param("name"))
		if err != nil {
			return err
		}
		return handle(r, template)
	}
}

type buildJSON struct {
	Template fleet.TemplateName `json:"templateID"`
	Build    fleet.BuildID      `json:"buildID"`
}

func registerBuild(r *server.Request, tenant app.E2B) error {
	body, err := readBody[struct {
		Name   string      `json:"name"`
		Alias  string      `json:"alias"`
		Tags   []fleet.Tag `json:"tags"`
		CPUs   uint16      `json:"cpuCount"`
		Memory uint32      `json:"memoryMB"`
		// The profile's disk holds.
		Disk uint32 `json:"minFreeDiskMb"`
	}](r)
	if err != nil {
		return err
	}
	template, err := tenant.Template(cmp.Or(body.Name, body.Alias))
	if err != nil {
		return err
	}
	build, err := template.Register(r.Ctx(), fleet.BuildProgress{Tags: body.Tags, CPUs: float64(body.CPUs), Memory: int64(body.Memory) << 20})
	if err != nil {
		return err
	}
	names := []fleet.TemplateName{build.Name}
	return r.JSON(http.StatusAccepted, struct {
		buildJSON
		Public  bool                 `json:"public"`
		Names   []fleet.TemplateName `json:"names"`
		Aliases []fleet.TemplateName `json:"aliases"`
		Tags    []fleet.Tag          `json:"tags"`
	}{buildJSON: buildJSON{build.Name, build.ID}, Names: names, Aliases: names, Tags: build.Tags})
}

func askUpload(r *server.Request, template app.Template) error {
	present, ticket, err := template.AskUpload(r.Ctx(), fleet.FilesHash(r.Param("hash")))
	if err != nil {
		return err
	}
	query := url.Values{"tenant": {string(template.Tenant)}, "ticket": {string(ticket)}}
	to := url.URL{Scheme: r.Scheme(), Host: r.Request().Host, Path: uploadPath, RawQuery: query.Encode()}
	return r.JSON(http.StatusCreated, struct {
		Present bool   `json:"present"`
		URL     string `json:"url"`
	}{present, to.String()})
}

func (a *api) upload(r *server.Request) error {
	tenant, ticket := fleet.Tenant(r.QueryParam("tenant")), fleet.Sealed(r.QueryParam("ticket"))
	if err := a.app.UploadForBuild(r.Ctx(), tenant, ticket, r.Request().Body); err != nil {
		return err
	}
	return r.NoContent(http.StatusOK)
}

func startBuild(r *server.Request, template app.Template) error {
	var body struct {
		fleet.BuildRequest
		Registry *struct{} `json:"fromImageRegistry"`
	}
	// Clients send their steps with fields of their own.
	if err := explainBody(json.NewDecoder(r.Request().Body).Decode(&body)); err != nil {
		return err
	}
	if body.Registry != nil {
		return refuseField("fromImageRegistry", "images are pulled with the provider's own registry_user")
	}
	if err := template.Start(r.Ctx(), fleet.BuildID(r.Param("build")), body.BuildRequest); err != nil {
		return err
	}
	return r.NoContent(http.StatusAccepted)
}

type reasonJSON struct {
	Message string      `json:"message"`
	Stage   fleet.Stage `json:"step"`
}

func buildStatus(r *server.Request, template app.Template) error {
	offset, err := strconv.Atoi(cmp.Or(r.QueryParam("logsOffset"), "0"))
	if err != nil || offset < 0 {
		return errs.Invalid("logsOffset must be a count")
	}
	build, err := template.Build(r.Ctx(), fleet.BuildID(r.Param("build")))
	if err != nil {
		return err
	}
	rest := build.Log[min(offset, len(build.Log)):]
	return r.JSON(http.StatusOK, struct {
		buildJSON
		Status  fleet.BuildState `json:"status"`
		Logs    []string         `json:"logs"`
		Entries []fleet.LogEntry `json:"logEntries"`
		Reason  reasonJSON       `json:"reason,omitzero"`
	}{
		buildJSON: buildJSON{build.Name, build.ID},
		Status:    build.State,
		Logs:      []string{},
		Entries:   append([]fleet.LogEntry{}, rest[:min(len(rest), maxPage)]...),
		Reason:    reasonJSON{build.Failure.Message, build.Failure.Stage},
	})
}

type tagJSON struct {
	Tag     fleet.Tag     `json:"tag"`
	Build   fleet.BuildID `json:"buildID"`
	Created time.Time     `json:"createdAt"`
}

func listTags(r *server.Request, template app.Template) error {
	tags, err := template.Tags(r.Ctx())
	if err != nil {
		return err
	}
	var shown []tagJSON
	for tag, built := range tags {
		shown = append(shown, tagJSON{tag, built.Build, built.Created.UTC()})
	}
	slices.SortFunc(shown, func(a, b tagJSON) int { return cmp.Compare(a.Tag, b.Tag) })
	return r.JSON(http.StatusOK, shown)
}

func addTags(r *server.Request, tenant app.E2B) error {
	body, err := readBody[struct {
		Target string      `json:"target"`
		Tags   []fleet.Tag `json:"tags"`
	}](r)
	template, nameErr := tenant.Template(body.Target)
	if err := cmp.Or(err, nameErr); err != nil {
		return err
	}
	build, err := template.AddTags(r.Ctx(), body.Tags)
	if err != nil {
		return err
	}
	return r.JSON(http.StatusCreated, struct {
		Build fleet.BuildID `json:"buildID"`
		Tags  []fleet.Tag   `json:"tags"`
	}{build, body.Tags})
}

func deleteTags(r *server.Request, tenant app.E2B) error {
	body, err := readBody[struct {
		Name string      `json:"name"`
		Tags []fleet.Tag `json:"tags"`
	}](r)
	template, nameErr := tenant.Template(body.Name)
	if err := cmp.Or(err, nameErr); err != nil {
		return err
	}
	if len(body.Tags) == 0 {
		return errs.Invalid("tags is required")
	}
	return done(r, template.DeleteTags(r.Ctx(), body.Tags))
}
