package agent

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strconv"

	"github.com/sandboard/sandboard/internal/dirfs"
	"github.com/sandboard/sandboard/internal/dirsync"
	"github.com/sandboard/sandboard/internal/workspace"
)

// These calls keep to the workspace, by the rules that package dirfs holds.

type fileHandler func(w http.ResponseWriter, r *http.Request, files dirfs.FS, path workspace.Path) error

func (h *host) onFile(do fileHandler) func(http.ResponseWriter, *http.Request) error {
	return func(w http.ResponseWriter, r *http.Request) error {
		defer h.hold()()
		path, err := workspace.ParsePath(r.URL.Query().Get("path"))
		if err != nil {
			return err
		}
		top, err := os.OpenRoot(root + "/.")
		if err != nil {
			return dirfs.Explain(path, err)
		}
		defer top.Close()
		return do(w, r, dirfs.FS{Root: top}, path)
	}
}

func statFile(w http.ResponseWriter, r *http.Request, files dirfs.FS, path workspace.Path) error {
	entry, err := files.Stat(r.Context(), path)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(infoOf(entry))
}

// openFile answers with a line that describes the file, and then the content of a small one.
func openFile(w http.ResponseWriter, r *http.Request, files dirfs.FS, path workspace.Path) error {
	file, err := files.Open(r.Context(), path)
	if err != nil {
		return err
	}
	defer file.Close()
	info := infoOf(file.Entry())
	info.Inode = file.Inode()
	var content []byte
	if info.Size <= SmallFile {
		stream, err := file.Read(r.Context(), 0, info.Size)
		if err != nil {
			return err
		}
		content, err = io.ReadAll(stream)
		if err != nil {
			return dirfs.Explain(path, err)
		}
		info.Size, info.Whole = int64(len(content)), true
	}
	if err := json.NewEncoder(w).Encode(info); err != nil {
		return err
	}
	_, err = w.Write(content)
	return err
}

func readRange(w http.ResponseWriter, r *http.Request, files dirfs.FS, path workspace.Path) error {
	file, err := files.Open(r.Context(), path)
	if err != nil {
		return err
	}
	defer file.Close()
	if strconv.FormatUint(file.Inode(), 10) != r.URL.Query().Get("inode") {
		return errExists
	}
	content, err := file.Read(r.Context(), number(r, "offset"), number(r, "length"))
	if err != nil {
		return err
	}
	return sendContent(w, content)
}

// sendContent cuts the stream if it fails, so that part of a file never looks like all of it.
func sendContent(w http.ResponseWriter, content io.Reader) error {
	sent, err := io.CopyBuffer(w, struct{ io.Reader }{content}, make([]byte, 128<<10))
	if err != nil && sent > 0 {
		panic(http.ErrAbortHandler)
	}
	return err
}

func writeFile(w http.ResponseWriter, r *http.Request, files dirfs.FS, path workspace.Path) error {
	entry, err := files.Write(r.Context(), path, r.Body)
	if err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(infoOf(entry))
}

func removeFile(_ http.ResponseWriter, r *http.Request, files dirfs.FS, path workspace.Path) error {
	return files.Remove(r.Context(), path)
}

func listFolder(w http.ResponseWriter, r *http.Request, files dirfs.FS, dir workspace.Path) error {
	return sendTree(w, func(visit func(workspace.Entry, io.Reader) error) error {
		return files.List(r.Context(), dir, func(entry workspace.Entry) error { return visit(entry, nil) })
	})
}

func walkFolder(w http.ResponseWriter, r *http.Request, files dirfs.FS, dir workspace.Path) error {
	req := workspace.WalkRequest{Dir: dir, After: workspace.Path(r.URL.Query().Get("after")), Limit: int(number(r, "limit"))}
	return sendTree(w, func(visit func(workspace.Entry, io.Reader) error) error {
		return files.Walk(r.Context(), req, func(entry workspace.Entry) error { return visit(entry, nil) })
	})
}

func packFolder(w http.ResponseWriter, r *http.Request, files dirfs.FS, dir workspace.Path) error {
	return sendTree(w, files.Pack(r.Context(), dir))
}

func exportAll(w http.ResponseWriter, r *http.Request, files dirfs.FS, _ workspace.Path) error {
	return sendTree(w, files.Export(r.Context()))
}

// sendTree returns the error of a tree that fails before its first entry, which can
// still be told by a status. The stream itself tells of a later one.
func sendTree(w http.ResponseWriter, tree workspace.Tree) error {
	out := &gatedWriter{Writer: w}
	err := dirsync.Send(out, func(visit func(workspace.Entry, io.Reader) error) error {
		begun := false
		err := tree(func(entry workspace.Entry, content io.Reader) error {
			begun = true
			return visit(entry, content)
		})
		out.shut = err != nil && !begun
		return err
	})
	if out.shut {
		return err
	}
	return nil
}

// gatedWriter drops what is written once it is shut.
type gatedWriter struct {
	io.Writer
	shut bool
}

func (g *gatedWriter) Write(p []byte) (int, error) {
	if g.shut {
		return len(p), nil
	}
	return g.Writer.Write(p)
}
