package templates

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"

	"github.com/a-h/templ"

	"github.com/sandboard/sandboard/internal/browse"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/preview/ipynb"
	"github.com/sandboard/sandboard/internal/workspace"
)

// Files is a session's file page: search results, a folder, or a file beside
// its folder.
type Files struct {
	Session fleet.Session
	// Archive is what is shown in place of the live files, if anything is. Chosen
	// is set if the URL names it.
	Archive     *fleet.Checkpoint
	Chosen      bool
	Checkpoints []fleet.Checkpoint
	// MoreCheckpoints means that there are older ones. Latest is the nearest to the session's files, if any.
	MoreCheckpoints bool
	Latest          fleet.Checkpoint
	// ReadsProlong is set if looking keeps the sandbox alive.
	ReadsProlong          bool
	CanWake, CanBringBack bool

	// Path is what was asked for, and Dir the folder that is listed.
	Path, Dir workspace.Path
	Order     browse.Order
	Filter    string
	Folder    *browse.Page

	Find    string
	Recent  bool
	Results *browse.Results

	// Entry is the file. It has no Preview if the caller may not see one yet.
	Entry       *workspace.Entry
	Preview     *preview.Preview
	NeedsReason bool
	// Line is the one that the address names. NoLine says why there is none.
	Line   *preview.Line
	NoLine string

	// Problem says why Path cannot be shown.
	Problem error
}

func (f *Files) route(below string) string {
	return SessionPath(f.Session.Key) + string(TabFiles) + below
}

// carried are the parameters that stay from page to page.
func (f *Files) carried() []string {
	pairs := []string{"sort", pick(f.Order == browse.ByName, "", string(f.Order))}
	if f.Chosen && f.Archive != nil {
		pairs = append(pairs, "archive", string(f.Archive.ID))
	}
	return pairs
}

// href is the page of a file or a folder.
func (f *Files) href(ctx context.Context, path workspace.Path, pairs ...string) string {
	return Href(ctx, f.route(""), slices.Concat(f.carried(), []string{"path", pick(path == workspace.Root, "", string(path))}, pairs)...)
}

// entryHref keeps the folder's filter while the folder stays in view.
func (f *Files) entryHref(ctx context.Context, entry workspace.Entry) string {
	return f.href(ctx, entry.Path, "filter", pick(entry.Type == workspace.TypeFile, f.Filter, ""))
}

// contentPath names the archive even if the page's URL does not, so that the
// bytes are those that the page describes.
func (f *Files) contentPath(route string, path workspace.Path, pairs ...string) string {
	if f.Archive != nil {
		pairs = append(pairs, "archive", string(f.Archive.ID))
	}
	return withQuery(f.route(route), url.Values{}, append(pairs, "path", string(path)))
}

// contentHref is for what the page loads by itself, as part of the same look.
func (f *Files) contentHref(ctx context.Context, route string, path workspace.Path, pairs ...string) string {
	return Href(ctx, f.contentPath(route, path, append(pairs, "part", "1")...))
}

// Links leads from a previewed document to the files beside it.
func (f *Files) Links(ctx context.Context) preview.Links { return fileLinks{ctx, f} }

type fileLinks struct {
	ctx   context.Context
	files *Files
}

func (l fileLinks) Page(path workspace.Path) string  { return l.files.href(l.ctx, path) }
func (l fileLinks) Image(path workspace.Path) string { return l.files.contentHref(l.ctx, "/raw", path) }

// moved is the current URL at another place in the file, or else at its start.
func moved(ctx context.Context, pairs ...string) string {
	return Here(ctx, append([]string{"at", "", "before", "", "row", "", "line", "", "follow", ""}, pairs...)...)
}

func fileParam(ctx context.Context, name string) string { return frameOf(ctx).Query.Get(name) }

func decimal[N ~int | ~int64](n N) string { return strconv.FormatInt(int64(n), 10) }

func (f *Files) title() string {
	switch {
	case f.Find != "":
		return "Find " + f.Find
	case f.Recent:
		return "Recently changed"
	case f.Path == workspace.Root:
		return "Files"
	}
	return shownName(f.Path.Name())
}

// pathTrail lists the folders down to path, and path itself.
func pathTrail(path workspace.Path) []workspace.Path {
	trail := []workspace.Path{path}
	for path != workspace.Root {
		path = path.Parent()
		trail = append(trail, path)
	}
	slices.Reverse(trail)
	return trail
}

func shownName[S ~string](name S) string { return browse.Shown(string(name)) }

var kindIcons = map[preview.Kind]IconName{
	preview.KindCSV: "table", preview.KindWorkbook: "table", preview.KindImage: "image", preview.KindSVG: "image",
	preview.KindAudio: "play", preview.KindVideo: "play", preview.KindZip: "archive", preview.KindTar: "archive",
	preview.KindParquet: "table", preview.KindDatabase: "table", preview.KindSlides: "image",
	preview.KindJSON: "code", preview.KindJSONLines: "code", preview.KindNotebook: "code", preview.KindHTML: "code",
}

func entryIcon(entry workspace.Entry) IconName {
	icon, known := kindIcons[preview.KindOfName(entry.Path.Name())]
	switch {
	case entry.Problem != "" || entry.Type == workspace.TypeOther:
		return "alert"
	case entry.Type == workspace.TypeDir:
		return "folder"
	case entry.Type == workspace.TypeSymlink:
		return "link"
	}
	return pick(known, icon, "file")
}

func entrySize(entry workspace.Entry) string {
	switch entry.Type {
	case workspace.TypeFile:
		return Bytes(entry.Size)
	case workspace.TypeSymlink:
		return "link"
	case workspace.TypeOther:
		return "other"
	}
	return ""
}

// whyNotLive says in a sentence why a session has no live files to show.
func whyNotLive(session fleet.Session) string {
	switch {
	case !session.Ended.IsZero():
		return "The session has ended."
	case session.IsBound() && session.SandboxState.Asleep():
		return "The sandbox is paused, and looking does not wake it."
	case session.Loss == fleet.LossIdle:
		return "The sandbox was removed for being idle."
	case session.Loss == fleet.LossReclaimed:
		return "The sandbox was reclaimed."
	case session.Loss == fleet.LossVanished:
		return "The sandbox vanished at its provider."
	}
	return "The session has no live sandbox."
}

// WhyNotFollowing is the status of a followed file that could not be read.
func WhyNotFollowing(session fleet.Session, err error) string {
	switch {
	case session.IsEnded():
		return whyNotLive(session)
	case session.State() == fleet.SessionRunning:
		return "Waiting: " + sentence(err.Error())
	}
	return whyNotLive(session) + " Following goes on when the session is next used."
}

// FileEndHref leads to the last page of a file, live or else as it was last saved.
func FileEndHref(ctx context.Context, key fleet.SessionKey, path workspace.Path) string {
	return sessionHref(ctx, key, string(TabFiles), "path", string(path), "view", "text", "at", "end", "encoding", fileParam(ctx, "encoding"))
}

// omissions are those that the archive left out, and that keep accepts.
func (f *Files) omissions(keep func(workspace.Path) bool) []fleet.Omission {
	if f.Archive == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(f.Archive.LeftOut), func(o fleet.Omission) bool { return !keep(o.Path) })
}

func (f *Files) inDir(path workspace.Path) bool { return path.Parent() == f.Dir }

func omissionText(o fleet.Omission) string { return o.Path.Rel() + " was not saved: " + o.Why + "." }

// whyEmpty does not call a folder empty if the archive may have left its contents out.
func (f *Files) whyEmpty() (title, why string) {
	switch {
	case f.Archive == nil:
		return "This folder is empty", "Files appear here when the session writes them."
	case len(f.omissions(f.inDir)) > 0:
		return "Nothing here was saved", "All that it held was left out."
	case f.Archive.LeftOutCount > int64(len(f.Archive.LeftOut)):
		return "Nothing here was saved", "It was empty, or all that it held was left out."
	}
	return "This folder is empty", "It held nothing when it was saved."
}

func (f *Files) hasOtherCheckpoints() bool { return len(f.Checkpoints) > pick(f.Archive == nil, 0, 1) }

func (f *Files) versionsHref(ctx context.Context) string {
	return sessionHref(ctx, f.Session.Key, "/versions", "path", string(f.Path))
}

func lineID(line preview.Line) string {
	if line.Number == 0 {
		return "B" + decimal(line.Offset)
	}
	return "L" + decimal(line.Number)
}

// lineHref leaves the end of a file, which moves, for a link that stays true.
func lineHref(ctx context.Context, text *preview.Text) func(preview.Line) string {
	if fileParam(ctx, "at") != "end" || text.Formatted {
		page := pick(fileParam(ctx, "at") == "end", moved(ctx, "at", decimal(text.Start)), "")
		return func(line preview.Line) string { return page + "#" + lineID(line) }
	}
	return func(line preview.Line) string {
		return moved(ctx, "line", "@"+decimal(line.Offset)) + "#" + lineID(line)
	}
}

func windowText(w preview.Window, lines []preview.Line) string {
	if len(lines) > 0 && lines[0].Number > 0 {
		if w.Whole() {
			return Plural(len(lines), "line", "lines")
		}
		return fmt.Sprintf("Lines %s–%s · %s of %s", Number(lines[0].Number), Number(lines[len(lines)-1].Number), Bytes(w.End), Bytes(w.Size))
	}
	return fmt.Sprintf("Bytes %s–%s of %s", Number(w.Start), Number(w.End), Number(w.Size))
}

func hexOffset(offset int64) string { return fmt.Sprintf("%08x", offset) }

// spans is not a template, which would put white space between them.
func spans(all []preview.Span) templ.Component {
	return templ.Raw(string(preview.SpansHTML(all)))
}

// plot is not a template, which would copy the image to escape it.
func plot(image ipynb.Image) templ.Component {
	return templ.Join(templ.Raw(`<img alt="A plot that the cell drew" src="data:`+image.MediaType+";base64,"), templ.Raw(image.Base64), templ.Raw(`">`))
}
