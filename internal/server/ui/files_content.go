package ui

import (
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/preview"
	"github.com/sandboard/sandboard/internal/server"
	"github.com/sandboard/sandboard/internal/workspace"
)

func withFile(as auth.Action, serve func(request, place, workspace.File) error) handler {
	return func(r request) error {
		at, err := placeOf(r)
		if err != nil {
			return err
		}
		if r.QueryParam("part") != "" {
			at.Files = at.AsPart()
		}
		file, err := at.Open(r.Ctx(), at.path, as)
		if err != nil {
			return err
		}
		defer file.Close()
		return serve(r, at, file)
	}
}

func downloadFile(r request, _ place, file workspace.File) error {
	return r.ServeFile(file, server.Delivery{})
}

// rawFile gives media their own type and all else as plain text, so that no file is
// ever a web page. SVG is an image only to an img element, where it is inert.
func rawFile(r request, _ place, file workspace.File) error {
	contentType, err := preview.MediaType(r.Ctx(), file)
	if err != nil {
		return err
	}
	if contentType == "" || contentType == preview.TypeSVG && !strings.HasPrefix(r.Request().Header.Get("Accept"), "image/") {
		chosen := slices.IndexFunc(preview.Encodings, func(e preview.Encoding) bool { return e.Name == r.QueryParam("encoding") })
		contentType = "text/plain; charset=" + preview.Encodings[max(0, chosen)].Name
	}
	return r.ServeFile(file, server.Delivery{Inline: true, ContentType: contentType})
}

func (p filePages) frame(r request, at place, file workspace.File) error {
	session, err := r.Session.Get(r.Ctx())
	if err != nil {
		return err
	}
	return p.frames.with(r.Ctx(), session, func() error {
		r.Deliver("", server.Delivery{ContentType: "text/html; charset=utf-8"})
		r.Response().Header().Set("Content-Security-Policy", preview.FramePolicy)
		return preview.WriteFrame(r.Ctx(), r.BodyWriter(), file, r.QueryParam("encoding"), func(path workspace.Path) (workspace.File, error) {
			return at.Open(r.Ctx(), path, auth.FileViewed)
		})
	})
}

func zipFolder(r request) error {
	at, err := placeOf(r)
	if err != nil {
		return err
	}
	return r.ServeZip(at.Files, at.path)
}
