package mcp

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/sandboard/sandboard/internal/app"
	"github.com/sandboard/sandboard/internal/auth"
	"github.com/sandboard/sandboard/internal/errs"
	"github.com/sandboard/sandboard/internal/fleet"
	"github.com/sandboard/sandboard/internal/process"
	"github.com/sandboard/sandboard/internal/workspace"
)

type writeInput struct {
	Path    string `json:"path" jsonschema:"Under /workspace, or relative to it."`
	Content string `json:"content"`
}

func writeFile(ctx context.Context, c *call, in writeInput) (reply, error) {
	path, err := workspace.ParseRelative(in.Path)
	if err != nil {
		return reply{}, err
	}
	if strings.HasSuffix(in.Path, "/") {
		return reply{}, errs.Invalid("path ends in a slash, and so names a folder").WithRemedy("Add the file's name.")
	}
	entry, res, err := c.session.Write(ctx, path, strings.NewReader(in.Content))
	out := replyAfter(res)
	out.say("Wrote %d bytes to %s.", entry.Size, entry.Path)
	return out, err
}

// look runs a read as a step. A file that is missing from a new sandbox is explained by that.
func (c *call) look(ctx context.Context, verb, typed string, read func(app.Files, workspace.Path, *reply) error) (reply, error) {
	path, err := workspace.ParseRelative(typed)
	if err != nil {
		return reply{}, err
	}
	var found reply
	res, err := c.session.Look(ctx, fleet.PathsPhrase(verb, path), func() error {
		files, err := c.session.Files(ctx, "")
		if err != nil {
			return err
		}
		return read(files, path, &found)
	})
	if warning := res.Outcome.Warning(); warning != "" && errs.CodeOf(err) == errs.CodeFileNotFound {
		return reply{}, errs.Errorf(errs.CodeFileNotFound, "%w; %s", err, warning)
	}
	found.lines = append(replyAfter(res).lines, found.lines...)
	return found, err
}

type readInput struct {
	Path   string `json:"path" jsonschema:"Under /workspace, or relative to it."`
	Offset uint64 `json:"offset,omitempty" jsonschema:"The byte to start at, as a reply that was cut gives it."`
}

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

func readFile(ctx context.Context, c *call, in readInput) (reply, error) {
	return c.look(ctx, "read", in.Path, func(files app.Files, path workspace.Path, out *reply) error {
		file, err := files.Open(ctx, path, auth.FileViewed)
		if err != nil {
			return err
		}
		defer file.Close()
		size := file.Entry().Size
		if in.Offset > uint64(max(size, 0)) {
			return errs.Invalid("offset is past the end of the file, which has %d bytes", size)
		}
		offset := int64(in.Offset) //nolint:gosec // It is at most the size.
		page, err := readRange(ctx, file, offset, maxText)
		mediaType := http.DetectContentType(page)
		switch {
		case err != nil:
		case offset == 0 && slices.Contains(imageTypes, mediaType):
			out.say("An image of %d bytes.", size)
			page, err = readRange(ctx, file, 0, maxImage+1)
			out.show(page, mediaType)
		case bytes.ContainsRune(page, 0):
			return errs.Invalid("this is %d bytes of %s, and no UTF-8 text", size, mediaType).WithRemedy("Open it with a command or a cell.")
		case size == 0:
			out.say("[The file is empty.]")
		case offset+int64(len(page)) < size:
			page, _ = process.CutPartialRune(page)
			out.say("%s\n[Cut: the file has %d bytes. Call again with offset %d.]", page, size, offset+int64(len(page)))
		default:
			out.say("%s", page)
		}
		return err
	})
}

func readRange(ctx context.Context, file workspace.File, offset, length int64) ([]byte, error) {
	content, err := file.Read(ctx, offset, length)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(io.LimitReader(content, length))
}

type listInput struct {
	Path string `json:"path,omitempty" jsonschema:"Default: /workspace."`
}

func listFiles(ctx context.Context, c *call, in listInput) (reply, error) {
	return c.look(ctx, "list", in.Path, func(files app.Files, path workspace.Path, out *reply) error {
		var first []workspace.Entry
		total := 0
		keepFirst := func() {
			slices.SortFunc(first, func(a, b workspace.Entry) int { return strings.Compare(string(a.Path), string(b.Path)) })
			first = first[:min(len(first), maxItems)]
		}
		err := files.List(ctx, path, func(entry workspace.Entry) error {
			total++
			if first = append(first, entry); len(first) > 4*maxItems {
				keepFirst()
			}
			return nil
		})
		keepFirst()
		for _, entry := range first {
			out.sayEntry(entry)
		}
		if total == 0 {
			out.say("[The folder is empty.]")
		} else if total > len(first) {
			out.say("[Cut: these are the first %d of %d. Use run_command with find or ls for the rest.]", len(first), total)
		}
		return err
	})
}

func (r *reply) sayEntry(entry workspace.Entry) {
	name := strings.ReplaceAll(entry.Path.Name(), "\n", `\n`)
	switch entry.Type {
	case workspace.TypeDir:
		r.say("%s/", name)
	case workspace.TypeSymlink:
		r.say("%s -> %s", name, oneLine(entry.Target))
	default:
		r.say("%s\t%d", name, entry.Size)
	}
}
