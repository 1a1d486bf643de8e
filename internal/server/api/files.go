package api

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

const octetStream = "application/octet-stream"

func fileRoutes(a *router) {
	a.tag = "Files"
	answer(a, endpoint{route: "PUT " + sessionPath + "/file", right: auth.Work, id: "write-file", summary: "Resolve, and write a file: all or nothing", takes: octetStream}, writeFile)
	stream(a, endpoint{route: "GET " + sessionPath + "/file", right: auth.ReadFiles, id: "read-file", summary: "Read a file, or a Range of it", gives: []string{octetStream}}, readFile)
	perform(a, endpoint{route: "DELETE " + sessionPath + "/file", right: auth.Work, id: "remove-file", summary: "Remove a file or a folder; never provisions"}, removeFile)
	answer(a, endpoint{route: "GET " + sessionPath + "/stat", right: auth.Inspect, id: "stat", summary: "Describe a file, folder or link"}, statFile)
	read := a.OpenAPI().Paths[root+sessionPath+"/file"].Get.Responses
	read["206"] = &huma.Response{Description: "The Range that was asked for.", Content: read["200"].Content}
}

// PathParams name a file to change.
type PathParams struct {
	SessionParams
	Path string `query:"path" required:"true" example:"/workspace/report.txt"`
}

// LookParams name something to read.
type LookParams struct {
	SessionParams
	Path    string             `query:"path" example:"/workspace/report.txt" doc:"A listing defaults to /workspace."`
	Archive fleet.CheckpointID `query:"archive" doc:"Read this checkpoint or archive, and not the live sandbox. With latest, it is the live files if they can be read, and else the newest checkpoint."`
}

// EntryJSON describes a file, a folder or a link.
type EntryJSON struct {
	Name        string              `json:"name"`
	Path        workspace.Path      `json:"path"`
	EncodedPath string              `json:"encoded_path,omitempty" doc:"The exact path, percent-encoded, if it is not UTF-8."`
	Type        workspace.EntryType `json:"type" enum:"file,dir,symlink,other"`
	Size        int64               `json:"size"`
	Modified    time.Time           `json:"modified"`
	Mode        string              `json:"mode" example:"0644"`
	Target      string              `json:"target,omitempty" doc:"Where a link points."`
	Problem     string              `json:"problem,omitempty" doc:"Why the entry cannot be opened."`
}

func entryJSON(entry workspace.Entry) EntryJSON {
	out := EntryJSON{
		Name: entry.Path.Name(), Path: entry.Path, EncodedPath: encodedPath(entry.Path),
		Type: entry.Type, Size: entry.Size, Modified: entry.Modified.UTC(),
		Mode: fmt.Sprintf("%04o", entry.Mode.Perm()), Target: entry.Target, Problem: entry.Problem,
	}
	if _, err := out.Modified.MarshalJSON(); err != nil { // A sandbox can date a file past the year 9999.
		out.Modified = time.Time{}
	}
	return out
}

type writtenJSON struct {
	EntryJSON
	ResolutionJSON
}

func writeFile(r *server.Request, in *PathParams) (writtenJSON, error) {
	path, err := workspace.ParsePath(in.Path)
	if err != nil {
		return writtenJSON{}, err
	}
	if err := checkWholeFile(in.Path, r.Request().Header); err != nil {
		return writtenJSON{}, err
	}
	ctx, done := r.Transfer()
	defer done()
	entry, res, err := r.Session.Write(ctx, path, r.Request().Body)
	return writtenJSON{entryJSON(entry), resolutionJSON(res)}, err
}

// checkWholeFile refuses a write that, done as it is, would not give the file that was meant.
func checkWholeFile(path string, h http.Header) error {
	const remedy = "Send the whole file as the body, as curl -T does."
	switch {
	case strings.HasSuffix(path, "/"):
		return errs.Invalid("path ends in a slash, and so names a folder").WithRemedy("Add the file's name. Folders are made as needed.")
	case strings.HasPrefix(strings.ToLower(h.Get("Content-Type")), "multipart/form-data"):
		return errs.Invalid("the body is a multipart form").WithRemedy(remedy)
	case h.Get("Content-Range") != "":
		return errs.Invalid("Content-Range is not supported on a write").WithRemedy(remedy)
	}
	return nil
}

func removeFile(r *server.Request, in *PathParams) error {
	path, err := workspace.ParsePath(in.Path)
	if err != nil {
		return err
	}
	return r.Session.Remove(r.Ctx(), path)
}

const latest fleet.CheckpointID = "latest"

// lookAt never falls back to an archive unasked: a program must know which it reads.
func lookAt(r *server.Request, in LookParams) (app.Files, workspace.Path, error) {
	path, err := workspace.ParsePath(in.Path)
	if err != nil {
		return app.Files{}, "", err
	}
	if in.Archive == latest {
		files, err := r.Session.LatestFiles(r.Ctx())
		return files, path, err
	}
	files, err := r.Session.Files(r.Ctx(), in.Archive)
	return files, path, err
}

func readFile(r *server.Request, in *struct {
	LookParams
	Range  string `header:"Range" example:"bytes=-65536" doc:"One range. The answer is then 206."`
	Reason string `query:"reason" doc:"Why, for the audit."`
}) error {
	files, path, err := lookAt(r, in.LookParams)
	if err != nil {
		return err
	}
	file, err := files.Open(r.Ctx(), path, auth.FileDownloaded)
	if err != nil {
		return err
	}
	defer file.Close()
	return r.ServeFile(file, server.Delivery{})
}

type statJSON struct {
	EntryJSON
	Checkpoint fleet.CheckpointID `json:"checkpoint_id,omitempty" doc:"The one that was read, if it was not the live files."`
	Saved      time.Time          `json:"saved,omitzero" doc:"That checkpoint's date."`
}

func statFile(r *server.Request, in *LookParams) (statJSON, error) {
	files, path, err := lookAt(r, *in)
	if err != nil {
		return statJSON{}, err
	}
	entry, err := files.Stat(r.Ctx(), path)
	out := statJSON{EntryJSON: entryJSON(entry)}
	if files.Archive != nil {
		out.Checkpoint, out.Saved = files.Archive.ID, files.Archive.Created.UTC()
	}
	return out, err
}
